"""Requests and replies, the same for every HTTP library.

What sync and async clients share is written once, as coroutines. A sync client's never suspend, so
:func:`run_sync` runs them with no event loop.
"""

import dataclasses
import errno
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from .._snapshot.http.headers import Headers, header

T = TypeVar("T")

_ABOUT_THE_BYTES = ("content-encoding", "content-length", "transfer-encoding")


def run_sync(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError(f"{steps!r} suspended on behalf of a sync HTTP client.")


class Body(ABC):
    """A reply's body, which is read once."""

    @abstractmethod
    async def read(self) -> bytes:
        """Return the next bytes as soon as there are any, and none at the end."""

    @abstractmethod
    async def close(self) -> None:
        """Give up the rest. It may be called again, and after the end."""

    def chunks(self) -> Iterator[bytes]:
        """Read it for a sync client."""
        while chunk := run_sync(self.read()):
            yield chunk


class BufferedBody(Body):
    """A body that is in memory, with the error that ended it early, if one did."""

    def __init__(self, content: bytes, error: Exception | None = None) -> None:
        self.content = content
        self.error = error
        self._unread = deque(filter(None, [content]))

    async def read(self) -> bytes:
        if self._unread:
            return self._unread.popleft()
        if self.error is not None:
            raise self.error
        return b""

    async def close(self) -> None:
        self._unread.clear()


async def read_all(body: Body) -> BufferedBody:
    """Read a body. An error is kept for when the caller reads that far, where it would have met it."""
    chunks = []
    try:
        while chunk := await body.read():
            chunks.append(chunk)
    except Exception as error:
        return BufferedBody(b"".join(chunks), error)
    finally:
        await body.close()
    return BufferedBody(b"".join(chunks))


async def read_or_raise(body: Body) -> bytes:
    """Read a body as a client does that has all of it before it returns, and so raises its error at once."""
    whole = await read_all(body)
    if whole.error is not None:
        raise whole.error
    return whole.content


def connection_reset() -> ConnectionResetError:
    """Return the error that a socket raises when its peer resets the connection."""
    return ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))


@dataclasses.dataclass(frozen=True)
class Reply:
    """A reply whose head has arrived."""

    status: int
    reason: str
    headers: Headers
    body: Body | None
    """``None`` if there is none to read, as when the connection has become a WebSocket."""
    is_decompressed: bool = False
    """Whether the library has already undone the ``Content-Encoding``."""

    @property
    def encoding(self) -> str:
        """How the bytes of ``body`` are compressed."""
        if self.is_decompressed:
            return ""
        return header(self.headers, "content-encoding")

    def with_body(self, body: Body) -> "Reply":
        """Return this reply with a body that gives the same bytes."""
        return dataclasses.replace(self, body=body)

    def with_decompressed_body(self, body: Body) -> "Reply":
        """Return this reply with a body that a mock gives as plain bytes, whatever the headers say of them."""
        if self.encoding:
            return self.with_plain_body(body)
        return self.with_body(body)

    def with_plain_body(self, body: Body) -> "Reply":
        """Return this reply with another body, which is not compressed and may have another length."""
        headers = [each for each in self.headers if each[0].lower() not in _ABOUT_THE_BYTES]
        if isinstance(body, BufferedBody):
            headers.append(("Content-Length", str(len(body.content))))
        else:
            headers.append(("Transfer-Encoding", "chunked"))
        return Reply(self.status, self.reason, headers, body)


class OutgoingRequest(ABC):
    """One request that a library is about to send. Each library has a subclass."""

    method: str
    url: str
    headers: Headers
    read_timeout: float | None
    """How many seconds the client waits for the server's next bytes."""
    is_async = False
    is_in_process = False
    """Whether it goes to an ASGI or WSGI app."""
    reads_json_at_once = False
    """Whether a JSON reply of no stated length is read before the caller gets it."""

    @abstractmethod
    def send_untouched(self) -> Any:
        """Do just what the library would have done, and return its response or an awaitable of it."""

    async def response_untouched(self) -> Any:
        """Return the library's own response, from a sync client or an async one."""
        response = self.send_untouched()
        if self.is_async:
            return await response
        return response

    @abstractmethod
    async def read_request(self) -> bytes | None:
        """Return the request's body, or ``None`` if that can't be read, and leave it ready to be sent."""

    @abstractmethod
    async def send(self) -> Reply:
        """Send the request."""

    @abstractmethod
    async def to_response(self, reply: Reply) -> Any:
        """Return a reply as the library's own response, whether or not the request was sent."""

    @abstractmethod
    def reset(self, *, in_body: bool) -> Exception:
        """Return what is raised at this level when the connection is reset, before the reply's head or after it."""

    @abstractmethod
    def timeout(self, *, in_body: bool) -> Exception:
        """Return what is raised at this level when the server falls silent for too long."""
