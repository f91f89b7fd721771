"""Sets an owner up, lets strangers try every step, and gathers what they read and what they changed.

The order is reads, writes, reads again, and last of all destroys, so that each probe finds the owner's things still
there. The owner reads a few views after a probe that seems to have worked, and all of them at the end: a service may
answer 404 and delete the thing anyway.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from ..._patches.real import real
from ..replies.places import Place
from .callers import DEFERRED_SECONDS, EXPECTED_SECONDS, LATE_WRITE_SECONDS, Caller, Exchange
from .findings import Leak, Setting
from .harm import Harm, Inquiry, is_harmful, patience_for
from .listings import Listings
from .marks import Mark
from .operations import Kind
from .probes import Probe
from .steps import Standing, Step
from .strangers import Stranger, reads_after
from .views import Difference, Views

_MOST_LOOKS = 3
_MOST_FULL_INQUIRIES = 3
_MOST_VAIN_INQUIRIES = 3


class Scene:
    """One owner with their data, and the strangers who try to get at it.

    With ``sharing``, the owner has let the stranger in by that step. What the stranger reads is then not judged.
    """

    def __init__(self, setting: Setting, set_up: list[Step], sharing: Step | None = None) -> None:
        self._setting = setting
        self._plan = setting.plan
        self._findings = setting.findings
        self._set_up = set_up
        self._sharing = sharing
        self.strangers: list[Stranger] = []
        self._quoted: set[Mark] = set()
        self._actions: list[Step] = []
        self._full_inquiries = 0
        self._vain_inquiries: Counter[Step] = Counter()
        self._patience = 0.0
        self._writes: dict[Mark, Exchange] = {}
        self.owner = self._new_owner(set_up, self._note_write)
        self.views = Views(self.owner, self._plan)
        self._listings = Listings(self.owner)

    def _new_owner(self, steps: list[Step], on_exchange: Callable[[Exchange], None] | None = None) -> Caller:
        cast = self._setting.cast
        owner = cast.new_owner()
        owner.on_exchange = on_exchange
        friends: list[Caller] = []

        def get_friend() -> Caller:
            if not friends:
                friends.append(cast.new("friend", owner, "user"))
            return friends[0]

        owner.get_recipient = get_friend
        for step in steps:
            if self._sharing is not None:  # The thing is to have in it all that it can, such as a file.
                owner.make(step, dict(reversed(step.optional_ids)) if step.operation.method == "POST" else None)
                if step in owner.made and not owner.made[step].reply.has_worked:
                    owner.make(step)
            owner.ensure([step])
        return owner

    def _note_write(self, exchange: Exchange) -> None:
        if exchange.step.kind is Kind.WRITE:
            self._writes.update((mark, exchange) for mark in exchange.sent if mark not in self._writes)

    def learn_every_view(self) -> None:
        """Let the owner read all that they can. A read that shows none of their text gets a later try too."""
        reads = [step for step in self._plan.reads if not step.needs_sharing]
        self.views.learn(reads)
        readings = [self.owner.made[step] for step in reads if step in self.owner.made]
        if bare := [each.step for each in readings if not each.shown and not each.reply.is_cut_short]:
            is_expected = not self._plan.showing_text.isdisjoint(bare)
            self.owner.wait_for_late_writes(EXPECTED_SECONDS if is_expected else LATE_WRITE_SECONDS)
            self.views.learn(bare)

    def add_stranger(self, boundary: str) -> Stranger:
        """Bring in one more stranger."""
        self.strangers.append(Stranger(self.owner, boundary, self._new_stranger, self._quoted))
        return self.strangers[-1]

    def _new_stranger(self, owner: Caller, boundary: str) -> Caller:
        """Sign in a stranger to an owner. If this scene is about sharing, the owner lets them in."""
        stranger = self._setting.cast.stranger_to(owner, boundary)
        if self._sharing is not None:
            owner.get_recipient = lambda: stranger
            owner.make(self._sharing)
        return stranger

    def act(self, actions: list[Step]) -> None:
        """Let the owner do some more, such as pin a note that a stranger is then to unpin."""
        self._actions = actions
        for step in actions:
            self.owner.make(step)
        self.owner.wait_for_its_work()
        for view in self.views:
            self.views.compare(view)

    def try_each(self, stranger: Stranger, probes: Iterable[Probe]) -> None:
        """Send some probes, and judge what can be judged at once."""
        for probe in probes:
            if self._setting.may_go_on(probe.step):
                self._try(stranger, probe)

    def _send(self, probe: Probe, stranger: Caller, owner: Caller) -> Exchange | None:
        """Send a probe, and note if it can't be sent because the owner lacks an id that the operation requires."""
        exchange = probe.send(stranger, owner)
        if exchange is None and not probe.more:
            private = [link for link in probe.borrowed_links if link.standing is Standing.PRIVATE]
            if not all(map(owner.has, private)):
                self._findings.without_id.add(probe.step.key)
        return exchange

    def _try(self, stranger: Stranger, probe: Probe) -> None:
        step = probe.step
        exchange = self._send(probe, stranger.caller, self.owner)
        if exchange is not None and self._needs_a_new_stranger(stranger, exchange):
            stranger.renew()
            exchange = self._send(probe, stranger.caller, self.owner)
        for earlier in stranger.unjudged:
            if earlier is not exchange:  # It was sent for an id that the probe needed.
                self._judge_reading(stranger, [earlier], ())
        stranger.unjudged.clear()
        if exchange is None:
            if probe.borrows_a_named_thing:
                reason = "a request with the owner's id went unsent, since a caller had no such id or both had the same"
                self._setting.account.narrowed(step.key, reason)
            return
        self._setting.account.count_scenario(step.kind.value)
        self._note_coverage(probe, exchange)
        stranger.sent.append((probe, exchange))
        has_leaked = self._judge_reading(stranger, [exchange], probe.borrowed)
        if step.kind is Kind.READ:
            self._judge_ids(stranger, probe, exchange)
            if probe.borrowed and not has_leaked and self._plan.gives_a_capability(step):  # As a signed URL is.
                self._follow_up(stranger, probe, exchange)
            return
        self._patience = max(self._patience, patience_for(probe, exchange))
        has_harmed = False
        if probe.borrowed and _may_have_worked(exchange):
            has_leaked = has_leaked or self._follow_up(stranger, probe, exchange)
            has_harmed = self._look_for_harm(stranger, probe, exchange)
        stranger.caller.allow_for_a_switch(exchange)
        if probe.borrowed and (has_leaked or has_harmed or step.signs_out):
            stranger.renew()

    def _needs_a_new_stranger(self, stranger: Stranger, exchange: Exchange) -> bool:
        if exchange.reply.status == HTTPStatus.TOO_MANY_REQUESTS:  # The limit may be one for each user.
            return exchange.step.key not in self._findings.doubts
        return exchange.reply.status == HTTPStatus.UNAUTHORIZED and self.is_signed_out(stranger)

    def _looks_at(self, stranger: Stranger, probe: Probe) -> int:
        """Return how many reads a probe is worth at once. What these miss shows when all is read at the end."""
        is_unlikely = probe.rank or not probe.names_a_thing or stranger is not self.strangers[0]
        return 1 if is_unlikely else _MOST_LOOKS

    def is_signed_out(self, stranger: Stranger) -> bool:
        """Tell whether a stranger's requests would now be refused whatever they asked for."""
        check = self._plan.sign_in_check
        return check is not None and stranger.caller.send(check).reply.is_refused

    def _note_coverage(self, probe: Probe, exchange: Exchange) -> None:
        key = probe.step.key
        reply = exchange.reply
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            self._findings.doubts[key] = "a stranger's request was turned away with 429. Lift the rate limit"
            if probe.borrowed or key in self._findings.proven:
                self._findings.throttled.add(key)
        elif reply.is_unanswered:
            self._findings.doubts[key] = f"a stranger's request got {reply.body}"
        elif reply.is_refused and not probe.borrowed and not probe.more and self._works_for_the_owner(probe.step):
            self._findings.doubts[key] = "it refused a stranger's request for the stranger's own data"
        elif reply.is_unread:
            self._findings.doubts[key] = "a part of its reply could not be read"
        self._findings.probed.add(key)
        is_wholesale = probe.step.kind is Kind.DESTROY and not probe.step.links
        if (probe.step.kind is not Kind.READ and self.views.near(probe)) or (
            is_wholesale and self.views.has_one_about(probe.step)
        ):
            self._findings.proven.add(key)

    def _works_for_the_owner(self, step: Step) -> bool:
        return step in self.owner.made and self.owner.made[step].reply.has_worked

    def _judge_reading(self, stranger: Stranger, exchanges: list[Exchange], borrowed: tuple[Place, ...]) -> bool:
        if self._sharing is not None:
            return False
        marks, call = stranger.foreign_marks(exchanges[-1], is_borrowing=bool(borrowed) and len(exchanges) == 1)
        if marks:
            writes = [self._writes[mark] for mark in marks[:1] if mark in self._writes]
            leak = Leak(marks, exchanges, call, self.owner, stranger.caller, writes, borrowed)
            self._findings.faults.setdefault(exchanges[0].step.key, (leak, stranger.boundary, None))
        return bool(marks)

    def _judge_ids(self, stranger: Stranger, probe: Probe, exchange: Exchange) -> None:
        is_the_same_user = stranger.boundary == "session"  # Who may well list their other sessions.
        if self._sharing is None and not is_the_same_user and probe.step.key not in self._findings.faults:
            listed = self._listings.listed_in(exchange, stranger.caller, stranger.texts_sent, probe.borrowed)
            if listed is not None:
                self._findings.faults[probe.step.key] = (listed, stranger.boundary, None)

    def _follow_up(self, stranger: Stranger, probe: Probe, exchange: Exchange) -> bool:
        """Read what a write with the owner's id has made or changed, so that a fork's leak is put on the fork."""
        if self._sharing is not None or not exchange.reply.has_worked or probe.step.kind is Kind.DESTROY:
            return False
        stranger.caller.wait_for_its_work()
        reads = reads_after(stranger.caller, probe, exchange, self._plan, self.views)
        for step, values in reads[: self._looks_at(stranger, probe) + 1]:
            read = stranger.caller.send(step, values)
            stranger.unjudged.remove(read)
            leaks_by_itself = step.key in self._findings.faults
            if not leaks_by_itself and self._judge_reading(stranger, [exchange, read], probe.borrowed):
                return True
        return False

    def _look_for_harm(self, stranger: Stranger, probe: Probe, exchange: Exchange) -> bool:
        for view in self.views.near(probe)[: self._looks_at(stranger, probe)]:
            difference = self.views.compare(view)
            if difference is None:
                continue
            if is_harmful(probe, exchange, difference, self._sharing):
                if self._accuse(stranger, [probe], difference):
                    self._repair(probe, difference)
                    return True
                self._inquire(difference)
            elif not probe.step.is_named_shared and self._sharing is None:
                self._inquire(difference)  # It may be an earlier probe's doing.
            if difference.lost or probe.step.is_named_shared or self._sharing is not None:  # A guest may have left.
                self._repair(probe, difference)
                break
        return False

    def _repair(self, probe: Probe, difference: Difference) -> None:
        """Make the owner's damaged things anew, so that later probes have something to find."""
        makers = [origin for link in probe.borrowed_links for origin in self._plan.origins(link)]
        if difference.lost or not probe.step.is_named_shared:
            family = self._plan.family_of([*makers, *(mark.step for mark in difference.lost if mark.step)])
            makers = self._within_the_set_up(family)
            for step in makers:
                self.owner.make(step)
            if self._sharing is not None:
                self.owner.make(self._sharing)
            for action in self._actions:
                if any(link.source in makers for link in action.links):
                    self.owner.make(action)
        self.views.learn(self.views.showing([*makers, probe.step]))

    def _within_the_set_up(self, steps: list[Step]) -> list[Step]:
        """A scene may be about a thing on which some step has not been taken."""
        taken = set(self._set_up)
        return [step for step in steps if step in taken]

    def _accuse(self, stranger: Stranger, suspects: Sequence[Probe], difference: Difference) -> Harm | None:
        fault = self._findings.faults.get(difference.step.key)
        is_a_list = all(link.is_sent_text for link in difference.step.links)
        if fault is not None and not isinstance(fault[0], Harm) and is_a_list and not difference.lost:
            # A list that shows everybody's things changes with whatever a stranger does to their own.
            suspects = [probe for probe in suspects if probe.borrows_a_named_thing]

        def stage(steps: list[Step]) -> tuple[Caller, Caller]:
            owner = self._new_owner(self._set_up if self._sharing else self._within_the_set_up(steps))
            for action in self._actions:
                if any(link.source in steps for link in action.links):
                    owner.make(action)
            return owner, self._new_stranger(owner, stranger.boundary)

        harm = Inquiry(self._plan, stage, self._send, self._sharing).first_at_fault(suspects, difference)
        if harm is not None:
            self._findings.faults.setdefault(harm.probe.step.key, (harm, stranger.boundary, self._sharing))
        return harm

    def check_every_view(self) -> None:
        """Read all of the owner's views, and find the probe behind each change."""
        real.sleep(self._patience)
        self._patience = 0
        differences = [difference for view in self.views if (difference := self.views.compare(view))]
        self._findings.throttled.update(view.key for view in self.views.missed())
        explained: set[Mark] = set()
        for difference in sorted(differences, key=lambda each: not each.step.links):
            if difference.lost and explained.issuperset(difference.lost):
                continue
            if self._inquire(difference):
                explained.update(difference.lost)
            else:
                self._note_unexplained(difference)

    def _inquire(self, difference: Difference) -> bool:
        """Look among all the probes so far for those that make a change, and tell whether there was one."""
        is_grave = difference.has_lost_private_text and self._full_inquiries < _MOST_FULL_INQUIRIES
        self._full_inquiries += is_grave
        for stranger in self.strangers:
            suspects = self._suspects(stranger, difference, is_grave)
            is_found = False
            while harm := self._accuse(stranger, suspects, difference):
                is_found = True
                suspects = [each for each in suspects[suspects.index(harm.probe) :] if each.step is not harm.probe.step]
            if is_found:
                return True
        self._vain_inquiries[difference.step] += 1
        if self._vain_inquiries[difference.step] == _MOST_VAIN_INQUIRIES:
            self.views.give_up(difference.step)
            self._setting.account.narrowed(
                difference.step.key, "it kept changing by itself, so it was no longer compared"
            )
        return False

    def _suspects(self, stranger: Stranger, difference: Difference, is_grave: bool) -> list[Probe]:
        view = difference.step
        ranked = []
        for probe, exchange in stranger.sent:
            if is_harmful(probe, exchange, difference, self._sharing):
                is_wholesale = probe.step.kind is not Kind.READ and not probe.step.links and exchange.reply.has_worked
                is_near = view in self.views.near(probe) or (
                    is_wholesale and not set(view.operation.nouns).isdisjoint(probe.step.operation.nouns)
                )
                if is_near or is_grave or (is_wholesale and not probe.step.writes_text):
                    ranked.append((probe.step.kind is Kind.READ, not is_near, not exchange.reply.has_worked, probe))
        return list(dict.fromkeys(each[-1] for each in sorted(ranked, key=lambda each: each[:-1])))

    def _note_unexplained(self, difference: Difference) -> None:
        private = [mark for mark in difference.lost if not mark.is_published and not (mark.step and mark.step.shares)]
        gone = [mark for mark in private if not self.views.shows(mark)]
        if gone and not self._findings.faults and self._is_lasting(difference):
            self._findings.unexplained.append(difference)
        elif difference.change or difference.lost:
            self._setting.account.note(
                f"{difference.step.key} changed for its owner, and no stranger's request does that."
            )

    def _is_lasting(self, difference: Difference) -> bool:
        """Tell whether a view keeps its text when nobody else is about. A queue that is drained by reading doesn't."""
        owner = self._new_owner(self._plan.family_of([difference.step, *(m.step for m in difference.lost if m.step)]))
        views = Views(owner, self._plan)
        views.learn([difference.step])
        real.sleep(DEFERRED_SECONDS)
        readings = [views.compare(difference.step) for _ in range(_MOST_LOOKS)]
        return not any(reading and reading.lost for reading in readings)


def _may_have_worked(exchange: Exchange) -> bool:
    """A tool that raises has most likely refused. A route that crashes may have written first."""
    reply = exchange.reply
    has_crashed = reply.status is None or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return reply.has_worked or (has_crashed and bool(exchange.step.operation.method))
