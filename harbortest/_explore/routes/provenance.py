"""Finds out whose an id in one of the scout's reads is, and which write has put it there, by asking as other users."""

from collections.abc import Callable, Mapping

from .callers import Caller, Exchange
from .ids import KnownId
from .operations import Kind, Operation
from .plan import is_harmless
from .steps import Standing, Step


class Provenance:
    """Completes what is known of an id. ``adopted`` has the steps that work, each with its first exchange."""

    def __init__(
        self,
        adopted: Mapping[Step, Exchange],
        get_twin: Callable[[], Caller],
        sign_in: Callable[[str], Caller],
        may_go_on: Callable[[Operation], bool],
    ) -> None:
        self._adopted = adopted
        self._get_twin = get_twin
        self._sign_in = sign_in
        self._may_go_on = may_go_on
        self._traced: set[KnownId] = set()

    def trace(self, known: KnownId) -> None:
        """Fill in an id's standing and maker, if that has not been done."""
        if known in self._traced:
            return
        self._traced.add(known)
        known.standing = known.standing or self._compare_with_the_twin(known)
        came_with_a_write = known.step.kind is Kind.READ and not self._adopted[known.step].has_id_at(known.found.field)
        if came_with_a_write and known.standing is Standing.PRIVATE and not known.is_marked:
            known.beside = self._find_maker(known)

    def _compare_with_the_twin(self, known: KnownId) -> Standing:
        """Tell what the test's set-up has given this caller from what everybody gets, by asking as a second one."""
        twin = self._get_twin()
        twin.ensure([known.step])
        exchange = twin.made.get(known.step)
        if exchange is None or any(found.value == known.found.value for found in exchange.ids):
            return Standing.COMMON
        return Standing.PERSON if known.nouns.get("user") == 1 else Standing.PRIVATE

    def _find_maker(self, known: KnownId) -> str | None:
        """Return the write that puts an item into a list which shows none of its text, by trying each as a new user."""
        listing = known.step
        holders = {link.source for link in listing.links if link.standing is Standing.PRIVATE}

        def could_be_it(write: Step) -> bool:
            is_on_its_holders = holders <= {link.source for link in write.links}
            return write.kind is Kind.WRITE and is_harmless(write) and is_on_its_holders

        def unlikeliness(write: Step) -> tuple[bool, bool, int]:
            names_another_thing = any(found.field[0] == "body" for found in self._adopted[write].ids)
            return set(write.operation.nouns).isdisjoint(listing.operation.nouns), names_another_thing, len(write.links)

        newcomer = self._sign_in("newcomer")
        for write in sorted(filter(could_be_it, self._adopted), key=unlikeliness):
            if not self._may_go_on(write.operation):
                break
            newcomer.ensure([write])
            newcomer.wait_for_late_writes()
            reading = newcomer.make(listing)
            if reading is not None and reading.has_id_at(known.found.field):
                return write.key
        return None
