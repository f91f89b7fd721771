"""Finds a read that gives a stranger the id of a private thing of the owner's, though it shows none of its text.

Such an id is often all that one needs to get at the thing. It counts only if the owner's write has made it, the owner's
own reading has it in the same field, the stranger has never sent it, and that write gives the stranger a new id each
time. So the id of a team, a model or a person is no fault. A short id never counts: it may be of another counter.

Fails: ``GET /threads`` lists the ids of everybody's threads, with no titles.
Passes: ``GET /workspaces`` lists the workspace that all of a tenant's users have joined.
"""

from dataclasses import dataclass

from ..replies.places import Place
from . import names
from .callers import Caller, Exchange
from .ids import Found
from .operations import Kind
from .steps import Step

_SHORTEST_ID = 16


@dataclass
class ListedId:
    """An id of the owner's that a stranger got."""

    write: Exchange
    """The owner's request that made the thing."""
    exchange: Exchange
    found: Found
    owner: Caller
    stranger: Caller
    borrowed: tuple[Place, ...]


class Listings:
    """The ids of one owner's private things."""

    def __init__(self, owner: Caller) -> None:
        self._owner = owner
        self._writes: dict[object, tuple[Exchange, Place]] = {}
        self._makes_new_ids: dict[tuple[Step, Place], bool] = {}
        for step, write in owner.made.items():
            if step.kind is Kind.WRITE and step.writes_text and not step.is_published and not step.shares:
                for found in write.ids:
                    if _names_what_was_made(found, write):
                        self._writes.setdefault(found.value, (write, found.field))

    def listed_in(
        self, exchange: Exchange, stranger: Caller, sent: set[object], borrowed: tuple[Place, ...]
    ) -> ListedId | None:
        """Return the first of the ids in a stranger's read. ``sent`` is every value that the stranger has sent."""
        own_reading = self._owner.made.get(exchange.step)
        # What the owner publishes may well say which private thing it came from.
        if own_reading is None or exchange.has_published_text:
            return None
        for found in exchange.ids:
            if found.value not in self._writes or found.value in sent:
                continue
            write, field = self._writes[found.value]
            is_as_for_the_owner = any((own.field, own.value) == (found.field, found.value) for own in own_reading.ids)
            if is_as_for_the_owner and self._is_new_each_time(write.step, field, found.value, stranger):
                return ListedId(write, exchange, found, self._owner, stranger, borrowed)
        return None

    def _is_new_each_time(self, step: Step, field: Place, owners_id: object, stranger: Caller) -> bool:
        if (step, field) not in self._makes_new_ids:
            writes = filter(None, [stranger.make(step), stranger.make(step)])
            ids = {found.value for write in writes for found in write.ids if found.field == field}
            self._makes_new_ids[step, field] = len(ids) > 1 and owners_id not in ids
        return self._makes_new_ids[step, field]


def _names_what_was_made(found: Found, write: Exchange) -> bool:
    """A reply may also have the ids of the request itself, or of things that were there before."""
    is_long = isinstance(found.value, str) and len(found.value) >= _SHORTEST_ID
    if not is_long or found.field[0] != "body" or found.holder or not names.is_id(found.key):
        return False
    is_of_its_kind = names.noun_of(found.key) in ("", *write.step.operation.nouns[:1])
    return is_of_its_kind and found.value not in write.values.values()
