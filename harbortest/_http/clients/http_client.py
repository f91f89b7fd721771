"""What the clients that are built on ``http.client`` share. A reply is handed back as bytes for it to parse."""

import http.client
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from ..._snapshot.http.headers import header
from ..._snapshot.rereadable import ChunksAsFile
from ..messages import Body, OutgoingRequest, Reply, connection_reset, run_sync

_MOST_BYTES_A_READ = 1 << 16
_DEFAULT_PORTS = {"http": 80, "https": 443}


class SocketRequest(OutgoingRequest):
    """A request at the level where a failure is still the socket's own error."""

    def reset(self, *, in_body: bool) -> Exception:
        return connection_reset()

    def timeout(self, *, in_body: bool) -> Exception:
        return TimeoutError("timed out")


def whole_url(scheme: str, host: str, port: int | None, path: str) -> str:
    """Return a URL as a higher layer would write it."""
    if ":" in host:
        host = f"[{host}]"
    if port not in (None, _DEFAULT_PORTS[scheme]):
        host = f"{host}:{port}"
    return f"{scheme}://{host}{path}"


def as_seconds(timeout: object) -> float | None:
    """Return a timeout, or ``None`` for whatever object a library uses to say that there is none."""
    if isinstance(timeout, int | float):
        return timeout
    return None


def read_upload(body: Any) -> tuple[bytes, Any]:
    """Return the bytes of a request's body, and a body of the same kind to send in its place."""
    if body is None or isinstance(body, str):
        return (body or "").encode(errors="replace"), body
    if hasattr(body, "read"):
        content = _as_bytes(body.read())
        return content, io.BytesIO(content)
    with suppress(TypeError):
        return bytes(memoryview(body)), body
    chunks = [_as_bytes(chunk) for chunk in body]
    return b"".join(chunks), iter(chunks)


def _as_bytes(chunk: Any) -> bytes:
    if isinstance(chunk, str):
        return chunk.encode()
    return bytes(chunk)


class FileBody(Body):
    """The body of an ``http.client`` response, or of the file that a mock has in its place."""

    def __init__(self, file: Any, owner: object = None, abandon: Callable[[], object] | None = None) -> None:
        """Keep ``owner``, which would close the file if it were collected.

        ``abandon`` is called if the body is closed before its end, when its connection can't be used again.
        """
        self._file = file
        self._owner = owner
        self._abandon = abandon

    async def read(self) -> bytes:
        file = self._file
        chunk = b""
        if not file.closed:
            read = getattr(file, "read1", file.read)  # read1 gives what has arrived, and doesn't wait for more.
            chunk = read(_MOST_BYTES_A_READ)
        if not chunk:
            # vcrpy's subclass keeps the header's text there, and never counts it down.
            if isinstance(file, http.client.HTTPResponse) and isinstance(file.length, int) and file.length:
                raise http.client.IncompleteRead(b"", file.length)
            self._abandon = None
        return chunk

    async def close(self) -> None:
        self._file.close()
        abandon = self._abandon
        self._abandon = None
        if abandon is not None:
            abandon()


def head_of(reply: Reply) -> bytes:
    """Return a reply's status line and headers as they are sent."""
    lines = [f"HTTP/1.1 {reply.status} {reply.reason}", *(f"{name}: {value}" for name, value in reply.headers)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", errors="replace")


def as_response(reply: Reply, method: str) -> http.client.HTTPResponse:
    """Return a response that reads ``reply`` as it would a socket."""
    assert reply.body is not None
    file = io.BufferedReader(_Socket(_bytes_of(reply, reply.body), reply.body))
    socket: Any = SimpleNamespace(makefile=lambda mode: file)
    response = http.client.HTTPResponse(socket, method=method)
    response.begin()
    return response


def _bytes_of(reply: Reply, body: Body) -> Iterator[bytes]:
    yield head_of(reply)
    # When a real body is cut off, the bytes just end. The reader then raises this itself, with what it has read.
    with suppress(http.client.IncompleteRead):
        if header(reply.headers, "transfer-encoding").lower() == "chunked":
            for chunk in body.chunks():
                yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
            yield b"0\r\n\r\n"
        else:
            yield from body.chunks()


class _Socket(ChunksAsFile):
    def __init__(self, chunks: Iterator[bytes], body: Body) -> None:
        super().__init__(chunks)
        self._body = body

    def close(self) -> None:
        super().close()
        run_sync(self._body.close())
