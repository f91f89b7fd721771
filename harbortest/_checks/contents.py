"""Walks payloads once, and gathers the identities and the text in them with the path to each."""

import datetime
import decimal
import enum
import functools
import uuid
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeAlias

from .._errors import IdentityIncompleteError
from .._events.credentials import MASK
from .._events.event import KIT_EVENTS, Event
from .._events.snapshot import snapshot
from .._events.text import brief, shorten
from .._identity import SCOPES, Identity

Path: TypeAlias = "tuple[Path, object] | None"
"""A parent path and a key: a linked list, since nearly all paths are never shown."""
Column: TypeAlias = tuple[object, object]
"""One place, list indexes aside, in events of one type. Its strings, joined up, restore a text that was streamed."""

_KEY = object()
_ITEM = object()
KEYS: Column = _KEY, _KEY
CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_SILENT = frozenset({bool, float, type(None)})
_SILENT_WITH_NUMBERS = _SILENT | {int}
_COMMON_KEYS = frozenset({_KEY, "role", "content", "text", "type"}).union(*KIT_EVENTS.values())  # Nobody's data.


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


@functools.lru_cache(maxsize=1024)
def _id_keys(keys: tuple[object, ...]) -> tuple[list[object], bool] | None:
    """Return the keys that hold the three ids, in any spelling, and whether they are named as ids."""
    names = {key.lower().replace("_", "").replace("-", ""): key for key in keys if isinstance(key, str)}
    for suffix in ("id", ""):
        if all(scope + suffix in names for scope in SCOPES):
            return [names[scope + suffix] for scope in SCOPES], bool(suffix)
    return None


class Contents:
    """What one speaker's events hold. Only such events can be chunks of one text."""

    def __init__(self, callers: Container[Identity], reads_all: bool) -> None:
        self.identities: list[tuple[Event, Path, Identity]] = []
        self.pieces: defaultdict[Column, list[str]] = defaultdict(list)
        self.sources: defaultdict[Column, list[tuple[Event, Path]]] = defaultdict(list)
        """Where each of ``pieces`` is."""
        self._callers = callers
        self._silent = _SILENT if reads_all else _SILENT_WITH_NUMBERS
        self._parents: dict[Column, int] = {}

    def add(self, event: Event) -> None:
        """Take in an event."""
        self._walk(event, event._data, None, event._type, set())

    def text(self) -> str:
        """Return all the text, with each column's pieces joined up."""
        return "\0".join(map("".join, self.pieces.values()))

    def _walk(self, event: Event, container: Any, path: Path, parent: object, seen: set[int]) -> None:
        is_dict = type(container) is dict
        for key, item in container.items() if is_dict else enumerate(container):
            kind = type(item)
            if kind in self._silent:
                continue
            column = parent, key if is_dict else _ITEM
            if kind in CONTAINERS:
                if item and id(item) not in seen:
                    seen.add(id(item))
                    self._walk(event, item, (path, key), self._parents.setdefault(column, len(self._parents)), seen)
            elif text := item if kind is str else _text_of(item):
                self.pieces[column].append(text)
                self.sources[column].append((event, (path, key)))
            elif isinstance(item, Identity):
                self.identities.append((event, (path, key), item))
        if is_dict and not _COMMON_KEYS.issuperset(container):
            self._read_keys(event, container, path)

    def _read_keys(self, event: Event, mapping: dict[Any, Any], path: Path) -> None:
        if len(mapping) >= len(SCOPES) and (found := _id_keys(tuple(mapping))):
            with suppress(TypeError, IdentityIncompleteError):
                identity = Identity(*(mapping[key] for key in found[0]))
                if found[1] or identity in self._callers:  # A "user" may as well be a display name.
                    self.identities.append((event, path, identity))
        for key in mapping:
            if key in _COMMON_KEYS:
                continue
            if type(key) is str:
                self.pieces[KEYS].append(key)
                self.sources[KEYS].append((event, ((path, key), _KEY)))
            else:
                self._walk(event, {_KEY: snapshot(key)}, (path, key), _KEY, set())


def _text_of(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, enum.Enum):
        return str(value.value)
    is_text = isinstance(value, PurePath | uuid.UUID | decimal.Decimal | datetime.date) or (
        isinstance(value, int) and value.bit_length() < 1000
    )
    return str(value) if is_text else ""
