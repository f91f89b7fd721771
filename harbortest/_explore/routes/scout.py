"""Learns one working request for each operation, in rounds, since one operation's id is what another needs.

After each write the scout reads again what it wrote to. That is how it learns, without trusting a name, that an
operation ends a thing or signs its caller out. Such an operation is kept out of everybody's set-up.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus

from . import names
from .attempts import Attempts
from .callers import Caller, Exchange, Unavailable
from .cast import Cast
from .drafts import PROSE, SEARCH_TERM, Draft
from .ids import IdPool
from .linker import Linker
from .operations import Kind, Operation
from .plan import Plan
from .provenance import Provenance
from .steps import Fields, OwnHeader, Standing, Step, name_at, without

_ROUNDS = (False, False, True, True)  # Whether ids may be guessed or made up, which is the last resort.
_MOST_ANONYMOUS_READS = 6
_MOST_DESTROYS = 2


class Scout:
    """Fills a plan. ``may_go_on`` is asked before each operation, and tells whether there is time for it."""

    def __init__(
        self,
        caller: Caller,
        cast: Cast,
        plan: Plan,
        drafts: dict[Operation, Draft],
        shared: set[Operation],
        may_go_on: Callable[[Operation], bool],
    ) -> None:
        self._cast = cast
        self._plan = plan
        self._shared = shared
        self._may_go_on = may_go_on
        self._pool = IdPool()
        self._adopted: dict[Step, Exchange] = {}
        """The steps that work, each with the first exchange in which it did."""
        provenance = Provenance(self._adopted, self._get_twin, self._another_user, may_go_on)
        linker = Linker(self._pool, provenance.trace)
        self.attempts = {operation: Attempts(operation, draft, linker) for operation, draft in drafts.items()}
        self._twin: Caller | None = None
        self._reads_of: defaultdict[object, list[Step]] = defaultdict(list)
        """By a step that makes a thing, or by a path, the reads that show it."""
        self._written: set[object] = set()
        """The things and the nouns that have been written to since the reads were last repeated."""
        self._last_write: Step | None = None
        self._become(caller)

    def learn(self) -> None:
        """Try every operation."""
        in_order = sorted(self.attempts.values(), key=_order)
        destroys = [each for each in in_order if each.operation.kind is Kind.DESTROY]
        others = [each for each in in_order if each.operation.kind is not Kind.DESTROY]
        self._try_each([each for each in others if each.operation.kind is Kind.READ and not each.slots], False)
        self._find_sign_in_check()
        for number, may_guess in enumerate(_ROUNDS):
            self._try_each(others, may_guess)
            self._read_again(others, is_first_round=number == 0)
        # The deepest first, since a thing takes its parts with it. What has no id may take everything.
        self._try_each(sorted(destroys, key=lambda each: (-len(each.slots), -len(each.operation.segments))), True)
        for attempts in in_order:
            if not attempts.operation.words.isdisjoint(names.DISCARDED) and self._may_go_on(attempts.operation):
                self._try_after_a_destroy(attempts)
        self._complete_steps()

    def _become(self, caller: Caller) -> None:
        self._caller = caller
        caller.get_recipient = self._get_twin
        caller.on_exchange = self._learn_ids

    def _get_twin(self) -> Caller:
        if self._twin is None:
            self._twin = self._another_user("twin")
        return self._twin

    def _another_user(self, role: str) -> Caller:
        """Sign in another user of the scout's tenant, or of a new one if the test tells only tenants apart."""
        boundary = "user" if "user" in self._cast.ids_read() else "tenant"
        return self._cast.new(role, self._caller, boundary)

    def _learn_ids(self, exchange: Exchange) -> None:
        step = exchange.step
        if step in self._adopted and exchange.reply.has_worked and not step.operation.makes_or_enters_an_account:
            self._pool.learn(step, exchange.ids, self._caller.who)
            if SEARCH_TERM in step.fields.values() or any(mark.owner == self._caller.who for mark in exchange.shown):
                self._plan.showing_text.add(step)

    def _try_each(self, candidates: Iterable[Attempts], may_guess: bool) -> None:
        for attempts in candidates:
            if attempts.operation.key not in self._plan.steps and self._may_go_on(attempts.operation):
                self._try(attempts, may_guess)

    def _try(self, attempts: Attempts, may_guess: bool) -> None:
        operation = attempts.operation
        exchange = attempts.search(lambda fields: self._send(operation, fields), may_guess)
        if exchange is None:
            return
        if operation.kind is not Kind.READ:
            exchange = self._see_what_it_did(attempts, exchange)
        self._adopt(exchange)
        self._caller.allow_for_a_switch(exchange)

    def _send(self, operation: Operation, fields: Fields) -> Exchange | None:
        step = Step(operation, fields, operation in self._shared)
        try:
            exchange = self._caller.send(step)
            if (
                exchange.reply.status == HTTPStatus.UNAUTHORIZED
                and self._last_write is not None
                and self._is_signed_out()
            ):
                self._last_write.signs_out = True
                self._start_afresh()
                exchange = self._caller.send(step)
            has_failed = not exchange.reply.has_worked or exchange.seems_to_miss
            if has_failed and not exchange.reply.is_refused and operation.kind is Kind.DESTROY:
                exchange = self._with_new_things(step) or exchange
        except Unavailable:
            return None
        return exchange

    def _with_new_things(self, step: Step) -> Exchange | None:
        """Send a step again after making its things anew, since an earlier destroy may have taken them."""
        makers = self._plan.with_origins([step])[:-1]
        if not any(maker.kind is Kind.WRITE for maker in makers):
            return None
        self._caller.forget(makers)
        self._caller.ensure(makers)
        for action in self._plan.steps.values():
            is_on_the_same = action.kind is Kind.WRITE and action.links and set(action.links) <= set(step.links)
            if is_on_the_same and action.operation.nouns == step.operation.nouns and action not in makers:
                self._caller.make(action)
        return self._caller.send(step)

    def _try_after_a_destroy(self, attempts: Attempts) -> None:
        """Learn which destroy an operation such as a restore follows. It may work on nothing else."""
        operation = attempts.operation
        step = self._plan.steps.get(operation.key)
        if step is None and attempts.failures:
            step = attempts.plainest_failure().step
        if step is None or not step.links:
            return
        destroys = [
            each
            for each in self._plan.steps.values()
            if each.kind is Kind.DESTROY and each is not step and each.follows is None and each.links == step.links
        ]
        destroys.sort(key=lambda each: not any(f"un{word}" in operation.words for word in each.operation.words))
        for destroy in destroys[:_MOST_DESTROYS]:
            with suppress(Unavailable):
                destroyed = self._with_new_things(destroy)
                if destroyed is not None and destroyed.reply.has_worked and self._caller.send(step).reply.has_worked:
                    step.follows = destroy
                    self._plan.steps[step.key] = step
                    return

    def _start_afresh(self) -> None:
        self._last_write = None
        self._become(self._another_user("scout"))

    def _see_what_it_did(self, attempts: Attempts, exchange: Exchange) -> Exchange:
        """Mark a write that signs out or ends a thing. If only its optional text does that, go without the text."""
        step = exchange.step
        if step.kind is Kind.DESTROY and any(link.standing is Standing.PRIVATE for link in step.links):
            self._last_write = step
            return exchange
        read = self._read_near(step)
        if read is None or self._works(read):
            self._last_write = step
            return exchange
        things = [link.source for link in read.links if link.standing is not Standing.PERSON]
        signs_out = read is self._plan.sign_in_check or self._is_signed_out()
        if signs_out or not things:
            self._start_afresh()
        else:
            self._caller.forget(things)
        doubtful = [place for place in attempts.draft.optional if names.last_word(name_at(place)) not in names.PROSE]
        plainer = without(step.fields, doubtful)
        if plainer != step.fields and (again := self._send(step.operation, plainer)) and again.reply.has_worked:
            return self._see_what_it_did(attempts, again)
        step.signs_out = signs_out
        step.ends_a_thing = not signs_out and bool(things)
        return exchange

    def _read_near(self, step: Step) -> Step | None:
        """Return the read most likely to fail if a write has done more than write."""
        for thing in (*(link.source for link in reversed(step.links)), step.operation.path):
            reads = [read for read in self._reads_of[thing] if read in self._caller.made or read.links]
            if reads and step.kind is Kind.WRITE:
                return min(reads, key=lambda read: len(read.operation.segments))
        return self._plan.sign_in_check

    def _works(self, read: Step) -> bool:
        self._caller.ensure(self._plan.with_origins([read])[:-1])
        self._caller.on_exchange = None  # The ids of what has just been written are to be filed under that write.
        try:
            reply = self._caller.send(read).reply
        except Unavailable:
            return True
        finally:
            self._caller.on_exchange = self._learn_ids
        return reply.has_worked or reply.status == HTTPStatus.TOO_MANY_REQUESTS

    def _is_signed_out(self) -> bool:
        return self._plan.sign_in_check is not None and not self._works(self._plan.sign_in_check)

    def _find_sign_in_check(self) -> None:
        def promise(step: Step) -> tuple[bool, bool]:
            body = self._caller.made[step].reply.body
            return not step.operation.words.isdisjoint(names.OWN_ACCOUNT), body in ([], {})

        reads = [step for step in self._plan.steps.values() if self._is_repeatable(step) and step.operation.method]
        nobody = self._cast.nobody(self._caller)
        for step in sorted(reads, key=promise, reverse=True)[:_MOST_ANONYMOUS_READS]:
            if not nobody.send(step).reply.has_worked:
                self._plan.sign_in_check = step
                return

    def _is_repeatable(self, step: Step) -> bool:
        return step in self._caller.made and not self._caller.made[step].reply.is_cut_short

    def _adopt(self, exchange: Exchange) -> None:
        step = exchange.step
        self._plan.steps[step.key] = step
        if step.kind is Kind.DESTROY:
            return
        self._adopted[step] = exchange
        self._caller.made[step] = exchange
        self._learn_ids(exchange)
        things = [link.source for link in step.links if link.standing is not Standing.COMMON]
        if step.kind is Kind.WRITE:
            self._written.update([*things, *step.operation.nouns, step.key])
        elif self._is_repeatable(step):
            self._reads_of[things[-1] if things else step.operation.path].append(step)

    def _read_again(self, candidates: list[Attempts], is_first_round: bool) -> None:
        """Repeat what may go better now that more has been written: the reads, and the writes that found nothing."""
        self._caller.wait_for_its_work()
        written = self._written
        self._written = set()
        lacks_ids = any(
            not each.choices_of_ids(False) for each in candidates if each.operation.key not in self._plan.steps
        )
        if lacks_ids:
            self._caller.wait_for_late_writes()
        for attempts in candidates:
            operation = attempts.operation
            step = self._plan.steps.get(operation.key)
            tried = step or next((failure.step for failure in attempts.failures[:1]), None)
            if tried is None or not self._may_go_on(operation):
                continue
            is_near_a_write = not written.isdisjoint([*operation.nouns, *(link.source for link in tried.links)])
            if step is None and written:
                self._retry(attempts)
            elif step is not None and step.kind is Kind.READ and self._is_repeatable(step):
                is_wanted_for_ids = lacks_ids and (is_near_a_write or is_first_round)
                if is_wanted_for_ids or (is_near_a_write and not self._caller.made[step].shown):
                    self._repeat_read(attempts, step)

    def _retry(self, attempts: Attempts) -> None:
        """Send a failed request once more. It may have needed something that has been written since."""
        reply = attempts.failures[-1].reply
        is_hopeless = reply.is_refused or reply.status == HTTPStatus.UNPROCESSABLE_ENTITY
        if attempts.has_been_retried or is_hopeless or not attempts.is_worth_trying:
            return
        attempts.has_been_retried = True
        exchange = self._send(attempts.operation, attempts.plainest_failure().step.fields)
        if exchange is not None and exchange.reply.has_worked and not exchange.seems_to_miss:
            attempts.forget_what_was_tried()
            self._try(attempts, may_guess=False)
            if attempts.operation.key not in self._plan.steps:
                self._adopt(exchange)

    def _repeat_read(self, attempts: Attempts, step: Step) -> None:
        exchange = self._caller.make(step)
        if exchange is not None and not exchange.shown:
            better = attempts.search(lambda fields: self._send(step.operation, fields), may_guess=False)
            if better is not None and better.shown:
                self._adopt(better)

    def _unproven_claims(self) -> list[OwnHeader]:
        """Return the headers in which a stranger could name the owner's tenant, and still be signed in as itself.

        If such headers are all that tells callers apart, a gateway sets them, and the service may trust them.
        """
        own = self._caller.credentials
        if not own.claims() or own.proofs() == self._get_twin().credentials.proofs():
            return []
        return [OwnHeader(name) for name in own.claims()]

    def _complete_steps(self) -> None:
        """Give each step the ids and switches that a stranger can add to it."""
        claims = self._unproven_claims()
        for attempts in self.attempts.values():
            step = self._plan.steps.get(attempts.operation.key)
            if step is None:
                continue
            step.claims = claims
            step.optional_ids, step.guessed_ids = attempts.extra_ids(step.fields)
            step.variations = attempts.draft.variations
            terms = [place for place, value in step.fields.items() if value == SEARCH_TERM]
            if step.kind is Kind.READ and step.operation.method == "POST" and terms:
                self._plan.questions.append(dataclasses.replace(step, fields=step.fields | dict.fromkeys(terms, PROSE)))


def _order(attempts: Attempts) -> tuple[object, ...]:
    """What needs fewest ids comes first. A thing is read before it is acted on, and filled before its state changes."""
    operation = attempts.operation
    has_text = Step(operation, attempts.draft.fields, False).writes_text
    # To make a tenant often moves the caller into it, and then all that they made before is out of their reach.
    makes_a_tenant = operation.is_about_a_tenant and has_text and "{" not in operation.path
    return (
        not makes_a_tenant,
        len(attempts.slots),
        operation.kind is not Kind.READ,
        not has_text and bool(attempts.slots),
        operation.method != "POST",
        len(operation.segments),
    )
