"""Chooses which of the ids that the scout knows to try in a slot."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..replies.places import Place
from . import names
from .ids import IdPool, KnownId, nouns_wanted
from .operations import PATH_PARAMETER, Kind, Operation
from .steps import Link, OwnName, Recipient, Slot, Standing

MOST_KINDS = 5
"""How many kinds of id are guessed for a slot whose name is no help."""

_MOST_MATCHES = 3
_CLOSE_FIT = 0.85


class Linker:
    """Offers ids for slots, the likeliest first."""

    def __init__(self, pool: IdPool, trace: Callable[[KnownId], None]) -> None:
        self.pool = pool
        self._trace = trace
        self.vain_searches: Counter[str] = Counter()
        """By what a slot asks for, how often no kind of id would do. The service may have no such things."""

    def matches(self, operation: Operation, place: Place, slot: Slot) -> list[Any]:
        """Return the ids that a slot's name asks for. What is everybody's comes after what is the caller's own."""
        fits = {known: fit for fit, known in self.pool.matches(operation, place, slot)}
        good = sorted(fits, key=lambda known: fits[known] < _CLOSE_FIT)[: _MOST_MATCHES + 1]
        self._learn_standings(good)
        # The rest of the walk may need what is everybody's. A destroy of something inside it leaves it there.
        is_a_holder = place[0] == "path" and slot.name != PATH_PARAMETER.findall(operation.path)[-1]
        if operation.kind is Kind.DESTROY and not is_a_holder:
            good = [known for known in good if known.standing is not Standing.COMMON]
        good.sort(
            key=lambda known: (fits[known] < _CLOSE_FIT, known.standing in (Standing.COMMON, Standing.CAPABILITY))
        )
        links: list[Any] = [known.link(slot) for known in good[:_MOST_MATCHES]]
        wanted = next(iter(nouns_wanted(operation, place, slot)), "")
        if slot.type != "integer" and not slot.is_uuid:
            if wanted == "user" or (wanted in names.CUSTOMERS and operation.kind is Kind.READ and not links):
                links.append(OwnName("user_id"))
            elif wanted in names.TENANTS:
                links.append(OwnName("tenant_id"))
        return links

    def things_named(self, operation: Operation, place: Place, slot: Slot) -> list[Link]:
        """Return the ids for a field that has a thing's bare name, as ``folder`` or ``servers``."""
        noun = names.noun_of(slot.name)
        found = [known for _, known in self.pool.matches(operation, place, slot) if known.nouns.get(noun, 0) >= 0.9]
        self._learn_standings(found[:1])
        return [known.link(slot) for known in found[:1]]

    def _learn_standings(self, ids: list[KnownId]) -> None:
        """Finding out whose an id is, and what made it, takes requests. So it waits until the id is wanted."""
        for known in ids:
            self._trace(known)

    def guesses(self, operation: Operation, slot: Slot) -> list[Link]:
        """Return an id of each kind that the caller has."""
        return [known.link(slot) for known in self.pool.one_of_each_kind(operation, slot)[:MOST_KINDS]]

    def recipients(self, operation: Operation, slot: Slot) -> list[Recipient]:
        """Return the ways to name another user."""
        wants_an_email = names.last_word(slot.name) == "email"
        name = "user_id"
        if wants_an_email:
            name = "email"
        elif slot.name == "username":
            name = "username"
        people = self.matches(operation, ("body", "user"), dataclasses.replace(slot, name=name))
        people.sort(key=lambda person: isinstance(person, Link) and (person.field[-1] == "email") != wants_an_email)
        return [Recipient(person) for person in people]
