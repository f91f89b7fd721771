"""Stand-ins for the streams of a run's output, which give the test again what the kit has read."""

import io
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Any

import wrapt

from .values import Unread


class ItemsRead:
    """What has been read of a stream."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.items: list[Any] = []
        self.error: Exception | None = None
        """What the stream raised after those items."""
        self.has_ended = False

    def contents(self) -> object:
        """Return what a snapshot keeps of the stream."""
        if not self.has_ended:
            remedy = f"It had not ended after {len(self.items):,} items. Return a list of those that the caller reads."
            return Unread(self.kind, remedy)
        if self.error is None:
            return self.items
        return [*self.items, self.error]

    def again(self) -> Iterator[Any]:
        """Yield the items, then raise the error."""
        yield from self.items
        if self.error is not None:
            raise self.error


class Rereadable(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Passes for a stream. It gives the recorded items, and then whatever ``rest`` still has."""

    def __init__(self, source: Any, items_read: ItemsRead, rest: Any) -> None:
        super().__init__(source)
        self._self_read = items_read
        self._self_items = items_read.again()
        self._self_rest = rest


class RereadableIterator(Rereadable):
    """An iterator, or an iterable that can be read once."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        for item in self._self_items:
            return item
        return next(self._self_rest)

    def __enter__(self) -> Any:
        self.__wrapped__.__enter__()
        return self


class RereadableCursor(RereadableIterator):
    """A database cursor."""

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        if size is None:
            size = self.arraysize
        return list(itertools.islice(self, size))

    def fetchall(self) -> list[Any]:
        return list(self)


class RereadableAsyncIterator(Rereadable):
    """An async iterator. Its items can be read on any event loop."""

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        for item in self._self_items:
            return item
        if self._self_read.has_ended:
            raise StopAsyncIteration
        return await anext(self._self_rest)

    async def __aenter__(self) -> Any:
        await self.__wrapped__.__aenter__()
        return self


class ChunksAsFile(io.RawIOBase):
    """Chunks of bytes, none of them empty, as a binary file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size] = self._left[:size]
        self._left = self._left[size:]
        return size


def items_read_from(value: object) -> ItemsRead | None:
    """Return what was read of a stream, if ``value`` stands in for it."""
    if not issubclass(type(value), Rereadable):  # A proxy lies to isinstance.
        return None
    items_read: ItemsRead = value._self_read  # type: ignore[attr-defined]
    return items_read
