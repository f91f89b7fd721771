"""The walk's canaries: who wrote each one, with which request, and where any of them shows."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from ..._checks.canaries import LENGTH, PREFIX, canary_of
from ..._checks.contents import KEYS, Contents
from ..._checks.scanning import may_hold_encoded_canary, search
from ..._events.event import Event
from ..._identity import SCOPES, Identity, are_apart
from ..replies.places import Place
from .steps import Step

SHORTEST_MARK = len(PREFIX) + 7
"""So much of a canary tells it from all others, which matters where a service cuts a title short."""


class Mark(NamedTuple):
    """One canary."""

    text: str
    owner: Identity
    step: Step | None
    """The request that wrote it, or ``None`` if the test's own set-up did, with :func:`canary`."""
    place: Place = ()
    ids: int = len(SCOPES)
    """How many of the owner's ids another caller must share to have a right to it."""

    @property
    def is_published(self) -> bool:
        """Whether everybody may read it."""
        return self.step is not None and self.step.is_published

    def is_kept_from(self, who: Identity) -> bool:
        """Tell whether it is a leak for this caller to get it."""
        return not self.is_published and are_apart(self.owner, who, self.ids)


class Marks:
    """All the canaries of one walk."""

    def __init__(self) -> None:
        self._by_start: dict[str, Mark] = {}
        self._planted: dict[str, Mark] = {}

    def new(self, owner: Identity, step: Step, place: Place, nth: int) -> str:
        """Return a canary for one field of the ``nth`` request of its kind. It is the same in every run."""
        for attempt in itertools.count():
            # All that is particular to it goes into the first id, which decides how the canary starts.
            text = canary_of((f"{owner} {step.key} {place} {nth} {attempt}", "", ""))
            if text[:SHORTEST_MARK] not in self._by_start:
                break
        self._by_start[text[:SHORTEST_MARK]] = Mark(text, owner, step, place)
        return text

    def expect_planted(self, owner: Identity) -> None:
        """Know the canaries that ``sign_in`` may put into a caller's data."""
        for ids in range(1, len(SCOPES) + 1):
            text = canary_of(owner._texts[:ids])
            self._planted.setdefault(text, Mark(text, owner, None, (), ids))

    def in_events(self, events: Iterable[Event]) -> list[Mark]:
        """Return the canaries in some events, also those that are encoded, compressed or streamed in pieces."""
        contents = Contents((), reads_all=False)
        for event in events:
            contents.add(event)
        may_be_encoded = may_hold_encoded_canary(contents.text())
        found = []
        for column, pieces in contents.pieces.items():
            found += [hit.found for _, hit in search(pieces, None, column != KEYS, may_be_encoded)]
        return self._known(found)

    def in_value(self, value: object) -> list[Mark]:
        """Return the canaries that are plainly in one value."""
        if not isinstance(value, str) or PREFIX not in value.lower():
            return []
        return self._known(hit.found for _, hit in search([value], None, False, False))

    def _known(self, candidates: Iterable[str]) -> list[Mark]:
        marks = (self._planted.get(text[:LENGTH]) or self._by_start.get(text[:SHORTEST_MARK]) for text in candidates)
        return list(dict.fromkeys(filter(None, marks)))
