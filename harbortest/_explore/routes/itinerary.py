"""Chooses the probes of a walk and their order, within its budget of requests."""

from collections.abc import Callable

from . import names
from .operations import Kind
from .probes import Probe, borrowing_probes
from .steps import Standing, Step, name_at
from .walk import Scene, Setting, Stranger

REQUESTS_FOR_EACH_OPERATION = 15

_FEWEST_OPERATIONS = 6  # A smaller service gets the budget of one this size.
_COST_OF_AN_EXTRA_WRITE = 3  # It may be followed by reads.


class Itinerary:
    """One walk, after the scout. ``only`` is the operation that a replay names."""

    def __init__(self, setting: Setting, boundaries: list[str], only: str | None) -> None:
        self._setting = setting
        self._plan = setting.plan
        self._boundaries = boundaries
        self._only = only
        usable = [step for step in self._plan.steps.values() if not step.operation.makes_or_enters_an_account]
        self._steps = [step for step in usable if only in (None, step.key)]

    def walk(self, operations: int, count_requests: Callable[[], int]) -> Scene:
        """Send every probe, and return the main scene."""
        plan = self._plan
        scene = Scene(self._setting, plan.set_up)
        scene.views.learn(step for step in plan.reads if not step.needs_sharing)
        self._note_evidence(scene)
        scene.strangers = [Stranger(scene, boundary) for boundary in self._boundaries]
        spare = REQUESTS_FOR_EACH_OPERATION * max(operations, _FEWEST_OPERATIONS) - count_requests()
        borrowing = self._within_budget(scene, spare)
        for stranger, probes in zip(scene.strangers, borrowing, strict=True):
            self._read_and_write(scene, stranger, [probe for probe in probes if not self._comes_last(probe.step)])
        actions = [plan.undone_by[step] for step in self._steps if step in plan.undone_by]
        if actions:
            scene.check_every_view()
            scene.act(actions)
        for stranger, probes in zip(scene.strangers, borrowing, strict=True):
            self._destroy(scene, stranger, [probe for probe in probes if self._comes_last(probe.step)])
        scene.check_every_view()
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
                self._setting.findings.doubts[step.key] = "it worked for the first caller, and not for the next"

    def _within_budget(self, scene: Scene, spare: int) -> list[list[Probe]]:
        """Return each stranger's borrowing probes. Every operation gets a first extra one before any gets a second."""
        steps = [step for step in self._steps if not step.needs_sharing or step.shares]
        probes = [probe for step in steps for probe in borrowing_probes(step) if not _needs_sharing(probe)]
        views = len(list(scene.views))
        own = len(steps) + sum(step.kind is Kind.READ and not step.links for step in steps)
        sharing = sum(step.shares for step in self._plan.steps.values())
        spare -= len(self._boundaries) * (own + 3 * sum(not probe.rank for probe in probes) // 2)
        spare -= views * (3 if self._plan.undone_by else 1) + min(sharing * 30, spare // 3)
        extras = [(probe, at) for at in range(len(self._boundaries)) for probe in probes if probe.rank]
        chosen = set()
        for probe, at in sorted(extras, key=lambda pair: pair[0].rank + 3 * pair[1]):
            spare -= 1 if probe.step.kind is Kind.READ else _COST_OF_AN_EXTRA_WRITE
            if spare >= 0:
                chosen.add((probe, at))
            else:
                reason = (
                    f"some optional fields went untried, to stay within {REQUESTS_FOR_EACH_OPERATION} requests each"
                )
                self._setting.account.narrowed(probe.step.key, reason)
        return [
            [probe for probe in probes if not probe.rank or (probe, at) in chosen]
            for at in range(len(self._boundaries))
        ]

    def _read_and_write(self, scene: Scene, stranger: Stranger, borrowing: list[Probe]) -> None:
        steps = [step for step in self._steps if not step.needs_sharing and not self._comes_last(step)]
        reads = [step for step in steps if step.kind is Kind.READ]
        set_up = [step for step in self._plan.set_up if step.kind is Kind.WRITE]
        scene.try_each(stranger, [Probe(step) for step in reads if not step.links])  # While it has nothing itself.
        scene.try_each(stranger, map(Probe, set_up))
        scene.try_each(stranger, [probe for probe in borrowing if probe.step.kind is Kind.READ])
        writes = [probe for probe in borrowing if probe.step.kind is Kind.WRITE]
        scene.try_each(stranger, [probe for probe in writes if not probe.borrows_a_name])
        scene.try_each(stranger, [Probe(step) for step in steps if step.kind is Kind.WRITE and step not in set_up])
        scene.try_each(stranger, map(Probe, reads))
        # These come last, since a name that the stranger has sent is no longer a secret from it.
        scene.try_each(stranger, [probe for probe in writes if probe.borrows_a_name])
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
        attached = [link.source for step in family for _, link in step.optional_ids if hasattr(link, "source")]
        things = self._plan.with_origins([*attached, *family, *attaching])
        things = [step for step in things if not step.needs_sharing and not step.shares]
        users = dict.fromkeys(user for step in (*things, sharing) for user in self._plan.users_of(step))
        probes = []
        for step in users:
            if step.kind in kinds and step in self._steps and not step.is_named_shared and not step.signs_out:
                required = [probe for probe in borrowing_probes(step) if not probe.more and not probe.borrows_a_name]
                probes += [probe for probe in required[-1:] if _is_fair_after(sharing, probe)]
        if not probes or not self._setting.may_go_on(sharing):
            return
        scene = Scene(self._setting, things, sharing)
        scene.strangers = [Stranger(scene, self._boundaries[0])]
        lists = [read for read in self._plan.reads if not read.links and _has_a_noun_of(read, things)]
        scene.views.learn([*(step for step in users if step.kind is Kind.READ), *lists])
        probes.sort(key=lambda probe: (probe.step.kind is Kind.DESTROY, -len(probe.step.links)))
        scene.try_each(scene.strangers[0], probes)
        scene.check_every_view()


def _needs_sharing(probe: Probe) -> bool:
    return any(getattr(blank, "source", None) and blank.source.needs_sharing for blank in probe.fields.values())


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
