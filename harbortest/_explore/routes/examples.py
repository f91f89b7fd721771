"""Lays a test's ``examples=`` over the drafts, or makes the operations from them where there is no document.

An example is plain data. ``...`` stands for a canary, or under a name like ``note_id`` for an id of the caller's, and
``"/tmp/{}"`` gives a canary a shape. ``bytes``, or a file name with bytes, is an upload.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..replies.places import Place
from . import names
from .drafts import SEARCH_TERM, Draft
from .openapi import METHODS
from .operations import JSON, MULTIPART, PATH_PARAMETER, Kind, Operation, Parameter, matching
from .steps import BODY, FILE_CONTENT, FILE_NAME, Fields, Slot, Text, is_within, name_at, without

_FLASK_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")


class Examples:
    """The ``examples=`` of one check."""

    def __init__(self, examples: object) -> None:
        if examples is not None and not isinstance(examples, Mapping):
            raise TypeError(f"examples= maps operations to data, as {{'POST /notes': {{...}}}}, not {examples!r:.80}.")
        self._by_pattern = {_FLASK_PARAMETER.sub(r"{\1}", str(key)): data for key, data in (examples or {}).items()}
        self._by_operation: dict[Operation, list[tuple[str, Any]]] = {}

    def as_operations(self) -> list[Operation]:
        """Return the operations that the keys name, for a service with no document."""
        if not self._by_pattern:
            raise ValueError("With document=None, list the operations in examples=, as {'GET /notes/{id}': {}}.")
        operations = []
        for key in self._by_pattern:
            method, _, path = " ".join(key.split()).partition(" ")
            if method.upper() not in METHODS or not path.startswith("/") or "*" in path:
                raise ValueError(f"With document=None, each key of examples= is like 'GET /notes/{{id}}', not {key!r}.")
            parameters = [Parameter("path", name, {}, True) for name in PATH_PARAMETER.findall(path)]
            operations.append(Operation(method.upper(), path, parameters))
        return operations

    def assign(self, operations: Sequence[Operation]) -> None:
        """Find the operations that each example is for."""
        for pattern, data in self._by_pattern.items():
            for operation in matching("examples", pattern, operations):
                self._by_operation.setdefault(operation, []).append((pattern, data))

    def apply(self, operation: Operation, draft: Draft) -> None:
        """Put an operation's examples into its draft. What they give is always sent."""
        for pattern, data in self._by_operation.get(operation, ()):
            if data is None or data is ... or data == {}:
                continue
            parts = {BODY: data}
            if isinstance(data, Mapping):
                parts = {_place_for(operation, name): value for name, value in data.items()}
            for top, part in parts.items():
                declared = (*draft.fields, *draft.optional_ids, *draft.possible_ids)
                if "*" not in pattern or any(is_within(place, top) for place in declared):
                    _lay_over(operation, draft, dict(_fields_of(operation, draft, top, part)))


def _place_for(operation: Operation, name: str) -> Place:
    for parameter in operation.parameters:
        if parameter.name.lower() == str(name).lower():
            return parameter.location, parameter.name
    if operation.body is None and operation.method in ("GET", "DELETE"):
        return "query", name
    return "body", name


def _fields_of(operation: Operation, draft: Draft, place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    is_named_file = isinstance(value, tuple) and len(value) > 1 and isinstance(value[1], bytes)
    if is_named_file or (isinstance(value, bytes) and place != BODY):
        file_name, content = value[:2] if is_named_file else ("{}.txt", value)
        if operation.media_type == JSON and operation.method:
            operation.media_type = MULTIPART
        yield (*place, FILE_NAME), _shaped(file_name)
        yield (*place, FILE_CONTENT), _shaped(content.decode()) if b"{}" in content and content.isascii() else content
    elif isinstance(value, Mapping) and value:
        for name, item in value.items():
            yield from _fields_of(operation, draft, (*place, str(name)), item)
    elif isinstance(value, list | tuple) and value:
        for position, item in enumerate(value):
            yield from _fields_of(operation, draft, (*place, position), item)
    elif value is not ...:
        yield place, _shaped(value)
    elif place[0] == "path" or names.is_id(name_at(place)) or place in draft.optional_ids:
        yield place, draft.optional_ids.get(place, Slot(name_at(place), "any"))
    elif (*place, FILE_NAME) not in draft.fields:
        yield place, Text() if operation.kind is Kind.WRITE else SEARCH_TERM


def _shaped(value: Any) -> Any:
    if isinstance(value, str) and "{}" in value and value != "{}":
        return Text(value)
    return value


def _lay_over(operation: Operation, draft: Draft, given: Fields) -> None:
    def is_touched(place: Place) -> bool:
        return any(is_within(place, each) or is_within(each, place) for each in given)

    draft.fields = without(draft.fields, given) | given
    draft.optional = [place for place in draft.optional if not is_touched(place)]
    draft.variations = [variation for variation in draft.variations if not any(map(is_touched, variation))]
    draft.lookups = [place for place in draft.lookups if not is_touched(place)]
    draft.optional_lookups = [place for place in draft.optional_lookups if not is_touched(place)]
    draft.samples = without(draft.samples, given)
    draft.optional_ids = without(draft.optional_ids, given)
    draft.possible_ids = without(draft.possible_ids, given)
    for place, value in given.items():
        if value == Text() and names.last_word(name_at(place)) not in names.PROSE:
            draft.possible_ids[place] = Slot(name_at(place), "any")
