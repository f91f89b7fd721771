"""Reads a reply that never ends, such as a feed of events.

``send`` returns only once a reply is whole, and a test client shows nothing before that. So while a request is under
way its reply is copied as it goes by: where an ASGI app in this process sends it, or where httpx or requests reads it.
Whoever waits for the request can then stop it, and judge what had arrived.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from ... import _patches
from ..._context.current import current_origin
from ..._patches.real import real
from ..._snapshot.http.bodies import describe_response
from ..._snapshot.http.headers import Headers, as_headers, header

_ASGI_APPS = (
    ("starlette.applications", "Starlette"),
    ("litestar.app", "Litestar"),
    ("django.core.handlers.asgi", "ASGIHandler"),
    ("quart.app", "Quart"),
)
_MOST_BYTES = 8 * 2**20
_MOST_CHUNKS = 20_000


class Arriving:
    """The reply to one request, as far as it has come."""

    def __init__(self, url: str, patience: float) -> None:
        self._path = unquote(urlsplit(url).path)
        self._patience = patience
        self._status = 0
        self._headers: Headers = []
        self._chunks: list[bytes] = []
        self._size = 0
        self._is_decompressed = False
        self._began: float | None = None
        self.is_claimed = False
        """Whether it is being copied. An app in this process is seen first, and then its client's reading is not."""
        self.is_stopped = False
        self.task: asyncio.Task[Any] | None = None

    def claim(self, path: str) -> bool:
        """Tell whether a reply is this one, and not that of a request which the service makes in turn."""
        if self.is_claimed or not unquote(path).endswith(self._path):
            return False
        self.is_claimed = True
        return True

    def begin(self, status: int, headers: Iterable[tuple[Any, Any]], *, is_decompressed: bool) -> None:
        """Note the start of the reply."""
        self._status = status
        self._headers = as_headers(headers)
        self._is_decompressed = is_decompressed
        if not header(self._headers, "content-length"):
            self._began = real.monotonic()

    def add(self, chunk: bytes | str) -> None:
        """Note a piece of the body."""
        if not self._is_full:
            self._chunks.append(chunk.encode() if isinstance(chunk, str) else bytes(chunk))
            self._size += len(chunk)

    def end(self) -> None:
        """Note that the reply is whole."""
        self._began = None

    @property
    def _is_full(self) -> bool:
        return self._size > _MOST_BYTES or len(self._chunks) > _MOST_CHUNKS

    @property
    def seems_endless(self) -> bool:
        """Whether it has been streaming for longer, or has brought more, than is worth waiting for."""
        began = self._began
        return began is not None and (self._is_full or real.monotonic() - began > self._patience)

    @property
    def has_begun(self) -> bool:
        """Whether it is a stream that is under way."""
        return self._began is not None

    @property
    def has_an_answer(self) -> bool:
        """Whether the service has begun a reply of its own, and not a redirect or a framework's page for a crash."""
        return self._status // 100 in (2, 4)

    def so_far(self) -> dict[str, Any]:
        """Return the response with as much of its body as has arrived."""
        body = b"".join(self._chunks.copy())
        return describe_response(self._status, self._headers, body, is_decompressed=self._is_decompressed)

    def stop(self) -> None:
        """End the request, as a client that hangs up does."""
        self.is_stopped = True
        if (task := self.task) is not None:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)


class StreamTaps:
    """A context manager that copies replies into ``arriving``."""

    def __init__(self) -> None:
        self.arriving: Arriving | None = None
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        taps: list[tuple[str, str, str, _patches.Wrapper]] = [
            *((module, name, "__call__", self._serve) for module, name in _ASGI_APPS),
            *((module, "Response", "iter_bytes", self._read) for module in ("httpx", "httpx2")),
            *((module, "Response", "aiter_bytes", self._read_async) for module in ("httpx", "httpx2")),
            ("requests", "Response", "iter_content", self._read),
        ]
        with ExitStack() as stack:
            for module, name, method, tap in taps:
                if owner := getattr(sys.modules.get(module), name, None):
                    stack.callback(_patches.wrap_on_top(owner, method, tap).release)
            self._patches = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._patches.close()

    def _serve(self, app: Callable[..., Any], instance: object, args: Any, kwargs: Any) -> Any:
        arriving = self.arriving
        if arriving is None or len(args) != 3 or args[0]["type"] != "http" or not arriving.claim(args[0]["path"]):
            return app(*args, **kwargs)
        scope, receive, send = args
        return _serve_until_stopped(app, scope, receive, send, arriving)

    def _claim(self, response: Any) -> Arriving | None:
        arriving = self.arriving
        if arriving is None or current_origin().run is None:
            return None
        with suppress(RuntimeError):  # A response that was made by hand has no URL.
            if arriving.claim(urlsplit(str(response.url)).path):
                arriving.begin(response.status_code, response.headers.items(), is_decompressed=True)
                return arriving
        return None

    def _read(self, read: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
        arriving = self._claim(response)
        if arriving is None:
            return read(*args, **kwargs)
        return _copy_chunks(read(*args, **kwargs), arriving)

    def _read_async(self, read: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
        arriving = self._claim(response)
        if arriving is None:
            return read(*args, **kwargs)
        return _copy_chunks_async(read(*args, **kwargs), arriving)


def _copy_chunks(chunks: Iterator[bytes], arriving: Arriving) -> Iterator[bytes]:
    for chunk in chunks:
        if arriving.is_stopped:
            raise ConnectionAbortedError  # The client then closes the connection.
        arriving.add(chunk)
        yield chunk
    arriving.end()


async def _copy_chunks_async(chunks: AsyncIterator[bytes], arriving: Arriving) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        if arriving.is_stopped:
            raise ConnectionAbortedError
        arriving.add(chunk)
        yield chunk
    arriving.end()


async def _serve_until_stopped(
    app: Callable[..., Any], scope: Any, receive: Any, send: Any, arriving: Arriving
) -> None:
    async def copy_and_send(message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            arriving.begin(message["status"], message.get("headers", ()), is_decompressed=False)
        elif message["type"] == "http.response.body":
            arriving.add(message.get("body", b""))
            if not message.get("more_body"):
                arriving.end()
            elif arriving.seems_endless:
                await asyncio.sleep(0)  # A stream that never waits could not be cancelled.
        await send(message)

    arriving.task = task = asyncio.current_task()
    try:
        await app(scope, receive, copy_and_send)
    except asyncio.CancelledError:
        if not arriving.is_stopped or task is None:
            raise
        task.uncancel()
        with suppress(Exception):  # The reply may never have begun.
            await send({"type": "http.response.body", "body": b""})
    finally:
        arriving.task = None
