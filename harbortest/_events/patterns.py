"""Descriptions of the events that a check looks for."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .._redaction.redaction import DEFAULT_REDACTOR, Redactor, redact
from .._snapshot.values import Typed
from .equality import MISSING, Comparison, snapshot_expected
from .event import CALL_PREFIXES, CALL_STARTS, Event
from .text import keywords, printable


class Pattern:
    """What one event must look like. Make one with :func:`match` or :func:`called`."""

    def __init__(self, name: str, fields: Mapping[str, Any], *, is_call: bool = False) -> None:
        if not isinstance(name, str) or not name:
            subject = "A tool name" if is_call else "An event type"
            raise TypeError(f"{subject} is a non-empty string, not {name!r}.")
        self.name = str.__str__(name)  # A member of a StrEnum becomes its text.
        self.is_call = is_call
        self.fields: dict[str, Any] = snapshot_expected(fields)
        self.types: tuple[str, ...] = (self.name,)
        self.tool: str | None = None
        """The tool that it is about, if it names one."""
        if is_call:
            self.types = CALL_STARTS
            self.tool = name
        elif name.startswith(CALL_PREFIXES) and isinstance(fields.get("tool"), str):
            self.tool = fields["tool"]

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
        if not self.is_call:
            return event._data
        if isinstance(args := event._data.get("args"), dict):
            return args
        return {}

    def differences(self, event: Event) -> list[str]:
        """Return the names of the fields in which ``event`` differs."""
        found = self.fields_of(event)
        comparison = Comparison(is_strict=self.is_call)
        return [name for name, want in self.fields.items() if not comparison.equal(want, found.get(name, MISSING))]

    def explain(self, event: Event, name: str) -> str:
        """Return the name of a field that differs, with the reason if the payload doesn't show it."""
        want = self.fields[name]
        found = self.fields_of(event).get(name, MISSING)
        if found is MISSING or not (isinstance(want, Typed) or isinstance(found, Typed)):
            return name
        wanted = _class_of(want)
        given = _class_of(found)
        if wanted is not given:
            return f"{name}: a {given.__name__}, not a {wanted.__name__}"
        if self.is_call and wanted.__eq__ is object.__eq__:
            return f"{name}: another {wanted.__name__}, a class with no __eq__"
        return name

    def describe(self, redactor: Redactor) -> str:
        """Return the pattern as it was written, redacted."""
        if not self.is_call and not self.fields:
            return repr(self.name)
        if self.is_call:
            function = "called"
            # They are redacted where they would stand in a payload, for redactors that go by position.
            payload = redact({"args": self.fields}, redactor)
            shown = payload.get("args", payload)
        else:
            function = "match"
            shown = redact(self.fields, redactor)
        if isinstance(shown, dict):
            fields = keywords(shown)
        else:
            fields = printable(str(shown))
        if not fields:
            return f"{function}({self.name!r})"
        return f"{function}({self.name!r}, {fields})"

    def __repr__(self) -> str:
        return self.describe(DEFAULT_REDACTOR)


def _class_of(copy: object) -> Any:
    """Return the class of the value that a snapshot was taken of."""
    if isinstance(copy, Typed):
        return copy.kind
    return type(copy)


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

    An expected value is the plain data that the payload shows, or an object of the recorded class with
    the same fields. ``unittest.mock.ANY`` matches any value.
    """
    return Pattern(type, fields)


def called(tool: str, /, **args: Any) -> Pattern:
    """Match any attempt, failed or not, to call a tool or model with these arguments among others.

    Each is compared with the argument, as that was at the call, as ``==`` would compare them.
    """
    return Pattern(tool, args, is_call=True)


def any_order(*entries: Entry) -> AnyOrder:
    """Match a stretch of a sequence in which each entry has an event of its own, in any order."""
    return AnyOrder([pattern for entry in entries for pattern in patterns_in(entry)])


def patterns_in(entry: Entry) -> list[Pattern]:
    """Return the patterns that one entry of a sequence needs."""
    if isinstance(entry, AnyOrder):
        return entry.patterns
    return [as_pattern(entry)]


def as_pattern(value: object) -> Pattern:
    """Return the pattern for a single event that ``value`` stands for."""
    if isinstance(value, Pattern):
        return value
    if isinstance(value, str):
        return Pattern(value, {})
    raise TypeError(f"Expected an event type, match(...) or called(...), not {type(value).__name__}.")
