"""Finds where each event of a streamed reply ends, however the network has cut it up."""

import json
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from .contents import read_data


class Piece(NamedTuple):
    """Some bytes of a stream. No event ends before the last of them."""

    content: bytes
    events: tuple[Any, ...] = ()
    """The event that ends there, if one does."""


class Framing(ABC):
    """Cuts one stream. It holds nothing back, so a reader gets each byte as early as it would have."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    @abstractmethod
    def cut(self, chunk: bytes) -> Iterator[Piece]:
        """Return the next chunk in pieces."""

    def _take(self) -> bytes:
        event, self._unfinished = bytes(self._unfinished), bytearray()
        return event


class Chunks(Framing):
    """A stream with no framing that is known: each chunk is an item."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        yield Piece(chunk, (chunk,))


class OneValue(Framing):
    """A body that is one item, in however many chunks it comes."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        yield Piece(chunk)


class JsonLines(Framing):
    """One JSON value a line."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        for line in chunk.splitlines(keepends=True):
            self._unfinished += line
            if line.endswith(b"\n") and (event := self._take()).strip():
                yield Piece(line, (read_data(event, is_json=True),))
            else:
                yield Piece(line)


class ServerSentEvents(Framing):
    """Each event is a dict of its fields, in which ``data`` is parsed if it is JSON."""

    def __init__(self) -> None:
        super().__init__()
        self._names_events = False

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        start = end = 0
        for line in chunk.splitlines(keepends=True):
            end += len(line)
            is_blank = line in (b"\n", b"\r\n", b"\r") and self._unfinished.endswith((b"\n", b"\r"))
            completes_crlf = line == b"\n" and self._unfinished.endswith(b"\r")
            self._unfinished += line
            if is_blank and not completes_crlf and self._is_an_event():
                yield Piece(chunk[start:end], (self._read(self._take()),))
                start = end
        if start < end:
            yield Piece(chunk[start:])

    def error_event(self, error: dict[str, Any]) -> bytes:
        """Return an error as this stream's server would send it."""
        name = "event: error\n" if self._names_events else ""
        return f"{name}data: {json.dumps(error)}\n\n".encode()

    def _is_an_event(self) -> bool:
        """Tell an event from a comment that only keeps the connection alive."""
        if all(line.startswith(b":") for line in self._unfinished.splitlines() if line):
            self._take()
            return False
        return True

    def _read(self, event: bytes) -> dict[str, Any]:
        fields: dict[bytes, list[bytes]] = {}
        for line in filter(None, event.splitlines()):
            name, _, value = line.partition(b":")
            fields.setdefault(name or b"comment", []).append(value.removeprefix(b" "))
        self._names_events |= b"event" in fields
        return {name.decode(errors="replace"): read_data(b"\n".join(lines)) for name, lines in fields.items()}


class AmazonEvents(Framing):
    """The binary frames in which Bedrock streams. Each event is a frame's payload."""

    _LENGTHS = struct.Struct("!II")  # Of the whole frame, and of its headers.
    _PRELUDE, _CHECKSUM = 12, 4

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        start = 0
        while start < len(chunk):
            piece = chunk[start : start + self._bytes_missing()]
            start += len(piece)
            self._unfinished += piece
            if self._bytes_missing():
                yield Piece(piece)
            else:
                frame = self._take()
                payload = frame[self._PRELUDE + self._LENGTHS.unpack_from(frame)[1] : -self._CHECKSUM]
                yield Piece(piece, (read_data(payload),))

    def _bytes_missing(self) -> int:
        size = self._PRELUDE
        if len(self._unfinished) >= size:
            size = max(size, self._LENGTHS.unpack_from(self._unfinished)[0])
        return size - len(self._unfinished)


EVENT_STREAMS: dict[str, type[Framing]] = {
    "text/event-stream": ServerSentEvents,
    "application/x-ndjson": JsonLines,
    "application/ndjson": JsonLines,
    "application/jsonl": JsonLines,
    "application/jsonlines": JsonLines,
    "application/x-jsonlines": JsonLines,
    "application/vnd.amazon.eventstream": AmazonEvents,
}
"""By media type."""
