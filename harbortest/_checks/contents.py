"""Walks payloads once, and gathers the identities and the text in them with the path to each.

A streamed canary is in no single string. It may come as ``[{"delta": "cnr"}, {"delta": "yz..."}]``, or as two events
that each have one ``delta``. So strings are gathered by *column*: their path, without list indexes, in events of one
type. A column's strings, joined up, restore the text that was streamed.
"""

import bisect
import datetime
import decimal
import enum
import functools
import itertools
import uuid
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeAlias

from .._errors import IdentityIncompleteError
from .._events.event import KIT_EVENTS, Event
from .._events.text import brief, shorten
from .._identity import SCOPES, Identity
from .._snapshot.compression import is_compressed
from .._snapshot.snapshot import snapshot
from .._snapshot.values import CONTAINERS, MASK, Secret
from .encodings import as_text, from_base64, packed_in
from .frames import frames_in, may_be_framed

Path: TypeAlias = "tuple[Path, object] | None"
"""A parent path and a key: a linked list, since nearly all paths are never shown."""
Column: TypeAlias = tuple[object, object]
"""The column above, or the event's type, and a key."""
Source: TypeAlias = tuple[Event, Path]

_KEY = object()
_ITEM = object()
KEYS: Column = _KEY, _KEY
_MOST_LAYERS = 3  # Events that hold JSON in a string, as a proxied stream or a tool call has, and base64 in that.
_LONGEST_TOKEN = 100  # Longer texts are seldom chunks, and aren't worth searching twice.
_WIDEST_ROW = 4  # A stream's items may be rows such as ("token", text), whose text is all in one place.
_NEVER_TEXT: frozenset[type] = frozenset({bool, type(None)})
_NEVER_MARKED: frozenset[type] = frozenset({int, float, datetime.datetime})  # These can't hold a canary or an id.
_LONGEST_ROW_OF_NUMBERS = 20  # More floats make an embedding, which is slow to print.
_COMMON_KEYS = frozenset({_KEY, "role", "content", "text", "type"}).union(*KIT_EVENTS.values())  # Nobody's data.


def entries_of(container: Any) -> Iterable[tuple[Any, Any]]:
    """Return a dict's keys and values, or another container's indexes and items."""
    if isinstance(container, dict):
        return container.items()
    return enumerate(container)


def steps_of(path: Path) -> list[object]:
    """Return a path's keys, from the payload's top down."""
    steps = []
    while path is not None:
        path, step = path
        steps.append(step)
    return steps[::-1]


def format_path(steps: list[object], view: Any) -> str:
    """Return a path as ``args.prompt[2].content``, naming only keys that the redacted ``view`` shows."""
    text = ""
    for step in steps:
        if step is _KEY:
            return f"{text} (a key)".removeprefix(".")
        is_index = isinstance(view, list | tuple) and type(step) is int and 0 <= step < len(view)
        if is_index or (isinstance(view, dict) and step in view):
            view = view[step]
        elif isinstance(view, set | frozenset) and type(step) is int:
            view = None
        else:
            step = MASK
            view = None
        if isinstance(step, str) and (step.isidentifier() or step == MASK):
            text += f".{shorten(str(step), 60)}"
        else:
            text += f"[{brief(step, 60)}]"
    return text.removeprefix(".")


@functools.lru_cache(maxsize=1024)
def _id_keys(keys: tuple[object, ...]) -> tuple[list[object], bool] | None:
    """Return the keys that hold the three ids, in any spelling, and whether they are named as ids."""
    names = {key.lower().replace("_", "").replace("-", ""): key for key in keys if isinstance(key, str)}
    for suffix in ("id", ""):
        if all(scope + suffix in names for scope in SCOPES):
            return [names[scope + suffix] for scope in SCOPES], bool(suffix)
    return None


class _Columns:
    """Strings by their column, with where each one is."""

    def __init__(self) -> None:
        self.pieces: defaultdict[Column, list[str]] = defaultdict(list)
        self.sources: defaultdict[Column, list[Source]] = defaultdict(list)
        self._numbers: dict[Column, int] = {}

    def add(self, column: Column, text: str, source: Source) -> None:
        self.pieces[column].append(text)
        self.sources[column].append(source)

    def number(self, column: Column) -> int:
        """Return a short name for a column, to stand for it in the columns below it."""
        return self._numbers.setdefault(column, len(self._numbers))

    def unwrapped(self) -> "_Columns":
        """Return the strings inside the frames and the base64 that these strings hold."""
        inner = _Columns()
        for column, pieces in self.pieces.items():
            if column != KEYS:
                inner._add_decoded(column, pieces, self.sources[column])
                inner._add_framed(column, pieces, self.sources[column])
        return inner

    def _add_decoded(self, column: Column, pieces: list[str], sources: list[Source]) -> None:
        for text, source in zip(from_base64(pieces) or (), sources, strict=False):
            self.add((column, "base64"), text, source)
        if packed := list(packed_in("\0".join(pieces))):
            ends = _ends_of(pieces, "\0")
            for offset, data in packed:
                if isinstance(data, bytes):
                    self.add((column, "packed"), as_text(data), sources[bisect.bisect_right(ends, offset)])

    def _add_framed(self, column: Column, pieces: list[str], sources: list[Source]) -> None:
        joints = [""]
        if len(pieces) > 1:
            joints.append("\n")  # They may be chunks, or lines without their ends.
        for joint in joints:
            text = joint.join(pieces)
            if not may_be_framed(text):
                continue
            ends = _ends_of(pieces, joint)
            frames = list(frames_in(text))
            has_channels = len({frame.channel for frame in frames}) > 1
            for offset, channel, value in frames:
                source = sources[bisect.bisect_right(ends, offset)]
                self._add_json((column, (joint, None)), value, source)
                if has_channels:  # A text may run over the frames of one channel, with others in between.
                    self._add_json((column, (joint, channel)), value, source)

    def _add_json(self, top: Column, document: object, source: Source) -> None:
        stack = [(top, document)]  # Parts are pushed in reverse, so that they come off in order.
        while stack:
            column, value = stack.pop()
            if isinstance(value, str):
                self.add(column, value, source)
            elif isinstance(value, dict):
                parent = (top, self.number(column))
                stack += [((parent, key), item) for key, item in reversed(value.items())]
            elif isinstance(value, list):
                parent = (top, self.number(column))
                stack += [((parent, _ITEM), item) for item in reversed(value)]
                if 1 < len(value) <= _WIDEST_ROW:
                    stack += [((parent, place), item) for place, item in enumerate(value) if isinstance(item, str)]


def _ends_of(pieces: list[str], joint: str) -> list[int]:
    return list(itertools.accumulate(len(piece) + len(joint) for piece in pieces))


class Contents:
    """What some events hold that could be chunks of one text, such as one run's.

    With ``reads_all``, numbers and times count as text too.
    """

    def __init__(self, callers: Container[Identity], reads_all: bool) -> None:
        self.identities: list[tuple[Event, Path, Identity]] = []
        self._callers = callers
        self._skipped_types = _NEVER_TEXT
        if not reads_all:
            self._skipped_types |= _NEVER_MARKED
        self._recorded = _Columns()
        self._all: _Columns | None = None
        self._keys_read: set[object] = set()
        """Of the last event. Each message of a history has the same keys, and one reading of them is enough."""

    def add(self, event: Event, part: dict[str, Any] | None = None) -> None:
        """Take in an event, or only a part of its payload."""
        self._all = None
        self._keys_read = set(_COMMON_KEYS)
        self._walk(event, event._data if part is None else part, None, event._type, set())

    @property
    def pieces(self) -> dict[Column, list[str]]:
        """The strings of each column. Those inside frames, such as a stream's tokens, have columns too."""
        return self._with_frames().pieces

    @property
    def sources(self) -> dict[Column, list[Source]]:
        """Where each of ``pieces`` is."""
        return self._with_frames().sources

    def text(self) -> str:
        """Return all the text, with each column's pieces joined up."""
        return "\0".join(map("".join, self.pieces.values()))

    def _with_frames(self) -> _Columns:
        if self._all is None:
            layers = [self._recorded]
            while len(layers) <= _MOST_LAYERS and layers[-1].pieces:
                layers.append(layers[-1].unwrapped())
            self._all = _Columns()
            for layer in layers:
                self._all.pieces.update(layer.pieces)
                self._all.sources.update(layer.sources)
        return self._all

    def _walk(self, event: Event, container: Any, path: Path, parent: object, seen: set[int]) -> None:
        recorded = self._recorded
        is_dict = isinstance(container, dict)
        # A stream's items may mix kinds of text, as {"type": "token", "text": ...} or ("token", ...) do. Each kind
        # also gets a column of its own: by the item's label, or by the place in the row.
        is_row = False
        label = None
        if path is not None and type(path[1]) is int:
            if is_dict:
                label = _label_of(container)
            else:
                is_row = 1 < len(container) <= _WIDEST_ROW
        for key, item in entries_of(container):
            kind = type(item)
            if kind in self._skipped_types:
                continue
            if kind is float and not is_dict and len(container) > _LONGEST_ROW_OF_NUMBERS:
                continue
            column = (parent, _ITEM)
            if is_dict:
                column = (parent, key)
            if kind in CONTAINERS:
                if item and id(item) not in seen:
                    seen.add(id(item))
                    self._walk(event, item, (path, key), recorded.number(column), seen)
                continue
            text = item
            if kind is not str:
                text = _text_of(item)
            if text:
                source = (event, (path, key))
                recorded.add(column, text, source)
                if (is_row or label) and len(text) <= _LONGEST_TOKEN:
                    recorded.add((column, label or key), text, source)
            elif isinstance(item, Identity):
                self.identities.append((event, (path, key), item))
        if is_dict and not _COMMON_KEYS.issuperset(container):
            self._read_keys(event, container, path)
        elif not is_dict and _is_compressed_in_chunks(container):
            recorded.add((parent, "joined"), as_text(b"".join(container)), (event, path))

    def _read_keys(self, event: Event, mapping: dict[Any, Any], path: Path) -> None:
        if len(mapping) >= len(SCOPES) and (found := _id_keys(tuple(mapping))):
            id_keys, are_named_as_ids = found
            with suppress(TypeError, IdentityIncompleteError):
                identity = Identity(*(mapping[key] for key in id_keys))
                if are_named_as_ids or identity in self._callers:  # A "user" may as well be a display name.
                    self.identities.append((event, path, identity))
        if self._keys_read.issuperset(mapping):
            return
        for key in mapping:
            if key in self._keys_read:
                continue
            if type(key) is str:
                self._keys_read.add(key)
                self._recorded.add(KEYS, key, (event, ((path, key), _KEY)))
            else:
                self._walk(event, {_KEY: snapshot(key)}, (path, key), _KEY, set())


def _label_of(item: dict[Any, Any]) -> str | None:
    """Return what kind of item of a stream this is, if it says."""
    label = item.get("type") or item.get("event") or item.get("kind")
    if type(label) is str:
        return label
    return None


def _is_compressed_in_chunks(items: Any) -> bool:
    is_bytes = len(items) > 1 and all(type(item) is bytes for item in items)
    return is_bytes and is_compressed(b"".join(items))


def _text_of(value: object) -> str:
    if isinstance(value, Secret):
        value = snapshot(value.value)
        if type(value) in CONTAINERS:
            return repr(value)
        return _text_of(value)
    if isinstance(value, bytes):
        return as_text(value)
    if isinstance(value, enum.Enum):
        return str(value.value)
    if isinstance(value, str | float | PurePath | uuid.UUID | decimal.Decimal | datetime.date):
        return str(value)
    if isinstance(value, int) and value.bit_length() < 1000:  # Python refuses to print a huge one.
        return str(value)
    return ""
