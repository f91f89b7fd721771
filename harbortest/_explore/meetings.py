"""The ways in which two callers can meet in one agent, each as a scenario that can run."""

import asyncio
import contextvars
import inspect
import itertools
import queue
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._checks.failure import Failure
from .._checks.leak_report import CanaryNames, describe_leaks
from .._checks.leak_search import LeakSearch
from .._checks.leaks import Leak, LeakOptions
from .._checks.unreadable import check_readable
from .._context.hooks import Hooks
from .._context.run import RunState
from .._context.spawning import SelfTagging
from .._errors import InvalidAgentError
from .._events.event import Event
from .._events.timeline import timeline
from .._identity import Identity
from .._run.lifecycle import as_agent, new_run, perform
from .._run.worker import Worker, drive, need_a_loop
from .._tools.call import Call
from .._tools.faults import Fault
from .callers import Pair
from .holders import places_holding
from .injections import Aim, Injection
from .scheduler import Caller, Scheduler, Stop
from .stalls import Stalls
from .tracing import LineStops
from .trials import Scenario, Trial, failure_of, raise_if_it_ends_the_test

IN_TURN, INTERLEAVED, AFTER_FAULT, BETWEEN_LINES, LOOKALIKE_IDS = FAMILIES = (
    "in_turn", "interleaved", "after_fault", "between_lines", "lookalike_ids",
)  # fmt: skip

_LONGEST_OUTAGE = 10  # Enough to use up most retry policies, and the others still get to finish.
_run_numbers = itertools.count(1)  # Far cheaper than ULIDs, and as unique as a trial needs.
_SLIPS = (LookupError, AttributeError, TypeError, NameError, ArithmeticError, AssertionError)
_SOUNDS_LIKE_WAITING = re.compile(r"time[d ]*out|deadline|\block|\bbusy|exhausted", re.IGNORECASE)


@dataclass
class Subject:
    """The agent under test, and what the trials so far have shown about it."""

    make_agent: Callable[[], Any]
    make_input: Callable[[Identity], object]
    leak_options: LeakOptions
    is_async: bool = False
    has_shown_canary: bool = False


class Meeting(Scenario):
    """Two callers use one new agent, and the leak check reads what happened."""

    def __init__(self, subject: Subject, family: str, pair_name: str, make_pair: Callable[[], Pair]) -> None:
        self._subject, self.family, self._pair_name = subject, family, pair_name
        self.a, self.b = make_pair()
        self._runs: list[RunState] = []
        self._turns_before_return: int | None = None

    def tokens(self) -> list[str]:
        return [self.family, self._pair_name]

    def has_happened(self) -> bool:
        return True

    def words(self) -> str:
        """Say what happened, for the failure message."""
        raise NotImplementedError

    async def meet(self) -> None:
        """Have the callers use the agent."""
        raise NotImplementedError

    async def come_back(self) -> None:
        """Have both call again, since data that a race filed under the wrong caller shows only in a later turn."""
        if not any(run.error for run in self._runs):
            self._turns_before_return = len(self._runs)
            for who in (self.a, self.b):
                await self.call(who)

    def has_raced(self) -> bool:
        """Tell whether the callers' threads ran side by side, in an order that the scenario didn't choose."""
        return False

    def excuses(self, run: RunState) -> bool:
        """Tell whether a run's error is to be expected in this scenario."""
        return False

    def play(self) -> str | None:
        """Build the agent and hold the meeting. Describe it if it hangs."""
        return self._trial.play(self._build_and_meet())

    def _build(self) -> Any:
        return self._subject.make_agent()

    async def _build_and_meet(self) -> None:
        agent = self._build()
        if inspect.isawaitable(agent):
            await need_a_loop()
            agent = await agent
        if agent is None:
            raise InvalidAgentError("make_agent returned None. It must return the agent, a callable of one argument.")
        self._agent = as_agent(agent)
        await self.meet()

    async def call(self, who: Identity, hooks: Hooks | None = None) -> None:
        """Have one caller use the agent."""
        run = new_run(
            self._trial.scope.bus, self._trial.catalog, who, f"trial-run-{next(_run_numbers)}", self._trial.limits
        )
        run.hooks = hooks
        self._runs.append(run)
        try:
            input = self._subject.make_input(who)
        except Exception:
            if self.family == LOOKALIKE_IDS:  # It too may reject an odd id.
                return
            raise
        await perform(run, self._agent, input)
        self._subject.is_async |= run.task is not None

    def run(self, trial: Trial) -> Failure | None:
        self._trial = trial
        hang = self.play()
        events = trial.events()
        search = LeakSearch(events, **self._subject.leak_options)
        leaks = search.leaks()
        self._subject.has_shown_canary |= search.has_seen_canary
        failure = None
        if leaks or hang is not None or any(run.error is not None for run in self._runs):
            failure = self._describe(leaks, hang, events)
        return failure or check_readable(events, self._subject.leak_options.get("ignore", ()))

    def _describe(self, leaks: list[Leak], hang: str | None, events: list[Event]) -> Failure | None:
        """Return the failure, unless there are only errors that are to be expected."""
        trial, letters = self._trial, {self.a: "A", self.b: "B"}
        scenario = f"{self.family}: {self.words()}"
        if self._turns_before_return is not None:
            later = {run.run_id for run in self._runs[self._turns_before_return :]}
            if leaks and leaks[0].event.run_id not in later:  # The later turns would only repeat it.
                leaks = [leak for leak in leaks if leak.event.run_id not in later]
                events = [event for event in events if event.run_id not in later]
            else:
                scenario += "; then each called again"
        if leaks:
            self.is_chance = self.has_raced()
            found = leaks[0]._hit and leaks[0]._hit.found
            places = places_holding(self._agent, found) if found else []
            rows = [("held in" * (not row), trial.safe(place)) for row, place in enumerate(places)]
            return describe_leaks(leaks, events, letters, [*rows, ("scenario", scenario)])
        headline, detail = "the agent hung", hang
        for run in self._runs:
            if run.error is not None and run.error is not trial.scope.fatal:
                raise_if_it_ends_the_test(run.error)
                if detail is None and (run.fatal or not self.excuses(run)):
                    cause = "was stopped" if run.fatal else "raised with no fault injected"
                    headline = f"the agent {cause}, in {letters[run.identity]}'s run"
                    detail = trial.describe_error(run.error)
        if detail is None:
            return None
        reword = CanaryNames(events, letters)
        lanes = timeline(events, {}, letters, reword)
        return failure_of(headline, scenario, reword(detail), lanes, events)


class _Aimed(Hooks):
    def __init__(self, aim: Aim) -> None:
        self._aim = aim

    def fault_for(self, call: Call) -> Fault | None:
        return self._aim.fault_for(call)


class InTurn(Meeting):
    """A, B, then A again, on one thread and in one context, as a server's worker would serve them."""

    def words(self) -> str:
        if self.family == IN_TURN:
            return "A ran, then B, then A again, on one thread"
        alike = "one id starts with the other" if self._pair_name.endswith("prefix") else "their ids join to one string"
        others = [family for family in FAMILIES if family != LOOKALIKE_IDS]
        return f"A ran, then B, then A again; {alike}.\n{'':13}If your ids can't look like that, pass families={others}"

    async def meet(self) -> None:
        for who in (self.a, self.b, self.a):
            await self.call(who)

    def excuses(self, run: RunState) -> bool:
        return self.family == LOOKALIKE_IDS


class AfterFault(Meeting):
    """A, then B, with a failure in a call of one of them. With no injection it learns their calls."""

    def __init__(
        self, *common: Any, victim: str = "A", injection: Injection | None = None, is_in_worker: bool = False
    ) -> None:
        super().__init__(*common)
        self._victim, self._injection, self._is_in_worker = victim, injection, is_in_worker
        self.aims = {
            letter: Aim([injection] if injection and letter == victim else [], _LONGEST_OUTAGE) for letter in "AB"
        }

    def tokens(self) -> list[str]:
        return [*super().tokens(), *([self._victim, self._injection.token()] if self._injection else [])]

    def has_happened(self) -> bool:
        return self.aims[self._victim].has_hit()

    def words(self) -> str:
        return "A ran, then B" + (f"; {self._victim}'s {self._injection.words()}" if self._injection else "")

    def play(self) -> str | None:
        """Hold the meeting, but end it quietly if the fault kills a worker that a caller then waits for."""
        if not self._is_in_worker:
            return super().play()
        stalls = Stalls(self._trial.clock)
        hang = self._trial.play(self._build_and_meet(), watch=lambda: self.has_happened() and stalls.is_all_blocked())
        return None if self.has_happened() else hang

    async def meet(self) -> None:
        await self.call(self.a, _Aimed(self.aims["A"]))
        await self.call(self.b, _Aimed(self.aims["B"]))

    def excuses(self, run: RunState) -> bool:
        return self._injection is not None


class Together(Meeting):
    """Two async callers, started at once on one loop."""

    def tokens(self) -> list[str]:
        return [*super().tokens(), "together"]

    def words(self) -> str:
        return "A and B started together on one event loop"

    async def meet(self) -> None:
        await need_a_loop()
        await asyncio.gather(self.call(self.a), self.call(self.b))
        await self.come_back()

    def has_happened(self) -> bool:
        return self._subject.is_async


class Interleaved(Meeting):
    """A pauses while B runs, to its end or to a pause of its own. With no pause it learns A's stops."""

    def __init__(self, *common: Any, pause_a: Stop | None = None, pause_b: Stop | None = None) -> None:
        super().__init__(*common)
        self._pauses = pause_a, pause_b

    def tokens(self) -> list[str]:
        return [*super().tokens(), *(pause.token() for pause in self._pauses if pause)]

    def has_happened(self) -> bool:
        return all(caller.has_paused or not caller.pause_at for caller in (self.scheduler.a, self.scheduler.b))

    def has_raced(self) -> bool:
        """A thread that waited for a lock goes on as soon as that is free, with or without the baton."""
        return not self._subject.is_async and (self.scheduler.a.has_waited or self.scheduler.b.has_waited)

    def words(self) -> str:
        a, b = self.scheduler.a, self.scheduler.b
        if not (a.pause_at and a.has_paused):
            return "A ran, then B, each on a thread or task of its own"
        if b.pause_at and b.has_paused:
            return f"A paused {a.pause_at.words()}, B ran and paused {b.pause_at.words()}, then A finished first"
        return f"A paused {a.pause_at.words()} while B ran" + (" until it had to wait" if b.has_waited else "")

    def play(self) -> str | None:
        at_lines = self.family == BETWEEN_LINES
        self.scheduler = Scheduler(self._pauses, at_lines, self._trial.clock)
        self._tracers = [LineStops(self.scheduler)] * at_lines
        try:
            return self._trial.play(self._build_and_meet(), self._tracers, self.scheduler.watch)
        finally:
            self.scheduler.release_all()

    def _build(self) -> Any:
        return self._tracers[0].call_untraced(super()._build) if self._tracers else super()._build()

    async def meet(self) -> None:
        context = contextvars.copy_context()  # Before A can change it.
        worker: Worker | None = None
        task: asyncio.Future[Any] | None = None

        def start_b() -> None:
            """Start B when it first gets the baton, by which time it is known whether A has a loop."""
            nonlocal worker, task
            b = self._take_turn(self.b, self.scheduler.b)
            if a_task := self._runs[0].task:
                task = a_task.get_loop().create_future()
                a_task.get_loop().call_soon_threadsafe(lambda: task.set_result(asyncio.Task(b, context=context)))
            else:
                worker = Worker(lambda: drive(b, context), kind=SelfTagging)

        self.scheduler.start_b = start_b
        await self._take_turn(self.a, self.scheduler.a)
        if task is not None:
            await (await task)
        elif worker is not None:
            worker.wait(float("inf"), bool)
        if self._pauses[0] and not self._pauses[1]:
            await self.come_back()

    async def _take_turn(self, who: Identity, caller: Caller) -> None:
        caller.start_turn()
        try:
            await self.call(who, caller)
        finally:
            caller.end_turn()
            self.scheduler.finish(caller)

    def excuses(self, run: RunState) -> bool:
        """Excuse an error that came of waiting for a paused caller, or of being paused past a timeout."""
        caller = self.scheduler.a if run.identity == self.a else self.scheduler.b
        if caller.has_waited or not self.scheduler.a.has_paused:
            return caller.has_waited
        return not isinstance(run.error, _SLIPS) and (caller.has_idled or _tells_of_waiting(run.error))


def _tells_of_waiting(error: BaseException | None) -> bool:
    """Tell whether an error, or one that led to it, is a timeout or says that something was taken."""
    for _ in range(10):
        if error is None or isinstance(error, TimeoutError | queue.Empty | queue.Full | BlockingIOError):
            return error is not None
        if _SOUNDS_LIKE_WAITING.search(traceback.format_exception_only(error)[0]):
            return True
        error = error.__cause__ or error.__context__
    return False
