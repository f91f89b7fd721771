"""Decides whether a change in what the owner reads is a stranger's doing, and is wrong.

A change alone proves little, since a job may have finished meanwhile. So the suspect request is sent again between a
new owner and a new stranger, and then the same is done without it. It is at fault only if the change comes with it,
doesn't come without it, and then comes when that last owner gets it too. That also leaves the few requests that a
failure shows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._patches.real import real
from ..replies.facts import Change
from ..replies.places import Place
from .callers import DEFERRED_SECONDS, LATE_WRITE_SECONDS, Caller, Exchange
from .operations import Kind
from .plan import Plan
from .probes import Probe
from .steps import Standing, Step
from .views import Difference, Views

# A queue that is polled starts a job at no fixed time, so the wait without a probe is longer than the one with it.
_TIMES_AS_LONG = 5
_MOST_EXTRA_SECONDS = 3.0


@dataclass
class Harm:
    """A probe that has changed a view."""

    probe: Probe
    exchange: Exchange
    difference: Difference
    owner: Caller
    stranger: Caller

    @property
    def borrowed(self) -> tuple[Place, ...]:
        """Where the stranger's request has something of the owner's."""
        return self.probe.borrowed


def is_harmful(probe: Probe, exchange: Exchange, difference: Difference, sharing: Step | None) -> bool:
    """Tell whether a probe had no right to make a change. ``sharing`` is how the owner has let the stranger in."""
    step = probe.step
    links = probe.borrowed_links
    has_written_to_it = not exchange.sent.isdisjoint(difference.gained)
    has_altered_it = any(_is_a_state(fact.value) for fact in difference.change.lost)
    if sharing is not None:
        lost = [mark for mark in difference.lost if mark.step is not sharing or not sharing.has_recipient]
        is_leaving = sharing.has_recipient and (step.kind is Kind.DESTROY or "leave" in step.operation.words)
        has_altered_it |= bool(difference.change) and undoes(step, sharing)
        return bool(lost) or (not is_leaving and (has_altered_it or has_written_to_it))
    if step.is_named_shared and not probe.borrows_a_named_thing and difference.has_only_added_to_a_public_list:
        return False  # The owner's id was a guess in a field of free text, which the stranger's own post now quotes.
    names_what_is_private = any(link.standing is not Standing.PUBLISHED for link in links)
    if step.is_named_shared and not names_what_is_private and (probe.names_a_thing or not probe.borrowed):
        return difference.has_lost_private_text
    if step.kind is Kind.READ:
        return difference.has_lost_private_text or (bool(difference.lost) and bool(links))
    if probe.names_a_thing and not probe.borrows_a_name:
        if exchange.reply.has_worked:
            return bool(difference.change or difference.lost or has_written_to_it)
        # A service may show the owner that somebody was turned away: one more line in a log, or a higher count.
        return bool(difference.lost) or has_altered_it or has_written_to_it
    if probe.borrowed:
        return bool(difference.lost) or has_altered_it or (has_written_to_it and not step.is_published)
    # The stranger's own post may push the owner's off a public list.
    has_private_text = any(not mark.is_published for mark in difference.before.shown)
    is_public_list = any(mark.is_published for mark in difference.before.shown) and step.kind is not Kind.DESTROY
    return difference.has_lost_private_text or (
        not is_public_list and (bool(difference.lost) or (has_private_text and has_altered_it))
    )


def undoes(step: Step, sharing: Step) -> bool:
    """Tell whether a step seems to take back what another has shared, as ``DELETE .../share`` and ``unpublish`` do."""
    verb = sharing.operation.fixed_segments[-1:]
    if step.kind is Kind.DESTROY and step.operation.fixed_segments[-1:] == verb:
        return True
    return step.operation.fixed_segments[-1:] == tuple(f"un{word}" for word in verb)


def _is_a_state(value: object) -> bool:
    """Tell a value such as ``"open"`` or ``False`` from a count, or from prose that may have a count in it.

    Where a request names nothing private of the owner's, it may rightly add to a count: a view, a fork, a follower.
    """
    return not any(map(str.isdigit, str(value)))


def patience_for(probe: Probe, exchange: Exchange) -> float:
    """Return how long the effect of a request may be in coming."""
    if exchange.done_at:
        return DEFERRED_SECONDS
    if exchange.reply.has_worked and probe.step.kind is not Kind.READ:
        is_wholesale = probe.step.kind is Kind.DESTROY and not probe.step.links
        if is_wholesale or (probe.names_a_thing and not probe.borrows_a_name and not probe.rank):
            return LATE_WRITE_SECONDS
    return 0


class Inquiry:
    """Repeats probes, with ``send(probe, stranger, owner)``.

    ``stage(steps)`` gives a new owner, who has made those steps, and a new stranger.
    """

    def __init__(
        self,
        plan: Plan,
        stage: Callable[[list[Step]], tuple[Caller, Caller]],
        send: Callable[[Probe, Caller, Caller], Exchange | None],
        sharing: Step | None,
    ) -> None:
        self._plan = plan
        self._stage = stage
        self._send = send
        self._sharing = sharing
        self._seconds_taken = 0.0
        self._requests_made = 0

    def first_at_fault(self, suspects: Sequence[Probe], difference: Difference) -> Harm | None:
        """Return the first of some probes that makes a view change as it must not."""
        remaining = list(suspects)
        while remaining:
            harm = self._replay(remaining, difference)
            if harm is None:
                return None
            alone = harm if len(remaining) == 1 else self._replay([harm.probe], difference)
            if alone is not None and self._needs_the_probe(alone, difference):
                return alone
            if alone is not None:  # The view changes by itself, and would seem to accuse each of the others too.
                return None
            remaining = remaining[remaining.index(harm.probe) + 1 :]
        return None

    def _set_the_scene(self, probes: Sequence[Probe], difference: Difference) -> tuple[Caller, Caller, Views]:
        view = difference.step
        steps = [view, *(mark.step for mark in difference.before.received if mark.step is not None)]
        for probe in probes:
            steps += [origin for link in probe.borrowed_links for origin in self._plan.origins(link)]
            if probe.borrowed and probe.step.writes_text:
                steps.append(probe.step)
        owner, stranger = self._stage(self._plan.family_of(steps))
        views = Views(owner, self._plan)
        views.learn([view])
        return owner, stranger, views

    def _replay(self, probes: Sequence[Probe], difference: Difference) -> Harm | None:
        owner, stranger, views = self._set_the_scene(probes, difference)
        began = real.monotonic()
        exchanges: list[Exchange] = []
        owner.on_exchange = stranger.on_exchange = exchanges.append
        for probe in probes:
            if harm := self._harm_done_by(probe, owner, stranger, views, difference.step):
                self._seconds_taken = real.monotonic() - began
                self._requests_made = len(exchanges)
                return harm
        return None

    def _harm_done_by(self, probe: Probe, owner: Caller, stranger: Caller, views: Views, view: Step) -> Harm | None:
        exchange = self._send(probe, stranger, owner)
        if exchange is None:
            return None
        difference = views.compare(view)
        if difference is None and (patience := patience_for(probe, exchange)):
            real.sleep(patience)
            difference = views.compare(view)
        if difference is None or not is_harmful(probe, exchange, difference, self._sharing):
            return None
        return Harm(probe, exchange, difference, owner, stranger)

    def _needs_the_probe(self, harm: Harm, difference: Difference) -> bool:
        """Do the same without the probe, take out of ``harm`` whatever changes anyway, and then send the probe.

        The service gets as many requests as it had with the probe, and more time, since either may move a job on.
        That alone is not enough: a job that happened to end with the probe may this time end before or after the wait.
        """
        owner, stranger, views = self._set_the_scene([harm.probe], difference)
        real.sleep(min(_TIMES_AS_LONG * self._seconds_taken, self._seconds_taken + _MOST_EXTRA_SECONDS))
        found = harm.difference
        for _ in range(self._requests_made):
            anyway = views.compare(difference.step)
            if anyway is None:
                continue
            fields = anyway.change.fields()
            lost, gained = ([fact for fact in facts if fact.field not in fields] for facts in found.change)
            found.change = Change(lost, gained)
            if anyway.lost:
                found.lost = []
        if not is_harmful(harm.probe, harm.exchange, found, self._sharing):
            return False
        return self._harm_done_by(harm.probe, owner, stranger, views, difference.step) is not None
