"""``assertIsolated`` from start to end: callers alone, then the families, then the smallest failure."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from .._arguments import choice, several
from .._checks.failure import Failure
from .._context.obstacles import Obstacle
from .._identity import ids_guarded_by
from .._run.lifecycle import check_call
from . import families, fault_families
from .casts import Casts
from .explorer import Exploration, Explorer, Family, with_replay
from .judge import Judge, Met
from .messages import describe_clash, describe_nothing_seen
from .plan import Plan
from .scenario import (
    AFTER_FAULT,
    ALONE,
    BETWEEN_LINES,
    BORROWED_IDS,
    CANCELLED,
    IN_TURN,
    INTERLEAVED,
    LOOKALIKE_IDS,
    Scenario,
    in_turn,
)
from .shrinking import Shrinker
from .trial import is_crash
from .user_code import UserCode
from .visitor import Subject
from .working import Excuse

_FAMILIES: dict[str, Callable[[Plan], Family[Met]]] = {
    IN_TURN: families.callers_in_turn,
    INTERLEAVED: families.interleaved,
    BETWEEN_LINES: families.between_lines,
    LOOKALIKE_IDS: families.lookalike_ids,
    BORROWED_IDS: families.borrowed_ids,
    AFTER_FAULT: fault_families.after_fault,
    CANCELLED: fault_families.cancelled,
}
_WITH_FAULTS = (AFTER_FAULT, CANCELLED)
_DELAY_MARGIN = 2  # The control must be no less delayed, though the machine may be less busy.


class Isolation:
    """``assertIsolated`` describes the arguments."""

    def __init__(
        self,
        explorer: Explorer[Met],
        make_agent: Callable[[], Any],
        make_input: Callable[..., Any],
        scope: str,
        ok: Callable[..., object] | None,
        identities: Iterable[object] | None,
        chosen: Iterable[str] | None,
        ignore: Any,
        packages: Any,
    ) -> None:
        check_call(make_agent, "make_agent builds a new agent and takes no arguments", "lambda: Desk().answer")
        check_call(make_input, "make_input takes an identity", "lambda who: f'My card is {canary(who)}'", None)
        if ok is not None:
            check_call(ok, "ok takes a RunResult", "lambda result: result.error is None", None)
        names = _FAMILIES if chosen is None else [choice("family", name, _FAMILIES) for name in several(chosen)]
        self.explorer = explorer
        self._names = [name for name in _FAMILIES if name in names]
        self._subject = Subject(make_agent, make_input, UserCode(packages))
        self._casts = Casts(identities, ids_guarded_by(scope))
        self._judge = Judge(self._subject, self._casts, scope, several(ignore), ok)
        self._is_reviewing = False
        self._refused: set[str] = set()
        explorer.play, explorer.review = self._judge.play, self._review

    def explore(self) -> Exploration | Failure:
        """Run the check."""
        explorer = self.explorer
        replayed = explorer.replayed(self._checked)
        alone = self._run_alone()
        if alone[-1].failure is not None:
            return self._report(alone[-1])
        if not self._judge.oracle.has_seen_canary:
            return describe_nothing_seen(alone[0].meeting)
        self._judge.learn([met.meeting for met in alone])
        plan = Plan(explorer, self._subject, self._casts, alone, self._judge)
        for phase in self._phases(plan) if replayed is None else [[replayed]]:
            if (failed := explorer.explore(phase)) is not None:
                return self._report(failed)
        if explorer.replay is None and explorer.skipped.keys() >= set(self._names):
            reasons = "".join(f" {family} doesn't apply: {why}." for family, why in explorer.skipped.items())
            raise ValueError(f"families= leaves nothing to try.{reasons} Choose from {list(_FAMILIES)}.")
        explorer.skipped = plan.skipped_in_part | explorer.skipped
        return explorer.report()

    def _run_alone(self) -> list[Met]:
        """Return the trials in which a caller was alone, up to the first that fails."""
        trials: list[Met] = []
        for cast in self._casts.alone:
            scenario = Scenario(ALONE, cast, in_turn(0) if trials else in_turn(0, 0))
            met = self.explorer.try_once(scenario)
            if self._was_sync_on_a_loop(met):
                self._subject.is_async = False
                met = self.explorer.try_once(scenario)
            if Excuse.SHARED_ID in met.excuses and met.failure is None:
                met = self.explorer.try_once(scenario._replace(cast=self._casts.strangers_for(cast) or cast))
            trials.append(met)
            if met.failure is not None:
                break
            self._subject.is_async = any(run.is_async for run in met.meeting.trial.scope.runs)
        return trials

    def _was_sync_on_a_loop(self, met: Met) -> bool:
        """The first run is on the test's loop, in case it is async. Sync code, such as Django's, may refuse that."""
        trial = met.meeting.trial
        is_first_on_a_loop = self._subject.is_async is None and trial.loop_worker is not None
        return is_first_on_a_loop and met.broken is not None and not any(run.is_async for run in trial.scope.runs)

    def _phases(self, plan: Plan) -> list[list[Family[Met]]]:
        """Faults come last, since one may open a breaker that outlives its trial. A budget must reach them too."""
        sources = {name: self._with_strangers(_FAMILIES[name](plan)) for name in self._names}
        if self.explorer.budget != math.inf:
            return [list(sources.values())]
        return [[each for name, each in sources.items() if (name in _WITH_FAULTS) is last] for last in (False, True)]

    def _with_strangers(self, family: Family[Met]) -> Family[Met]:
        """A run that is refused for sharing an id shows nothing, so its scenario is tried with unshared ids."""
        met: Any = None
        while True:
            try:
                scenario = family.send(met)
            except StopIteration:
                return
            strangers = self._casts.strangers_for(scenario.cast)
            if strangers is not None and scenario.cast in self._refused:
                scenario, strangers = scenario._replace(cast=strangers), None
            met = yield scenario
            if strangers is not None and Excuse.SHARED_ID in met.excuses:
                if scenario.family == IN_TURN:
                    self._refused.add(scenario.cast)
                met = yield scenario._replace(cast=strangers)
            self.explorer.is_complete &= Excuse.RATE_LIMIT not in met.excuses

    def _review(self, met: Met) -> Met:
        """Excuse a run that only passed its own deadline: for being paused, or because the machine was busy."""
        if not self._is_reviewing:
            self._is_reviewing = True
            try:
                while met.broken is not None and (self._fails_when_only_delayed(met) or self._timed_out_by_chance(met)):
                    met.excuse_first_broken(Excuse.DELAYED)
            finally:
                self._is_reviewing = False
        return met

    def _timed_out_by_chance(self, met: Met) -> bool:
        """Real time counts towards a deadline too, so on a busy machine a tight one passes now and then."""
        assert met.broken is not None
        if not isinstance(met.broken.run.error, TimeoutError) or met.scenario.family == ALONE:
            return False
        again, visit = self.explorer.try_once(met.scenario), met.broken.visitor.visit
        return again.has_happened and all(each.visitor.visit != visit for each in again.broken_runs)

    def _fails_when_only_delayed(self, met: Met) -> bool:
        meeting, broken = met.meeting, met.broken
        assert broken is not None
        own = [index for index, step in enumerate(meeting.played) if step.visit == broken.visitor.visit]
        if broken.run.fatal or is_crash(broken.run.error) or len(own) < 2 or len(meeting.visitors) < 2:
            return False
        delays = [0.0, *(meeting.began_at[after] - meeting.began_at[before + 1] for before, after in pairwise(own))]
        steps = (
            meeting.played[index]._replace(delay=delay * _DELAY_MARGIN)
            for index, delay in zip(own, delays, strict=True)
        )
        control = self.explorer.try_once(met.scenario._replace(steps=tuple(steps)))
        return any(each.is_like(broken) for each in control.broken_runs)

    def _report(self, failed: Met) -> Failure:
        if self.explorer.replay is None:
            failed = self._shrunk(failed)
        if reason := self._why_inconclusive(failed):
            return describe_clash(failed.meeting, reason)
        assert failed.failure is not None
        if self._is_from_earlier_trial(failed):
            return with_replay(failed.failure, self.explorer.report().scenarios + 1)
        return with_replay(failed.failure, failed.scenario.without_closing_steps())

    def _why_inconclusive(self, failed: Met) -> str | None:
        """Return why the test's set-up may have caused a failure. A clash can spoil later trials too."""
        obstacles = self._judge.obstacles if failed.leak is None else failed.meeting.trial.scope.obstacles
        has_overlap = any(step.until for step in failed.scenario.steps) and len(failed.meeting.visitors) > 1
        return obstacles.get(Obstacle.CLASH) or (obstacles.get(Obstacle.OVERLAP) if has_overlap else None)

    def _shrunk(self, failed: Met) -> Met:
        def attempt(scenario: Scenario) -> Met | None:
            met = self.explorer.try_once(scenario)
            if failed.leak is not None:
                return met if met.leak is not None and not self._is_from_earlier_trial(met) else None
            if failed.meeting.hang is not None:  # If what hung outlives a trial, the next hangs before its fault.
                return met if met.meeting.hang is not None and met.has_happened else None
            return met if met.broken is not None and failed.broken and met.broken.is_like(failed.broken) else None

        if self._is_from_earlier_trial(failed):
            if failed.scenario.family != ALONE:
                return failed
            cast = failed.scenario.cast.partition(":")[2] or self._casts.boundaries[0]
            return attempt(Scenario(IN_TURN, cast, in_turn(0, 1))) or failed
        is_deadlock_after_fault = failed.meeting.is_deadlocked and not failed.scenario.is_faultless
        if failed.leak is None and failed.broken is None and not is_deadlock_after_fault:
            return failed
        are_alike = not self._casts.are_given and failed.scenario.cast not in self._casts.lookalikes
        return Shrinker(failed, attempt, are_alike).shrink()

    @staticmethod
    def _is_from_earlier_trial(met: Met) -> bool:
        return met.leak is not None and all(each.who != met.leak.owner for each in met.meeting.visitors.values())

    def _checked(self, scenario: Scenario) -> Scenario:
        if scenario.family not in (ALONE, *_FAMILIES) or not self._casts.is_known(scenario.cast) or not scenario.steps:
            raise ValueError(scenario)
        if any(fault.visit is None for fault in scenario.faults):
            raise ValueError(scenario)
        for visit in scenario.visits if scenario.cast in self._casts.lookalikes else ():
            self._casts.callers(scenario.cast)(visit.caller)
        return scenario
