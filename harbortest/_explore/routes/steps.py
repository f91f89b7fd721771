"""A request that any caller can send: a flat mapping from places to values, some of which are blanks to fill in.

``{("path", "id"): Link(...), ("body", "title"): Text()}`` is the same request for everybody: one caller sends it with
the id of their own note and a canary of their own, and another caller with theirs.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from ..._checks.canaries import LENGTH
from ..replies.places import Place
from . import names
from .operations import Kind, Operation

Fields: TypeAlias = dict[Place, Any]

BODY = ("body",)
FILE_NAME = "<file name>"
FILE_CONTENT = "<file content>"
"""An upload is a dict with these two keys."""
SENT_TEXT = "<text>"
"""Ends the field of text that a caller has sent, by which a thing may be looked up."""


@dataclass(frozen=True)
class Text:
    """A canary. No two fields get the same one, so a canary that turns up tells which request wrote it."""

    shape: str = "{}"
    length: int = LENGTH


@dataclass(frozen=True)
class Slot:
    """An id that the scout has yet to find. It becomes a :class:`Link`, an :class:`OwnName` or an :class:`Invented`."""

    name: str
    type: str = "string"
    is_uuid: bool = False


class Standing(enum.Enum):
    """Whose thing an id names."""

    PRIVATE = "private"
    PUBLISHED = "published"
    """The caller's, and made by an operation in ``shared=``."""
    COMMON = "common"
    """Everybody's, as a built-in agent is."""
    PERSON = "person"
    """The caller themselves."""
    CAPABILITY = "capability"
    """Whoever holds it may use it, as with a share link."""


@dataclass(frozen=True)
class Link:
    """The id that an earlier request of the same caller gave."""

    source: "Step"
    field: Place
    """Where in that exchange, without list positions."""
    standing: Standing
    beside: str | None = None
    """If it is in a list, the operation that makes the item."""
    type: str = "any"
    is_marked: bool = False
    """Whether that item has the operation's canary, which tells it from the others."""

    @property
    def is_sent_text(self) -> bool:
        """Whether it is no id, but a title or the like that the request has sent."""
        return self.field[-1:] == (SENT_TEXT,)


@dataclass(frozen=True)
class OwnName:
    """One of the ids of the caller's identity."""

    attribute: str


@dataclass(frozen=True)
class OwnHeader:
    """A header from ``sign_in`` that only names the caller's tenant or the like, while another proves who they are."""

    name: str


@dataclass(frozen=True)
class Recipient:
    """The id of another user, with whom the caller shares something."""

    id: Link | OwnName


@dataclass(frozen=True)
class Invented:
    """An id that the caller makes up."""

    type: str
    is_uuid: bool


@dataclass(eq=False)
class Step:
    """One operation's request, with what the scout has learned of it."""

    operation: Operation
    fields: Fields
    is_named_shared: bool
    """Whether the operation is in ``shared=``."""
    ends_a_thing: bool = False
    """Whether what it acts on could no longer be read afterwards, whatever the operation is called."""
    signs_out: bool = False
    follows: "Step | None" = None
    """The destroy whose remains it acts on, as a restore does."""
    optional_ids: list[tuple[Place, Link | OwnName]] = field(default_factory=list)
    """Ids that it may also carry, where the field's name says which kind."""
    guessed_ids: list[tuple[Place, Link]] = field(default_factory=list)
    """The same where the name doesn't say, the likeliest first."""
    variations: list[Fields] = field(default_factory=list)
    claims: list[OwnHeader] = field(default_factory=list)

    @property
    def key(self) -> str:
        """Its operation's name."""
        return self.operation.key

    @property
    def kind(self) -> Kind:
        """What it does, as far as the scout could tell."""
        if self.ends_a_thing or self.signs_out:
            return Kind.DESTROY
        if self.operation.kind is Kind.READ and self.writes_text:  # A question that the service may keep.
            return Kind.WRITE
        return self.operation.kind

    @cached_property
    def links(self) -> list[Link]:
        """The ids that it takes from earlier requests."""
        return [value for value in self.fields.values() if isinstance(value, Link)]

    @cached_property
    def writes_text(self) -> bool:
        """Whether it sends a canary, or an id that the caller makes up."""
        return any(isinstance(value, Text | Invented) for value in self.fields.values())

    @cached_property
    def has_recipient(self) -> bool:
        """Whether it gives something to one other user."""
        return any(isinstance(value, Recipient) for value in self.fields.values())

    @cached_property
    def shares(self) -> bool:
        """Whether it opens up something that was private, as a share link or an invitation does."""
        if self.operation.kind is not Kind.WRITE:
            return False
        if self.is_named_shared:
            return self.has_recipient or any(link.standing is Standing.PRIVATE for link in self.links)
        return self.has_recipient or is_named_as_sharing(self.operation)

    @cached_property
    def is_published(self) -> bool:
        """Whether what it writes is for everybody: it is in ``shared=``, or writes under the id of what is."""
        if self.is_named_shared and self.operation.kind is not Kind.READ:
            return True
        is_tool = not self.operation.method
        under = [
            link for place, link in self.fields.items() if isinstance(link, Link) and (is_tool or place[0] == "path")
        ]
        standings = {link.standing for link in under}
        return Standing.PUBLISHED in standings and Standing.PRIVATE not in standings

    @cached_property
    def needs_sharing(self) -> bool:
        """Whether a caller can't send it without opening something up to everybody."""
        return (self.shares and not self.has_recipient) or any(link.source.needs_sharing for link in self.links)


def is_named_as_sharing(operation: Operation) -> bool:
    """Tell whether an operation's name says that it shares, publishes or invites."""
    return not operation.words.isdisjoint(names.PUBLISHING | names.ADMITTING)


def name_at(place: Place) -> str:
    """Return the name of the field at a place. An item of a list has the list's."""
    return next(step for step in reversed(place) if isinstance(step, str))


def is_within(place: Place, outer: Place) -> bool:
    """Tell whether a place is ``outer``, or inside it."""
    return place[: len(outer)] == outer


def without(fields: Fields, places: Iterable[Place]) -> Fields:
    """Return fields with some places, and all inside them, left out."""
    dropped = list(places)
    return {place: value for place, value in fields.items() if not any(is_within(place, each) for each in dropped)}


def nested(fields: Fields) -> dict[str, Any]:
    """Return a request as dicts and lists, under ``path``, ``query``, ``header``, ``cookie`` and ``body``."""
    top: dict[Any, Any] = {}
    for place, value in fields.items():
        holder = top
        for step in place[:-1]:
            if not isinstance(holder.get(step), dict):
                holder[step] = {}
            holder = holder[step]
        if value == {}:
            holder.setdefault(place[-1], {})
        else:
            holder[place[-1]] = value
    request: dict[str, Any] = _with_lists(top)
    return request


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(type(step) is int for step in value):
        return [_with_lists(item) for item in value.values()]
    return {step: _with_lists(item) for step, item in value.items()}
