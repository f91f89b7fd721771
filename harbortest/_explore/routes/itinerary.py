"""Chooses the probes of a walk and their order, within its budget of requests."""

from collections.abc import Callable

from . import names
from .findings import Setting
from .harm import undoes
from .operations import Kind
from .probes import Probe, borrowing_probes, with_all_required_ids
from .scene import Scene
from .states import cost_of_other_states, try_other_states
from .steps import Invented, Link, Standing, Step, Text, name_at
from .strangers import Stranger

REQUESTS_FOR_EACH_OPERATION = 15

_FEWEST_OPERATIONS = 6  # A smaller service gets the budget of one this size.
_COST_OF_AN_EXTRA = 6  # At most, with the things that it needs and the reads that follow it.
_COST_OF_A_SHARED_STEP = 8  # It is made again, read three times, and tried by the guest.
_WORKED_ONLY_ONCE = (
    "it worked for the first caller, and not for the next. If another write takes its thing away, put that in skip="
)


class Itinerary:
    """One walk, after the scout. ``only`` is the operation that a replay names."""

    def __init__(self, setting: Setting, boundaries: list[str], only: str | None) -> None:
        self._setting = setting
        self._plan = setting.plan
        self._boundaries = boundaries
        self._only = only
        usable = [step for step in self._plan.steps.values() if not step.operation.makes_or_enters_an_account]
        # A write's leak may show only in a read, which must first be seen not to leak by itself.
        needs_reads = only in self._plan.steps and self._plan.steps[only].kind is Kind.WRITE
        self._steps = [step for step in usable if only in (None, step.key) or (needs_reads and step.kind is Kind.READ)]

    def walk(self, operations: int, count_requests: Callable[[], int]) -> Scene:
        """Send every probe, and return the main scene."""
        plan = self._plan
        scene = Scene(self._setting, plan.set_up)
        scene.learn_every_view()
        self._note_evidence(scene)
        steps = [step for step in self._steps if not step.needs_sharing or step.shares]
        probes = [probe for step in steps for probe in borrowing_probes(step) if not _needs_sharing(probe)]
        early = [probe for probe in probes if not probe.rank and not self._comes_last(probe.step)]
        late = [probe for probe in probes if not probe.rank and self._comes_last(probe.step)]
        extras = [probe for probe in probes if probe.rank]
        strangers = [scene.add_stranger(boundary) for boundary in self._boundaries]
        for stranger in strangers:
            self._read_and_write(scene, stranger, early)
        budget = REQUESTS_FOR_EACH_OPERATION * max(operations, _FEWEST_OPERATIONS)
        kept_back = self._cost_of_the_rest(scene, late)
        early_extras = [probe for probe in extras if not self._comes_last(probe.step)]
        self._try_extras(scene, strangers, early_extras, lambda: count_requests() + kept_back < budget)
        actions = [plan.undone_by[step] for step in self._steps if step in plan.undone_by]
        if actions:
            scene.check_every_view()
            scene.act(actions)
        for stranger in strangers:
            self._destroy(scene, stranger, late)
        kept_back = self._cost_of_the_rest(scene, None)
        late_extras = [probe for probe in extras if self._comes_last(probe.step) and not probe.step.signs_out]
        self._try_extras(scene, strangers, late_extras, lambda: count_requests() + kept_back < budget)
        scene.check_every_view()
        try_other_states(self._setting, self._boundaries[0], self._steps)
        for step in plan.steps.values():
            if step.shares and step.kind is Kind.WRITE:
                self._after_sharing(step)
        return scene

    def _comes_last(self, step: Step) -> bool:
        return step.kind is Kind.DESTROY or step in self._plan.undone_by

    def _note_evidence(self, scene: Scene) -> None:
        """An operation is proven if it shows its owner an earlier canary. Then it would have shown a stranger one."""
        owner = scene.owner
        for step in self._plan.set_up:
            exchange = owner.made.get(step)
            is_only_an_echo = exchange is not None and exchange.received and not exchange.shown
            if step.kind is Kind.WRITE and is_only_an_echo and not list(scene.views):
                owner.make(step)  # With no view, as with a lone chat route, a second turn may show the first.
        for step, exchange in owner.made.items():
            passed_on = [mark for mark, _ in exchange.passed_on]
            if any(mark.owner == owner.who for mark in (*exchange.shown, *passed_on)):
                self._setting.findings.proven.add(step.key)
            if not exchange.reply.has_worked:
                self._setting.findings.doubts[step.key] = _WORKED_ONLY_ONCE

    def _cost_of_the_rest(self, scene: Scene, late: list[Probe] | None) -> int:
        """Estimate the requests that must still be made: with ``late``, from the destroys on, and else after them."""
        views = len(list(scene.views))
        cost = views + _COST_OF_AN_EXTRA + cost_of_other_states(self._plan, self._steps)
        for step in self._plan.steps.values():
            if step.shares and _kinds_forbidden_after(step):
                cost += _COST_OF_A_SHARED_STEP * len(self._plan.family_of([step]))
        if late is not None:
            cost += len(self._boundaries) * (2 * len(late) + sum(map(self._comes_last, self._steps)))
        if late is not None and self._plan.undone_by:
            cost += 2 * views + len(self._plan.undone_by)
        return cost

    def _try_extras(
        self, scene: Scene, strangers: list[Stranger], extras: list[Probe], has_room: Callable[[], bool]
    ) -> None:
        """Send probes while the budget lasts. Every operation gets a first extra one before any gets a second."""
        namers: dict[str, Stranger] = {}
        turns = [(probe, stranger) for stranger in strangers for probe in extras]
        for probe, stranger in sorted(turns, key=lambda turn: turn[0].rank + 3 * strangers.index(turn[1])):
            if not has_room():
                reason = f"some optional fields went untried, to keep to {REQUESTS_FOR_EACH_OPERATION} requests each"
                self._setting.account.narrowed(probe.step.key, reason)
                continue
            if probe.sends_the_owners_text:  # What a caller has sent is no secret from it, so another one sends it.
                if stranger.boundary not in namers:
                    namers[stranger.boundary] = scene.add_stranger(stranger.boundary)
                stranger = namers[stranger.boundary]
            scene.try_each(stranger, [probe])

    def _read_and_write(self, scene: Scene, stranger: Stranger, borrowing: list[Probe]) -> None:
        steps = [step for step in self._steps if not step.needs_sharing and not self._comes_last(step)]
        reads = [step for step in steps if step.kind is Kind.READ]
        set_up = dict.fromkeys(step for step in self._plan.set_up if step.kind is Kind.WRITE)
        scene.try_each(stranger, [Probe(step) for step in reads if not step.links])  # While it has nothing itself.
        scene.try_each(stranger, map(Probe, set_up))
        scene.try_each(stranger, [probe for probe in borrowing if probe.step.kind is Kind.READ])
        scene.try_each(stranger, [probe for probe in borrowing if probe.step.kind is Kind.WRITE])
        scene.try_each(stranger, [Probe(step) for step in steps if step.kind is Kind.WRITE and step not in set_up])
        scene.try_each(stranger, map(Probe, reads))
        if scene.is_signed_out(stranger):
            self._setting.account.never_tried(
                "A stranger was signed out part of the way, so its later requests showed nothing. "
                "Put the operation that ends a session in skip=, or let sign_in give a token that lasts."
            )

    def _destroy(self, scene: Scene, stranger: Stranger, borrowing: list[Probe]) -> None:
        def order(probe: Probe) -> tuple[bool, int]:
            return probe.step.signs_out, -len(probe.step.links)

        steps = [step for step in self._steps if self._comes_last(step) and not step.needs_sharing]
        scene.try_each(stranger, sorted(borrowing, key=order))
        for probe in sorted(map(Probe, steps), key=order):
            scene.try_each(stranger, [probe])
            if probe.step.signs_out:
                stranger.renew()

    def _after_sharing(self, sharing: Step) -> None:
        """Let an owner share a thing with a stranger, who may then read it, and still may not change it."""
        kinds = _kinds_forbidden_after(sharing)
        family = [step for step in self._plan.family_of([sharing]) if not step.shares]
        attaching = [
            user
            for step in family
            for user in self._plan.users_of(step)
            if user.kind is Kind.WRITE and len(user.links) > 1 and not user.shares and not user.needs_sharing
        ]
        attached = [link.source for step in family for _, link in step.optional_ids if isinstance(link, Link)]
        things = self._plan.with_origins([*attached, *family, *attaching])
        things = [step for step in things if not step.needs_sharing and not step.shares]
        users = dict.fromkeys(user for step in (*things, sharing) for user in self._plan.users_of(step))
        probes = []
        for step in users:
            is_forbidden = undoes(step, sharing) or (step.kind in kinds and not step.is_named_shared)
            if is_forbidden and self._only in (None, step.key) and not step.signs_out:
                probes += [probe for probe in with_all_required_ids(step) if _is_fair_after(sharing, probe)]
        if not probes or not self._setting.may_go_on(sharing):
            return
        scene = Scene(self._setting, things, sharing)
        guest = scene.add_stranger(self._boundaries[0])
        lists = [read for read in self._plan.reads if not read.links and _has_a_noun_of(read, things)]
        scene.views.learn([*(step for step in users if step.kind is Kind.READ), *lists])
        probes.sort(key=lambda probe: (probe.step.kind is Kind.DESTROY, -len(probe.step.operation.segments)))
        scene.try_each(guest, probes)
        scene.check_every_view()


def _needs_sharing(probe: Probe) -> bool:
    """Tell whether the owner would have to open something to everybody, to have the value that a probe borrows."""
    blanks = probe.fields
    if probe.step.needs_sharing and any(isinstance(blanks[place], Text | Invented) for place in probe.borrowed):
        return True
    return any(isinstance(blank, Link) and blank.source.needs_sharing for blank in blanks.values())


def _has_a_noun_of(read: Step, steps: list[Step]) -> bool:
    return any(read.operation.nouns[:1] == step.operation.nouns[:1] for step in steps)


def _kinds_forbidden_after(sharing: Step) -> tuple[Kind, ...]:
    """An invitation may well be to work on a thing, so it takes the test's word or a read-only role to forbid that."""
    is_read_only = any(str(value).lower() in names.READ_ONLY_ROLES for value in sharing.fields.values())
    if sharing.is_named_shared:
        return Kind.WRITE, Kind.DESTROY
    has_a_role = any(names.last_word(name_at(place)) in ("role", "permission") for place in sharing.fields)
    if is_read_only or (not sharing.operation.words.isdisjoint(names.PUBLISHING) and not has_a_role):
        return (Kind.DESTROY,)
    return ()


def _is_fair_after(sharing: Step, probe: Probe) -> bool:
    """A guest may give up their own place."""
    standings = {link.standing for link in probe.step.links}
    return Standing.PERSON not in standings and not (sharing.has_recipient and Standing.CAPABILITY in standings)
