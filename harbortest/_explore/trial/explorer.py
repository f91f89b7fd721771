"""The loop that every check shares: play a scenario, judge it, account for it, and report the failures."""

import contextvars
import gc
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeAlias

from ..._checks.failure import Failure, plural
from ..._errors import RunTimeoutError
from ..._waiting import time_functions
from ..account.account import Account
from ..account.excuses import Excuse
from ..account.exploration import Exploration
from ..account.known import KnownFailures, offer_to_list
from ..scenario.replay import is_replay_until, write_replay, write_replay_until
from ..scenario.scenario import Scenario
from .awaiting import direct_from_a_thread
from .calendar import Calendar
from .crashes import raise_if_it_ends_the_test
from .findings import Finding, Outcome, Played, Rule, Shrinking
from .garbage import collecting_seldom
from .logged import logged_in
from .reach import Reach
from .settings import Options, Test, TrialSettings
from .thread_piles import ThreadPiles
from .trial import Trial

Scenarios: TypeAlias = Generator[Scenario, Outcome[Played], None]
"""Yields a family's scenarios, and is sent the outcome of each."""

_MOST_IN_FULL = 5  # Failures. Each is shrunk, which takes runs, and fills a screen. The rest are listed by key.


class Explorer(ABC, Generic[Played]):
    """One check. A subclass says how to play a scenario, which scenarios to play, and which rules judge them."""

    rules: Sequence[Rule[Played]] = ()
    fewest_scenarios = 1
    """How many are played even if ``max_seconds`` has passed, since a pass must rest on something."""

    def __init__(self, name: str, test: Test, options: Options) -> None:
        self.account = Account(name, options.max_scenarios, options.max_seconds)
        self.settings = TrialSettings(test, options, self.account)
        self.reach = Reach(self.account)
        self.known = KnownFailures(options.known)
        self.replay = None if options.replay is None else options.replay.strip()
        self._failures: list[Failure] = []
        self._new_keys: list[str] = []
        self._is_over = False
        self._has_replayed = False
        self._is_taking_second_look = False
        self._has_injected = False

    # What a subclass provides.

    @abstractmethod
    def play(self, scenario: Scenario, trial: Trial) -> Played:
        """Play one scenario."""

    @abstractmethod
    def search(self) -> None:
        """Learn what is usual with :meth:`try_once`, then give the scenarios to :meth:`explore`."""

    @abstractmethod
    def read_replay(self, text: str) -> Scenario:
        """Return the scenario that a string names. Raise ``ValueError`` or ``LookupError`` if it has none."""

    def try_scenario(self, scenario: Scenario, may_be_cut: bool) -> Outcome[Played]:
        """Return the outcome that stands for one scenario of the search. A subclass may play it in another way."""
        return self.try_once(scenario, may_be_cut=may_be_cut)

    def report(self, outcome: Outcome[Played], finding: Finding) -> Failure:
        """Return the whole message for a finding. A subclass may look for a smaller scenario first."""
        if finding.error is not None:
            raise finding.error
        failure = finding.failure
        parts = [failure.text, logged_in(outcome.played, failure)]
        if finding.needs_earlier_trials:
            replay = write_replay_until(outcome.played.trial.scenario)
            parts.append(f'To run it again, after the scenarios that it depends on, pass replay="{replay}"')
        else:
            replay = write_replay(outcome.scenario.without_closing_steps())
            parts.append(f'To run only this scenario, pass replay="{replay}"')
        return failure._replace(text="\n\n".join(filter(None, parts)))

    # Running the check.

    def run(self) -> Exploration | Failure:
        """Run the check, directed from this thread."""
        self._calendar = Calendar(self.settings.test.runtime.open_clock())
        time_functions.patch_modules()
        self._thread_piles = ThreadPiles()
        with self.account.progress, self.settings.quiet_logs, collecting_seldom():
            self.search()
            if self._has_injected:
                gc.collect(1)  # A task that died of a fault logs that when it is collected: better now than later.
        self._thread_piles.report(self.account)
        failure = self._verdict()
        if failure is not None:
            return failure
        self.account.write_pass()
        return self.account.exploration()

    async def run_on_this_loop(self) -> Exploration | Failure:
        """Run the check with the agent on the running loop, where the test's fixtures live."""
        self.settings.loop = self.settings.test.runtime.worker_for_this_loop()
        return await direct_from_a_thread(self.settings, self.run)

    @property
    def has_tried_all(self) -> bool:
        """Whether the search has gone through every scenario, so that what it never saw isn't there."""
        return self.replay is None and not self.account.has_run_out and not self._is_over

    def _verdict(self) -> Failure | None:
        if self._failures:
            return self._as_one(self._failures)
        if self.replay is not None and not self._has_replayed:
            return self._stale_replay("the search no longer has that scenario")
        self.reach.close(self.has_tried_all)
        return self.known.close(self.account, has_tried_all=self.has_tried_all) or self.account.failure()

    def _as_one(self, failures: list[Failure]) -> Failure:
        """Join the messages. The page shows the events of the first."""
        parts = [failure.text for failure in failures]
        if len(parts) > 1:
            parts = [f"Failure {number}: {text}" for number, text in enumerate(parts, 1)]
        if self.known.is_given and self._new_keys:
            parts.insert(0, f"found {plural(len(self._new_keys), 'distinct failure')} that known= doesn't list")
            parts.append(offer_to_list(self._new_keys))
        return failures[0]._replace(text="\n\n".join(parts))

    def fail(self, failure: Failure) -> None:
        """End the search with a failure that ``known=`` can't let pass, since nothing can be tried after it."""
        self._failures.append(failure)
        self._is_over = True

    def learn(self, usual: list[Outcome[Played]]) -> bool:
        """Have the rules learn from the first trials, and tell whether the search can go on."""
        self.settings.requesting_functions.stop_learning()
        self.settings.library_handlers.is_learning = False
        for outcome in usual:
            if outcome.unexcused:
                self.fail(self.report(outcome, outcome.unexcused[0]))
                return False
        for rule in self.rules:
            failure = rule.learn([outcome.played for outcome in usual])
            if failure is not None:
                self.fail(failure)
                return False
        return True

    # One scenario.

    def try_once(self, scenario: Scenario, *, may_be_cut: bool = False) -> Outcome[Played]:
        """Play a scenario in a trial of its own, and judge it. This alone is outside the budget."""
        return self._calendar.play_fairly(partial(self._try_in_a_trial, scenario, may_be_cut))

    def _try_in_a_trial(self, scenario: Scenario, may_be_cut: bool) -> Outcome[Played]:
        trial = Trial(self.settings, scenario, may_be_cut=may_be_cut)
        # What ``around`` sets in the context must not outlive its trial.
        outcome = contextvars.copy_context().run(self._play_and_judge, scenario, trial)
        self._thread_piles.after_trial()
        self._judge_tear_down(outcome)
        self._take_second_looks(outcome)
        self._has_injected |= not scenario.is_faultless
        self._has_replayed |= self.replay is not None and self.replay == write_replay_until(scenario)
        self.account.runs += len(trial.scope.runs)
        self.account.calls += len(outcome.played.faults.seen)
        for call in outcome.played.faults.failed_calls():
            self.settings.library_handlers.note_failed(call)
        for finding in outcome.findings:
            if finding.excuse is not None:
                self.account.excuse(finding.excuse)
        return outcome

    def show_again(self, finding: Finding, scenario: Scenario) -> tuple[Outcome[Played], Finding] | None:
        """Play another scenario, and return it with its own finding if it fails in the same way."""
        outcome = self.try_once(scenario)
        for other in outcome.unexcused:
            if other.kind != finding.kind or other.needs_earlier_trials:
                continue
            if self.known.is_given and other.subject != finding.subject:
                continue  # That one may be listed.
            if other.shrinking is Shrinking.ONCE and not outcome.has_happened:
                continue  # If what hung outlives a trial, the next hangs before its fault.
            return outcome, other
        return None

    def _play_and_judge(self, scenario: Scenario, trial: Trial) -> Outcome[Played]:
        with trial:
            played = self.play(scenario, trial)
            self.reach.note_trial(played)
            outcome = Outcome(played, [finding for rule in self.rules for finding in rule.check(played)])
            for finding in outcome.unexcused[:1]:
                _ = finding.failure  # A message may look into the agent, which is about to be torn down.
            return outcome

    def _judge_tear_down(self, outcome: Outcome[Played]) -> None:
        """A tear-down may assert, for example that no connection was left checked out."""
        played = outcome.played
        for error in played.trial.tear_down_errors:
            raise_if_it_ends_the_test(error)
            if outcome.unexcused:
                return  # The trial is reported anyway, and this may only be a consequence.
            if played.scenario.is_faultless:
                raise error  # Most likely it is the test's own mistake, which needs no scenario.
            evidence = played.trial.describe_error(error)
            finding = Finding("tear_down", partial(played.describe, "a tear-down failed", evidence))
            finding.subject = type(error).__name__
            if isinstance(error, RunTimeoutError):
                finding.shrinking = Shrinking.NEVER
            elif played.trial.follows_from_a_fault(error):
                finding.excuse = Excuse.TEAR_DOWN_SAW_FAULT
            outcome.findings.append(finding)

    def _take_second_looks(self, outcome: Outcome[Played]) -> None:
        """Excuse the findings that other scenarios explain, up to the first that stands."""
        if self._is_taking_second_look:
            return  # This scenario is itself such a comparison.
        self._is_taking_second_look = True
        try:
            for finding in outcome.unexcused:
                if finding.second_look is not None:
                    finding.excuse = finding.second_look(self.try_once)
                if finding.excuse is None and not self.known.is_given:
                    return
        finally:
            self._is_taking_second_look = False

    # Many scenarios.

    def explore(self, families: Iterable[Scenarios[Played]]) -> None:
        """Play the families' scenarios until they are used up or the search is over.

        The family that has had the fewest runs goes next, so that each shows its likeliest bugs early.
        """
        runs_so_far = dict.fromkeys(families, 0.0)
        last_outcomes: dict[Scenarios[Played], Any] = {}
        while runs_so_far and not self._is_over and not self._has_replayed:
            family = min(runs_so_far, key=runs_so_far.__getitem__)
            try:
                scenario = family.send(last_outcomes.pop(family, None))
            except StopIteration:
                del runs_so_far[family]
                continue
            may_be_cut = self.account.by_family.total() >= self.fewest_scenarios
            if may_be_cut and not self.account.may_try(scenario.family.name):
                del runs_so_far[family]
                continue
            outcome = self.try_scenario(scenario, may_be_cut)
            self.account.count_scenario(scenario.family.name)
            self.reach.note_outcome(outcome)
            self._take_findings(outcome)
            last_outcomes[family] = outcome
            runs_so_far[family] += self._cost_of(outcome)

    def _cost_of(self, outcome: Outcome[Played]) -> float:
        """Under ``max_scenarios`` a scenario is what counts. Otherwise it is runs, which take the time."""
        if self.account.max_scenarios < math.inf:
            return 1
        return max(len(outcome.played.trial.scope.runs), 1) / outcome.scenario.family.priority

    def _take_findings(self, outcome: Outcome[Played]) -> None:
        new: dict[str, Finding] = {}
        for finding in outcome.unexcused:
            key = finding.key(outcome.scenario)
            if not self.known.has(key) and key not in self._new_keys:
                new.setdefault(key, finding)
        if not new:
            return
        self._new_keys += new
        self._is_over = not self.known.is_given
        if len(self._failures) < _MOST_IN_FULL:
            failure = self.report(outcome, next(iter(new.values())))
            # Scenarios of several families may shrink to the same one, whose replay is the last line.
            if all(each.text.splitlines()[-1] != failure.text.splitlines()[-1] for each in self._failures):
                self._failures.append(failure)

    def scenario_to_replay(self) -> Scenario | None:
        """Return the one scenario that is to run, if there is one."""
        if self.replay is None or is_replay_until(self.replay):
            return None
        try:
            return self.read_replay(self.replay)
        except (ValueError, LookupError):
            raise ValueError(
                f"replay={self.replay!r} names no scenario of this check, with these options and this version of "
                "harbortest. Remove replay= to explore afresh."
            ) from None

    def play_replay(self, scenario: Scenario) -> None:
        """Play that scenario. One that no longer happens as it says proves nothing, and so fails."""
        outcome = self.try_once(scenario)
        self._has_replayed = True
        self.account.count_scenario(scenario.family.name)
        self.account.note("Only the scenario in replay= was played.")
        self._take_findings(outcome)
        if not self._failures and (unreached := outcome.played.unreached()):
            self.fail(self._stale_replay(f"it never reached {', or '.join(unreached)}"))

    def _stale_replay(self, why: str) -> Failure:
        return Failure(f"replay={self.replay!r} no longer fits the code: {why}. Remove replay= to explore afresh.", [])
