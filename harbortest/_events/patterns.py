"""Descriptions of the events that a check looks for."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .event import CALL_PREFIXES, CALL_STARTS, Event
from .redaction import DEFAULT_REDACTOR, Redactor, redact
from .shapes import by_type
from .snapshot import snapshot_fields
from .text import keywords, printable

_MISSING = object()


class _Comparable:
    """An expected object with an ``==`` of its own: a value class, or a matcher like ``mock.ANY``."""

    def __init__(self, original: object, copy: object) -> None:
        self.original = original
        # With nothing recorded of it, its copy would equal that of any other object of its class.
        self.copy = _MISSING if copy == by_type(original) else copy


def _keep_matchers(original: object, copy: object) -> object:
    return copy if type(original).__eq__ is object.__eq__ else _Comparable(original, copy)


def _equal(want: Any, found: Any, agreed: set[tuple[int, int]]) -> bool:
    """Compare as ``==`` does, but visit a shared reference once."""
    kind = type(want)
    if found is _MISSING:
        return False
    if want is found:
        return True
    if kind is _Comparable:
        return _equal(want.copy, found, agreed) or _equal(want.original, found, agreed)
    if kind is not dict and kind is not list and kind is not tuple:
        try:
            return bool(want == found)
        except Exception:
            return False
    if (id(want), id(found)) in agreed:
        return True
    if type(found) is not kind or len(want) != len(found):
        return False
    for key, item in want.items() if kind is dict else enumerate(want):
        if not _equal(item, found.get(key, _MISSING) if kind is dict else found[key], agreed):
            return False
    agreed.add((id(want), id(found)))
    return True


class Pattern:
    """What one event must look like. Make one with :func:`match` or :func:`called`."""

    def __init__(self, name: str, fields: Mapping[str, Any], *, is_call: bool = False) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"{'A tool name' if is_call else 'An event type'} is a non-empty string, not {name!r}.")
        self.name = str.__str__(name)
        self.is_call = is_call
        self.types = CALL_STARTS if is_call else (self.name,)
        self.fields: dict[str, Any] = snapshot_fields(dict(fields), None, _keep_matchers)
        self._shown = snapshot_fields(dict(fields), None)
        tool = name if is_call else fields.get("tool") if name.startswith(CALL_PREFIXES) else None
        self.tool = tool if isinstance(tool, str) else None

    def matches(self, event: Event) -> bool:
        """Tell whether ``event`` fits."""
        return event._type in self.types and self.is_about(event) and not self.differences(event)

    def is_about(self, event: Event) -> bool:
        """Tell whether an event of the right type is also of the right tool."""
        return (
            not self.is_call
            or event._data.get("tool") == self.name
            or (self.name == "model" and event._type == "model.invoked")
        )

    def fields_of(self, event: Event) -> dict[str, Any]:
        """Return the part of an event that this pattern's fields are compared with."""
        found = event._data.get("args") if self.is_call else event._data
        return found if isinstance(found, dict) else {}

    def differences(self, event: Event) -> list[str]:
        """Return the names of the fields in which ``event`` differs."""
        found = self.fields_of(event)
        return [name for name, want in self.fields.items() if not _equal(want, found.get(name, _MISSING), set())]

    def describe(self, redactor: Redactor) -> str:
        """Return the pattern as it was written, redacted."""
        if not self.is_call and not self.fields:
            return repr(self.name)
        # Redacted where it would stand in a payload, for redactors that go by position.
        shown = redact({"args": self._shown} if self.is_call else self._shown, redactor)
        shown = shown.get("args", shown) if self.is_call else shown
        fields = keywords(shown) if isinstance(shown, dict) else printable(str(shown))
        return f"{'called' if self.is_call else 'match'}({self.name!r}{', ' if fields else ''}{fields})"

    def __repr__(self) -> str:
        return self.describe(DEFAULT_REDACTOR)


class AnyOrder:
    """Entries that must all happen, in any order. Make one with :func:`any_order`."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self.patterns = patterns

    def __repr__(self) -> str:
        return f"any_order({', '.join(map(repr, self.patterns))})"


PatternLike: TypeAlias = str | Pattern
Entry: TypeAlias = str | Pattern | AnyOrder


def match(type: str, /, **fields: Any) -> Pattern:
    """Match an event of ``type`` whose payload has these fields, and perhaps others.

    Expected values are snapshotted as payloads are, then compared with ``==``.
    ``unittest.mock.ANY`` matches any value.
    """
    return Pattern(type, fields)


def called(tool: str, /, **args: Any) -> Pattern:
    """Match any attempt, failed or not, to call a tool or model with these arguments among others."""
    return Pattern(tool, args, is_call=True)


def any_order(*entries: Entry) -> AnyOrder:
    """Match a stretch of a sequence in which each entry has an event of its own, in any order."""
    return AnyOrder([pattern for entry in entries for pattern in patterns_in(entry)])


def patterns_in(entry: Entry) -> list[Pattern]:
    """Return the patterns that one entry of a sequence needs."""
    return entry.patterns if isinstance(entry, AnyOrder) else [as_pattern(entry)]


def as_pattern(value: object) -> Pattern:
    """Return the pattern for a single event that ``value`` stands for."""
    if isinstance(value, Pattern):
        return value
    if isinstance(value, str):
        return Pattern(value, {})
    raise TypeError(f"Expected an event type, match(...) or called(...), not {type(value).__name__}.")
