"""Records a reply's body as it is read, and lets the call path stop or break it between events.

The network's chunks and a stream's events don't line up, and a fault such as ``after_items=2`` counts events. So each
chunk is cut into pieces that end where an event does. The first piece of an event is read through the call path, which
counts it and may pause or fail there. The rest of that event is read directly.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from .._errors import Stopped
from .._snapshot.http.content_encoding import Decompress, decompressor
from .._snapshot.http.framing import EventStream, Piece, framing_of
from .._snapshot.http.headers import media_type
from .._tools.call import Call
from .._tools.streams import record_stream
from .messages import Body, Reply, run_sync


class BodySoFar:
    """What has been read of a streamed body."""

    def __init__(self, reply: Reply) -> None:
        self.framing = framing_of(media_type(reply.headers))
        self.content = bytearray()
        self.decompress: Decompress | None = None
        """Set if the caller gets the body decompressed, since events can't be told apart until it is."""
        if reply.encoding and isinstance(self.framing, EventStream):
            self.decompress = decompressor(reply.encoding)


class _Pieces:
    """A body in pieces. As an iterator, it is what the call path reads to begin each event."""

    def __init__(self, source: Body, so_far: BodySoFar) -> None:
        self._source = source
        self._so_far = so_far
        self._waiting: deque[Piece] = deque()
        self._has_ended = False
        self.latest = Piece(b"")

    async def advance(self) -> bool:
        """Make the next piece the latest, and tell whether there was one."""
        while not self._waiting and not self._has_ended:
            if chunk := await self._source.read():
                if self._so_far.decompress is not None:
                    chunk = self._so_far.decompress(chunk)
                self._waiting.extend(self._so_far.framing.cut(chunk))
            else:
                self._has_ended = True
        if not self._waiting:
            return False
        self.latest = self._waiting.popleft()
        return True


class _SyncPieces(_Pieces):
    def __iter__(self) -> "_SyncPieces":
        return self

    def __next__(self) -> None:
        if not run_sync(self.advance()):
            raise StopIteration

    def close(self) -> None:
        run_sync(self._source.close())


class _AsyncPieces(_Pieces):
    def __aiter__(self) -> "_AsyncPieces":
        return self

    async def __anext__(self) -> None:
        if not await self.advance():
            raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._source.close()


class StreamedBody(Body):
    """A body that is still arriving. Its call lasts until it ends, breaks, or is closed or dropped."""

    def __init__(
        self,
        reply: Reply,
        so_far: BodySoFar,
        call: Call,
        error_event: Callable[[Exception], bytes],
        *,
        is_async: bool,
    ) -> None:
        """``error_event(error)`` gives the bytes that are to come before an error."""
        assert reply.body is not None
        self._source = reply.body
        self._so_far = so_far
        self._call = call
        self._error_event = error_event
        self.decompresses = so_far.decompress is not None
        self._pieces: _Pieces
        if is_async:
            self._pieces = _AsyncPieces(reply.body, so_far)
        else:
            self._pieces = _SyncPieces(reply.body, so_far)
        self._events = record_stream(self._pieces, call)
        self._is_async = is_async
        self._is_between_events = True
        self._error: Exception | None = None

    async def read(self) -> bytes:
        if self._error is not None:
            raise self._error
        try:
            has_more = await self._go_on_with_event() or await self._begin_event()
        except Exception as error:
            if not (words := self._error_event(error)):
                raise
            self._error = error
            return words
        if not has_more:
            await self.close()
            return b""
        piece = self._pieces.latest
        self._is_between_events = piece.ends_event
        self._so_far.content += piece.content
        return piece.content

    async def close(self) -> None:
        with suppress(Stopped):  # The garbage collector may be the caller.
            self._call.complete()
        await self._source.close()

    async def _go_on_with_event(self) -> bool:
        if self._is_between_events:
            return False
        try:
            self._call.count_item()
            return await self._pieces.advance()
        except BaseException as error:
            self._call.fail(error)
            raise

    async def _begin_event(self) -> bool:
        try:
            if self._is_async:
                await anext(self._events)
            else:
                next(self._events)
        except (StopIteration, StopAsyncIteration):
            return False
        return True
