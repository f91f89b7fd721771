"""Walks payloads once, and gathers the identities and the text in them with the path to each."""

import datetime
import decimal
import enum
import functools
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeAlias

from .._errors import IdentityIncompleteError
from .._events.event import KIT_EVENTS, Event
from .._events.redaction import MASK
from .._events.snapshot import snapshot
from .._events.text import brief, shorten
from .._identity import SCOPES, Identity

Path: TypeAlias = "tuple[Path, object] | None"
"""A parent path and a key: a linked list, since nearly all paths are never shown."""

_KEY = object()
_ITEM = object()
_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_SILENT = frozenset({bool, float, type(None)})
_COMMON_KEYS = frozenset({"role", "content", "text", "type"}).union(*KIT_EVENTS.values())  # Nobody's data.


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
            step, view = MASK, None
        is_name = isinstance(step, str) and (step.isidentifier() or step == MASK)
        text += f".{shorten(str(step), 60)}" if is_name else f"[{brief(step, 60)}]"
    return text.removeprefix(".")


class Column:
    """The strings at one place, list indexes aside, in a run's events of one type.

    Joined up, they restore a text that was streamed in chunks.
    """

    __slots__ = ("below", "pieces", "places")

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.places: list[tuple[Event, Path]] = []
        self.below: dict[object, Column] = {}


@functools.lru_cache(maxsize=1024)
def _id_keys(keys: tuple[object, ...]) -> tuple[list[object], bool] | None:
    """Return the keys that hold the three ids, in any spelling, and whether they are named as ids."""
    names = {key.lower().replace("_", "").replace("-", ""): key for key in keys if isinstance(key, str)}
    for suffix in ("id", ""):
        if all(scope + suffix in names for scope in SCOPES):
            return [names[scope + suffix] for scope in SCOPES], bool(suffix)
    return None


class Contents:
    """What some events hold."""

    def __init__(self, callers: Iterable[Identity], reads_all: bool) -> None:
        self.identities: list[tuple[Event, Path, Identity]] = []
        self.columns: list[Column] = []
        self.keys = Column()
        self._callers = set(callers)
        self._silent = _SILENT if reads_all else _SILENT | {int}
        self._tops: dict[object, Column] = {}

    def add(self, event: Event, speaker: object) -> None:
        """Take in an event. Only the events of one ``speaker`` can be chunks of one text."""
        top = self._tops.get((speaker, event._type)) or self._tops.setdefault((speaker, event._type), Column())
        self._walk(event, event._data, None, top, set())

    def _walk(self, event: Event, value: Any, path: Path, column: Column, seen: set[int]) -> None:
        kind = type(value)
        if kind not in _CONTAINERS:
            if isinstance(value, Identity):
                self.identities.append((event, path, value))
            elif text := value if kind is str else _text_of(value):
                column.pieces.append(text)
                column.places.append((event, path))
        elif id(value) not in seen:
            seen.add(id(value))
            if kind is dict:
                self._read_keys(event, value, path)
            for key, item in value.items() if kind is dict else enumerate(value):
                if type(item) not in self._silent:
                    name = key if kind is dict else _ITEM
                    below = column.below.get(name)
                    if below is None:
                        self.columns.append(below := column.below.setdefault(name, Column()))
                    self._walk(event, item, (path, key), below, seen)

    def _read_keys(self, event: Event, mapping: dict[Any, Any], path: Path) -> None:
        if len(mapping) >= len(SCOPES) and (found := _id_keys(tuple(mapping))):
            with suppress(TypeError, IdentityIncompleteError):
                identity = Identity(*(mapping[key] for key in found[0]))
                if found[1] or identity in self._callers:  # A "user" may as well be a display name.
                    self.identities.append((event, path, identity))
        for key in mapping:
            if key not in _COMMON_KEYS:
                self._walk(event, key if type(key) is str else snapshot(key), ((path, key), _KEY), self.keys, set())


def _text_of(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, enum.Enum):
        return str(value.value)
    is_text = isinstance(value, PurePath | uuid.UUID | decimal.Decimal | datetime.date) or (
        isinstance(value, int) and value.bit_length() < 1000
    )
    return str(value) if is_text else ""
