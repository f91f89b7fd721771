"""The rules of ``assertSurvivesFaults``, beside the test's own assertions. The first finding is reported."""

from collections.abc import Iterator
from functools import partial

from ..._events.text import printable
from ..account.excuses import Excuse
from ..scenario.wording import describe_call
from ..schedule.working import has_failed, status_of_run
from ..trial.crashes import raise_if_it_ends_the_test
from ..trial.faults import SeenCall
from ..trial.findings import Finding, Rule
from ..trial.in_flight import WAIT_FOR_EVERY_CALL, may_have_an_effect
from .script import PlayedScript

_MAY_GIVE_UP = "If the agent may give up, run it with check=False. If the tool can't raise this, list its errors=."
_NOTHING_WORKS = "So no fault would show anything. Make the scenario's request one that the service accepts."

UNREACHED = "unreached"


def _finding(played: PlayedScript, kind: str, problem: str, evidence: str, advice: str = "") -> Finding:
    faults = "+".join(f"{fault.tool}:{fault.moment}" for fault in played.scenario.faults)
    finding = Finding(kind, partial(played.describe, f"the scenario {problem}", evidence, advice), faults)
    finding.may_be_due_to_the_date = played.hang is None and not played.endless_attempts
    return finding


class ItEnds(Rule[PlayedScript]):
    """The function returns, and its agent gives up on a tool that is down for good.

    Fails: ``while True`` around a call. Passes: a retry that is bounded, by attempts or by time.
    """

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield the endless retry or the hang."""
        if played.endless_attempts:
            tool = printable(played.scenario.faults[-1].tool)
            problem = f"called {tool} {played.endless_attempts:,} times without giving up"
            advice = "Bound the retries. If they are meant to go on for ever, pass outages=False."
            yield _finding(played, "endless_retry", problem, advice)
        elif played.hang is not None:
            yield _finding(played, "hang", "hung", str(played.hang))


class ItsAssertionsHold(Rule[PlayedScript]):
    """The function doesn't raise.

    Fails: it asserts that there was one refund, and there were two. Passes: it runs the agent with
    ``check=False``, and the agent gives up.
    """

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield what it raised."""
        trial = played.trial
        if played.endless_attempts or played.hang is not None:
            return  # Then its error is only the kit's way of stopping it.
        for error in (played.error, *(run.error for run in trial.scope.runs)):
            raise_if_it_ends_the_test(error)
        if played.error is not None:
            advice = ""
            if trial.is_injected(played.error):
                advice = _MAY_GIVE_UP
            yield _finding(played, "failed", "failed", trial.describe_error(played.error), advice)


class NothingCrashes(Rule[PlayedScript]):
    """After a fault the code may give up, but nothing crashes. :mod:`..trial.crash_watch` says what a crash is.

    Fails: ``reply = None`` in a handler, and then ``reply.text``. Passes: ``raise Unavailable`` there.
    """

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield a finding for each crash."""
        for crash in played.crash_watch.crashes(played.faults):
            evidence = played.trial.describe_error(crash.error)
            yield _finding(played, "crash", f"had {crash.words}", evidence, crash.advice)


class RunsWork(Rule[PlayedScript]):
    """With no fault, no run raises and some run is served.

    Fails: the test's key is wrong, so every run gets a 401. Passes: one run checks a refusal, and another works.
    """

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield a finding for each run that raised, and one if all were refused."""
        runs = played.trial.scope.runs
        for run in runs:
            if run.error is not None:
                evidence = played.trial.describe_error(run.error)
                finding = _finding(played, "run_failed", "had a run that failed", evidence)
                if played.scenario.faults and run.fatal is None:
                    finding.excuse = Excuse.FAULT
                yield finding
        is_planned = any(event._data.get("simulated") for event in played.events if event._type.endswith(".failed"))
        if runs and not played.scenario.faults and not is_planned and all(map(has_failed, runs)):
            statuses = ", ".join(dict.fromkeys(str(status_of_run(run)) for run in runs))
            yield _finding(played, "nothing_worked", f"had only runs that answered {statuses}", _NOTHING_WORKS)


class NothingIsLeftInFlight(Rule[PlayedScript]):
    """No call goes on once its run has ended, unless it does so with no fault too.

    Fails: ``gather`` raises for one call while its sibling still makes a payment. Passes: a ``TaskGroup``.
    """

    def __init__(self) -> None:
        self._background_tools: set[str] | None = None

    def learn(self, usual: list[PlayedScript]) -> None:
        """Learn the tools whose calls outlast their run by design."""
        seen = usual[0].faults.seen
        self._background_tools = {each.tool for each in seen if each.call.outlasted_run or each.call.is_open}

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield the abandoned calls, as one finding."""
        calls = played.open_after_script
        if self._background_tools is not None:
            calls = [call for call in played.open_after_run if call.spec.name not in self._background_tools] + calls
        if tools := ", ".join(dict.fromkeys(call.spec.name for call in calls if may_have_an_effect(call))):
            yield _finding(played, "in_flight", f"left {printable(tools)} in flight", WAIT_FOR_EVERY_CALL)


class FaultsAreReached(Rule[PlayedScript]):
    """There are calls to fail, and each is made again when its turn comes.

    Fails: a module's cache answers from the second trial on. Passes: ``around=`` clears that cache.
    """

    def __init__(self) -> None:
        self._usual: list[SeenCall] = []

    def learn(self, usual: list[PlayedScript]) -> None:
        """Learn the calls that are made with no fault."""
        self._usual = usual[0].faults.seen

    def check(self, played: PlayedScript) -> Iterator[Finding]:
        """Yield what kept a fault from being tried."""
        if not played.scenario.faults:
            yield from self._check_first_trial(played)
            return
        fault = played.scenario.faults[0]  # A later one's call may rightly depend on how this one was handled.
        usual = [seen.call for seen in self._usual if seen.tool == fault.tool]
        is_runs_own = len(usual) >= fault.nth and not usual[fault.nth - 1].origin.is_shared()
        if is_runs_own and not played.faults.has_reached(fault):
            problem = f"didn't make the {describe_call(fault.tool, fault.nth)} again, so it couldn't be failed"
            advice = (
                "Something outlives a trial, such as a warm cache or an open circuit breaker. Reset it in the "
                "scenario or in around=. To leave the tool out, list the others in tools=."
            )
            yield _finding(played, UNREACHED, problem, advice)

    def _check_first_trial(self, played: PlayedScript) -> Iterator[Finding]:
        if not played.faults.seen:
            advice = "So there is nothing to fail. Watch its tools, or register and call them."
            yield _finding(played, "no_call", "made no recorded call", advice)
        for fault in played.trial.scope.plan.unfired():
            problem = f"planned a failure of {printable(fault.tool)} that never fired"
            yield _finding(played, "unfired", problem, "Pass required=False for a fault that need not fire.")


RULES = (ItEnds, ItsAssertionsHold, NothingCrashes, RunsWork, NothingIsLeftInFlight, FaultsAreReached)
