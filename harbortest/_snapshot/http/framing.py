"""Finds the events of a streamed reply, however the network has cut it up."""

import codecs
import json
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple


def read_data(content: bytes, *, is_json: bool = False) -> Any:
    """Return parsed JSON, or else text, or else the bytes. An object or an array needs no label to be JSON."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content
    if is_json or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


class Piece(NamedTuple):
    """Some bytes of a stream. No event ends before the last of them."""

    content: bytes
    ends_event: bool = False


class Framing(ABC):
    """Cuts one stream. It holds nothing back, so a reader gets each byte as early as it would have."""

    @abstractmethod
    def cut(self, chunk: bytes) -> Iterator[Piece]:
        """Return the next chunk in pieces."""


class Chunks(Framing):
    """A stream with no framing that is known: each chunk is an item."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        yield Piece(chunk, ends_event=True)


class OneValue(Framing):
    """A body that is one item, in however many chunks it comes."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        yield Piece(chunk)


class EventStream(Framing):
    """A stream of events, each of which has a value."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    @abstractmethod
    def read(self, content: bytes) -> tuple[list[Any], bytes]:
        """Return the events of a whole stream, and those of its bytes that a client gives to nobody."""

    def _take(self) -> bytes:
        taken = bytes(self._unfinished)
        self._unfinished.clear()
        return taken


class JsonLines(EventStream):
    """One JSON value a line."""

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        for line in chunk.splitlines(keepends=True):
            self._unfinished += line
            yield Piece(line, ends_event=line.endswith(b"\n") and bool(self._take().strip()))

    def read(self, content: bytes) -> tuple[list[Any], bytes]:
        return [read_data(line, is_json=True) for line in content.split(b"\n") if line.strip()], b""


class ServerSentEvents(EventStream):
    """Server-sent events, as the HTML standard defines them. Each is a dict of its fields.

    The stream may start with a byte order mark, and a line ends in LF, CRLF or CR. An empty line ends a block, and a
    block is an event only if it has ``data``. So this is the one event ``{"event": "delta", "data": {"text": "Hi"}}``::

        retry: 3000

        : a comment, which keeps the connection alive
        event: delta
        data: {"text": "Hi"}

    """

    def __init__(self) -> None:
        super().__init__()
        self._is_first_line = True
        self._follows_carriage_return = False
        self._block: list[bytes] = []
        self._latest_event: list[bytes] = []
        self._dataless_lines: list[bytes] = []
        self._names_events = False

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        start = 0
        end = 0
        for line in chunk.splitlines(keepends=True):
            end += len(line)
            if self._add(line):
                yield Piece(chunk[start:end], ends_event=True)
                start = end
        if start < end:
            yield Piece(chunk[start:])

    def read(self, content: bytes) -> tuple[list[Any], bytes]:
        events = [self._read_event(self._latest_event) for piece in self.cut(content) if piece.ends_event]
        # A client also drops a block that the end of the stream has cut off.
        return events, b"\n".join(filter(None, [*self._dataless_lines, *self._block, self._take()]))

    def error_event(self, error: dict[str, Any]) -> bytes:
        """Return an error as this stream's server would send it."""
        data = f"data: {json.dumps(error)}\n\n".encode()
        if self._names_events:
            return b"event: error\n" + data
        return data

    def _add(self, part: bytes) -> bool:
        """Take a line, or as much of one as a chunk has, and tell whether it ends an event."""
        completes_crlf = self._follows_carriage_return and part == b"\n"
        self._follows_carriage_return = part.endswith(b"\r")
        if completes_crlf:
            return False  # The line ended at the CR, with which the last chunk ended.
        self._unfinished += part
        if not part.endswith((b"\n", b"\r")):
            return False
        line = self._take().rstrip(b"\r\n")
        if self._is_first_line:
            line = line.removeprefix(codecs.BOM_UTF8)
            self._is_first_line = False
        if line:
            self._block.append(line)
            return False
        return self._end_block()

    def _end_block(self) -> bool:
        block = self._block
        self._block = []
        names = {line.partition(b":")[0] for line in block}
        if b"data" not in names:
            self._dataless_lines += block
            return False
        self._names_events |= b"event" in names
        self._latest_event = block
        return True

    def _read_event(self, block: list[bytes]) -> dict[str, Any]:
        event: dict[str, Any] = {}
        data = []
        for line in block:
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data":
                data.append(value)
            elif name in (b"event", b"id", b"retry"):
                event[name.decode()] = value.decode(errors="replace")
            else:
                self._dataless_lines.append(line)
        event["data"] = read_data(b"\n".join(data))
        return event


class AmazonEvents(EventStream):
    """The binary frames in which Bedrock streams. Each event is a frame's payload."""

    _LENGTHS = struct.Struct("!II")  # Of the whole frame, and of its headers.
    _PRELUDE = 12
    _CHECKSUM = 4

    def cut(self, chunk: bytes) -> Iterator[Piece]:
        start = 0
        while start < len(chunk):
            piece = chunk[start : start + self._bytes_missing()]
            start += len(piece)
            self._unfinished += piece
            if self._bytes_missing():
                yield Piece(piece)
            else:
                self._latest_frame = self._take()
                yield Piece(piece, ends_event=True)

    def read(self, content: bytes) -> tuple[list[Any], bytes]:
        events = [self._read_frame(self._latest_frame) for piece in self.cut(content) if piece.ends_event]
        return events, self._take()

    def _read_frame(self, frame: bytes) -> Any:
        _, headers_length = self._LENGTHS.unpack_from(frame)
        return read_data(frame[self._PRELUDE + headers_length : -self._CHECKSUM])

    def _bytes_missing(self) -> int:
        size = self._PRELUDE
        if len(self._unfinished) >= size:
            size = max(size, self._LENGTHS.unpack_from(self._unfinished)[0])
        return size - len(self._unfinished)


EVENT_STREAMS: dict[str, type[EventStream]] = {
    "text/event-stream": ServerSentEvents,
    "application/x-ndjson": JsonLines,
    "application/ndjson": JsonLines,
    "application/jsonl": JsonLines,
    "application/jsonlines": JsonLines,
    "application/x-jsonlines": JsonLines,
    "application/vnd.amazon.eventstream": AmazonEvents,
}
"""By media type."""


def framing_of(media_type: str) -> Framing:
    """Return what cuts a streamed body of this type."""
    if media_type in EVENT_STREAMS:
        return EVENT_STREAMS[media_type]()
    if media_type.endswith("json"):
        return OneValue()
    return Chunks()
