"""Makes the first request to try for an operation, from its schemas.

Every field of free text gets a canary, optional ones too, since any of them may be the one that leaks. Other optional
fields are left out, and kept aside as things for the stranger to vary. No value names a real host.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..._checks.canaries import LENGTH, PREFIX, canary_of
from ..replies.places import Place, describe_place
from . import names
from .loopback import MADE_UP_HOST, MADE_UP_MAIL_HOST
from .marks import SHORTEST_MARK
from .openapi import is_file_shown_as_a_link
from .operations import FORM, MULTIPART, Kind, Operation
from .schemas import Schemas, is_file, required_of
from .steps import BODY, FILE_CONTENT, FILE_NAME, Fields, Slot, Text, name_at

SEARCH_TERM = PREFIX
"""Every canary starts so. A stranger can thus search for the owner's text without sending any of it."""
PROSE = Text(f"{SEARCH_TERM} {{}}")
"""The term is also a word by itself, for a search that matches whole words only."""

_DEEPEST = 8
_DEEPEST_OPTIONAL = 5
_MOST_FIELDS = 60
_MOST_CHOICES = 3
_SAMPLE = canary_of(("sample",))
_LONG_TEXT = frozenset({"body", "content", "description", "fact", "memory", "message", "note", "prompt", "text"})
_SET_BY_CLIENTS = ("accept", "authorization", "content-length", "content-type", "cookie", "host", "user-agent")
_FORMATS: dict[str, Any] = {
    "date": "2099-01-01",
    "date-time": "2099-01-01T00:00:00Z",
    "time": "12:00:00",
    "duration": "PT1H",
    "decimal": "1",
    "ipv4": "127.0.0.1",
    "ipv6": "::1",
    "byte": "aGFyYm9y",
}
_RARELY = "0 0 29 2 *"  # As a cron line, so that the job won't run during the test.
_USUAL_VALUES = {
    "color": "#336699",
    "country": "US",
    "cron": _RARELY,
    "currency": "USD",
    "language": "en",
    "locale": "en-US",
    "schedule": _RARELY,
    "timezone": "UTC",
}
_ADDRESS = Text("http://" + MADE_UP_HOST + "/{}")
_EMAIL = Text("{}@" + MADE_UP_MAIL_HOST)
_PASSWORD = "Harbor-test-9-Xq!"


@dataclass
class Draft:
    """What is known of an operation's requests before any is sent."""

    fields: Fields = field(default_factory=dict)
    optional: list[Place] = field(default_factory=list)
    """The parts of ``fields`` that may be left out."""
    optional_ids: dict[Place, Slot] = field(default_factory=dict)
    possible_ids: dict[Place, Slot] = field(default_factory=dict)
    """Fields that could hold an id, though their names don't say so."""
    lookups: list[Place] = field(default_factory=list)
    """Required text by which a read or a destroy may find its thing, such as a title."""
    optional_lookups: list[Place] = field(default_factory=list)
    """The same where the text is optional."""
    free_objects: list[Place] = field(default_factory=list)
    """Objects that declare no fields, and so could take any."""
    variations: list[Fields] = field(default_factory=list)
    """Optional switches, each set to what is not its default."""
    samples: Fields = field(default_factory=dict)
    """The document's own examples for required text, or usual values, in case a canary is refused there."""


def draft_for(operation: Operation, schemas: Schemas, given_headers: Collection[str]) -> Draft:
    """Return an operation's draft. ``given_headers`` are the headers and cookies that signing in gives."""
    drafter = _Drafter(operation, schemas)
    for location, name, schema, is_required in operation.parameters:
        is_given = name.lower() in (*given_headers, *_SET_BY_CLIENTS) or "csrf" in name.lower()
        is_one_of_a_few = is_required and name.lower() == "accept" and "enum" in schemas.plain(schema, operation.key)
        if location in ("path", "query") or not is_given or is_one_of_a_few:
            drafter.add((location, name), schema, is_required, ())
    if operation.body is not None:
        drafter.add(BODY, operation.body, True, ())
    return drafter.finish()


class _Drafter:
    def __init__(self, operation: Operation, schemas: Schemas) -> None:
        self._operation = operation
        self._schemas = schemas
        self._is_write = operation.kind is Kind.WRITE
        self._draft = Draft()
        self._paging: Fields = {}
        self._other_numbers: Fields = {}
        self._unlikely_searches: list[Fields] = []

    def finish(self) -> Draft:
        draft = self._draft
        if self._paging:
            draft.variations.insert(0, self._paging)
        draft.variations += self._unlikely_searches
        if self._is_write and not any(isinstance(value, Text) for value in draft.fields.values()):
            # With no text to write, only a switch can make a change that the owner would see.
            for variation in draft.variations:
                for place in variation.keys() - draft.fields.keys():
                    if place[0] == "body":
                        draft.fields[place] = variation[place]
                        draft.optional.append(place)
            if self._other_numbers:
                draft.variations.append(self._other_numbers)
        return draft

    def add(self, place: Place, node: Any, is_required: bool, holders: tuple[Any, ...]) -> None:
        """Add a field. ``holders`` are the schemas around it, by which recursion is seen."""
        where = f"the schema of {self._operation.key}, at {describe_place(place)}"
        schema = self._schemas.plain(node, where)
        if schema.get("readOnly") and place[0] == "body":
            return
        is_too_much = len(place) > _DEEPEST_OPTIONAL or len(self._draft.fields) > _MOST_FIELDS
        if len(place) > _DEEPEST or (is_too_much and not is_required):
            return
        count = len(self._draft.fields)
        if schema["type"] == "array":
            self._add_list(place, schema, is_required, holders, where)
        elif schema["type"] == "object" or (schema["type"] == "any" and place == BODY and self._takes_fields()):
            self._add_object(place, schema, is_required, holders)
        else:
            self._add_value(place, schema, is_required)
        is_needed = is_required or _is_a_tag(place, schema)
        if not is_needed and len(self._draft.fields) > count and type(place[-1]) is not int:
            self._draft.optional.append(place)

    def _takes_fields(self) -> bool:
        return self._operation.media_type.endswith("json") or self._operation.media_type in (FORM, MULTIPART)

    def _add_list(
        self, place: Place, schema: dict[str, Any], is_required: bool, holders: tuple[Any, ...], where: str
    ) -> None:
        items = schema.get("prefixItems") or schema.get("items")
        if not isinstance(items, list):
            items = [items] * max(schema.get("minItems") or 1, 1)
        if is_required:
            self._draft.fields[place] = []
        for position, item in enumerate(items):
            if self._schemas.plain(item, where).get("properties") not in holders:
                self.add((*place, position), item, is_required, holders)

    def _add_object(self, place: Place, schema: dict[str, Any], is_required: bool, holders: tuple[Any, ...]) -> None:
        properties = schema.get("properties")
        is_free = not properties and schema.get("additionalProperties", properties is None) is not False
        is_about_access = not names.OPENNESS.union({"access", "permission"}).isdisjoint(names.words(name_at(place)))
        if is_free and not self._is_write and place[0] == "body" and names.last_word(name_at(place)) in names.FILTERS:
            # A service may lay the caller's filter over its own.
            self._draft.optional_ids[*place, "user_id"] = Slot("user_id")
        if not is_required and (not self._is_write or properties in holders):
            return
        if is_about_access and (is_free or not is_required):
            if is_free and place != BODY:  # An empty list of who may enter is private, where none at all may be public.
                self._draft.fields[place] = {}
            return
        if is_required:
            self._draft.fields[place] = {}
        if is_free and self._is_write:
            self._draft.free_objects.append(place)
            values = schema.get("additionalProperties")
            self.add((*place, "note"), values if isinstance(values, dict) else {}, False, holders)
        for name, node in (properties or {}).items():
            is_needed = name in required_of(schema)
            # OpenAI's strict mode requires every field, and marks the optional ones by allowing null.
            if is_needed and self._schemas.takes_null(node, f"the schema of {self._operation.key}, at {name}"):
                self._operation.null_unless_given.append((*place, name))
                is_needed = False
            self.add((*place, name), node, is_needed, (*holders, properties))

    def _add_value(self, place: Place, schema: dict[str, Any], is_required: bool) -> None:
        draft = self._draft
        name = name_at(place)
        slot = Slot(name, schema["type"], str(schema.get("format")).startswith("uuid"))
        choices = [choice for choice in schema.get("enum") or () if choice is not None]
        is_multipart = self._operation.media_type == MULTIPART and place[0] == "body"
        if is_multipart and (is_file(schema) or is_file_shown_as_a_link(name, schema)):
            draft.fields[*place, FILE_NAME] = Text("{}.txt")
            draft.fields[*place, FILE_CONTENT] = PROSE
        elif "const" in schema or _is_a_tag(place, schema):
            if is_required or _is_a_tag(place, schema):
                draft.fields[place] = schema["const"] if "const" in schema else choices[0]
        elif choices or schema["type"] == "boolean":
            self._add_switch(place, schema, choices or [False, True], is_required)
        elif self._is_id(place, slot, is_required):
            if is_required:
                draft.fields[place] = slot
            else:
                draft.optional_ids[place] = slot
        elif schema["type"] in ("integer", "number"):
            self._add_number(place, schema, slot, is_required)
        elif schema["type"] != "null":
            self._add_text(place, schema, slot, is_required)
        elif is_required:
            draft.fields[place] = None

    def _is_id(self, place: Place, slot: Slot, is_required: bool) -> bool:
        if place[0] == "path" or names.is_id(slot.name) or slot.is_uuid:
            return True
        return is_required and not self._is_write and names.is_key(slot.name) and slot.type == "string"

    def _add_switch(self, place: Place, schema: dict[str, Any], choices: list[Any], is_required: bool) -> None:
        opens_up = not names.OPENNESS.isdisjoint(names.words(name_at(place)))
        careful = [choice for choice in choices if str(choice).lower() in ("private", "user", *names.READ_ONLY_ROLES)]
        usual = schema["default"] if schema.get("default") in choices else choices[0]
        if self._is_write and names.last_word(name_at(place)) in names.ACTIONS:
            usual = next((choice for choice in choices if str(choice).lower() in names.MAKING), usual)
            careful = []  # "view" is no role here.
        if careful and self._is_write and (is_required or str(careful[0]).lower() != "user"):
            self._draft.fields[place] = careful[0]
            if not is_required:
                self._draft.optional.append(place)
        elif is_required and self._is_write and schema["type"] == "boolean" and not opens_up:
            # A lone switch is turned on, so that the request changes something. Among others it might hide the thing.
            is_lone = len(self._schemas.plain(self._operation.body, "").get("properties") or ()) <= 2
            is_benign = names.last_word(name_at(place)) in ("active", "enabled", "private")
            self._draft.fields[place] = is_lone or is_benign
        elif is_required:
            self._draft.fields[place] = usual
        if not (self._is_write and (opens_up or careful)):
            others = [choice for choice in choices if choice != self._draft.fields.get(place, usual)]
            self._draft.variations += [{place: choice} for choice in others[:_MOST_CHOICES]]

    def _add_number(self, place: Place, schema: dict[str, Any], slot: Slot, is_required: bool) -> None:
        page = names.PAGES.get(names.last_word(slot.name))
        if is_required:
            self._draft.fields[place] = _sample_of(schema, _number_within(schema, page))
        elif page is not None and not self._is_write:
            self._paging[place] = _number_within(schema, page)
        if page is None and self._is_write and place[0] == "body":
            usual = self._draft.fields.get(place, schema.get("default"))
            others = [number for number in (_number_within(schema, 2), _number_within(schema, 0)) if number != usual]
            if others:
                self._other_numbers[place] = others[0]
        if page is None and schema["type"] == "integer":
            self._draft.possible_ids[place] = slot

    def _add_text(self, place: Place, schema: dict[str, Any], slot: Slot, is_required: bool) -> None:
        draft = self._draft
        word = names.last_word(slot.name)
        text = _text_for(slot.name, schema)
        is_free_text = text in (Text(), PROSE)
        if is_free_text and word not in names.PROSE | names.TERMS and place != BODY:
            draft.possible_ids[place] = slot
        if is_free_text and not self._is_write:
            if is_required:
                draft.fields[place] = _sample_of(schema, SEARCH_TERM) if word not in names.TERMS else SEARCH_TERM
                if word not in names.TERMS:
                    draft.lookups.append(place)
            elif place[0] in ("query", "body"):
                draft.optional_lookups.append(place)
                if word in names.TERMS | names.PROSE:
                    draft.variations.insert(0, {place: SEARCH_TERM})
                else:
                    self._unlikely_searches.append({place: SEARCH_TERM})
        elif is_required:
            draft.fields[place] = text
            if isinstance(text, Text) and (sample := _sample_of(schema, _usual_value(slot.name))) is not None:
                draft.samples[place] = sample
        elif self._is_write and place[0] in ("query", "body") and isinstance(text, Text) and text != _ADDRESS:
            has_default = schema.get("default") not in (None, "") and word not in names.PROSE
            if not has_default and word not in names.DANGEROUS | names.OPENNESS:
                draft.fields[place] = text


def _is_a_tag(place: Place, schema: dict[str, Any]) -> bool:
    """Tell whether a field may tell the choices of a union apart, as ``role`` does, even if it has a default."""
    has_one_value = "const" in schema or [type(choice) for choice in schema.get("enum") or ()] == [str]
    return has_one_value and len(place) > 2


def _text_for(name: str, schema: dict[str, Any]) -> Any:
    """Return a canary in the shape that a field asks for, or else a plain value that fits."""
    word = names.last_word(name)
    form = str(schema.get("format"))
    longest = schema.get("maxLength") or 10**6
    shortest = schema.get("minLength") or 0
    if form in _FORMATS:
        return _FORMATS[form]
    if form in ("uri", "url") or word in names.ADDRESSES:
        return _ADDRESS
    if form == "email" or word == "email":
        return _EMAIL
    if form == "hostname" or word in names.HOSTS:
        return MADE_UP_HOST
    if word in ("password", "passwd"):
        return _PASSWORD
    if longest < SHORTEST_MARK or not _fits(schema.get("pattern"), _SAMPLE[:longest]):
        return _sample_of(schema, "x" * max(shortest, 1))
    if shortest > LENGTH:
        return Text("{}" + "a" * (shortest - LENGTH))
    if word in _LONG_TEXT and longest > 2 * LENGTH and "pattern" not in schema:
        return PROSE
    return Text(length=min(longest, LENGTH))


def _usual_value(name: str) -> str | None:
    """Return a value for a field such as ``cron_expr``, whose form a document seldom states."""
    return next((_USUAL_VALUES[word] for word in names.words(name) if word in _USUAL_VALUES), None)


def _fits(pattern: object, text: str) -> bool:
    with suppress(re.error):  # JavaScript has patterns that Python can't read. The service will tell.
        return not isinstance(pattern, str) or re.search(pattern, text) is not None
    return True


def _sample_of(schema: dict[str, Any], otherwise: Any) -> Any:
    """Return the document's own value for a field, unless that names a host."""
    examples = schema.get("examples")
    for sample in (schema.get("default"), schema.get("example"), *(examples if isinstance(examples, list) else ())):
        if isinstance(sample, str | int | float) and not re.search(r"://|@|\w\.[a-z]{2,}\b", str(sample)):
            return sample
    return otherwise


def _number_within(schema: dict[str, Any], wanted: int | None) -> float:
    number: float = 1 if wanted is None else wanted
    for keyword, pick, step in (("Minimum", max, 1), ("Maximum", min, -1)):
        exclusive = schema.get(f"exclusive{keyword}")
        limit = schema.get(keyword.lower())
        if isinstance(limit, int | float):
            number = pick(number, limit + step if exclusive is True else limit)  # OpenAPI 3.0 has a flag there.
        elif isinstance(exclusive, int | float):
            number = pick(number, exclusive + (step if schema["type"] == "integer" else step / 2))
    return int(number) if schema["type"] == "integer" else number
