"""One caller's visit: asks ``make_input`` for each turn's input, and runs the agent on it."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any, NamedTuple

from ..._context.awaits import resolve_soon
from ..._context.current import in_context_of
from ..._context.hooks import TURN
from ..._context.run import RunState
from ..._errors import InvalidAgentError
from ..._identity import Identity
from ..._run.lifecycle import new_run, perform
from ..._run.worker import Assignment, need_a_loop
from ..._waiting.clock import Signal
from ..scenario.scenario import Swap, Visit
from ..trial.trial import Trial
from .agent import AgentUnderTest
from .baton import Baton, VisitState
from .lines import LineStops
from .requests import copy_of

_MOST_TURNS = 1000
END = object()
_run_numbers = itertools.count(1)


class ExtraRun(NamedTuple):
    """A request that the kit has sent for a caller, outside their conversation."""

    run: RunState
    turn: int
    """The turn whose request it was made from."""
    swap: Swap | None
    """What was swapped into it. Without one, it is a read that was repeated."""


class Visitor(VisitState):
    """A visit that is under way, or has been. Its conversation runs on a worker, and the director reads the rest."""

    assignment: Assignment

    def __init__(self, visit: Visit, who: Identity, agent: AgentUnderTest, trial: Trial, baton: Baton) -> None:
        super().__init__(visit)
        self.who = who
        self.runs: list[RunState] = []
        """One for each turn of its conversation."""
        self.extras: list[ExtraRun] = []
        self.requests: list[Any] = []
        """A copy of each turn's input, where the kit may need to send the like again."""
        self.tracer: LineStops | None = None
        self.input_error: Exception | None = None
        """What ``make_input`` raised, which ended the visit. A rule judges it."""
        self.has_waited = False
        """Whether the baton was taken from it because it was waiting for a paused caller."""
        self._length = dict(trial.scenario.lengths).get(visit)
        self._agent = agent
        self._trial = trial
        self._baton = baton
        self._begin_next_turn: Callable[[], None] | None = None

    @property
    def is_between_turns(self) -> bool:
        """Whether it waits for the director to see that the last turn's work is done."""
        return self._begin_next_turn is not None

    def begin_next_turn(self) -> None:
        """Let it go on, if it is between turns."""
        begin = self._begin_next_turn
        self._begin_next_turn = None
        if begin is not None:
            begin()

    async def converse(self, agent: Callable[[Any], Any]) -> None:
        """Take each turn. A run that fails ends the conversation."""
        if self._agent.is_async:
            await need_a_loop()
        with closing(self._inputs()) as inputs:
            while (input := self._next_input(inputs)) is not END:
                if len(self.runs) == _MOST_TURNS:
                    raise InvalidAgentError(f"The conversation has not ended after {_MOST_TURNS} turns. Bound it.")
                if self.runs and not await self._wait_for_next_turn():
                    return
                if not await self.take_turn(agent, input):
                    break
        if self.runs and self.runs[-1].error is None and len(self.runs) == self._length:
            await self._wait_for_next_turn()  # Or visits that leave early would pile up work that whole ones don't.

    async def take_turn(self, agent: Callable[[Any], Any], input: Any) -> bool:
        """Run the agent on one input, and tell whether the conversation goes on."""
        if self._trial.scenario.family.is_alone:
            self.requests.append(copy_of(input))
        run = self._new_run()
        with self._tracing():
            await perform(run, agent, input)
        return run.error is None and len(self.runs) != self._length

    async def _wait_for_next_turn(self) -> bool:
        """Wait for the director, and take the stop between turns. Return false if the caller has gone meanwhile."""
        if self._trial.scope.fatal is not None:
            return False  # The trial was given up, so no director is left to wait for.
        loop = asyncio._get_running_loop()
        if loop is None:
            signal = Signal()
            self._ask_director(signal.set)
            signal.wait()
            self._baton.stop(TURN, "")
            return True
        future = loop.create_future()
        self._ask_director(partial(resolve_soon, future))
        try:
            await future
            await self._baton.stop_async(TURN, "")
        except asyncio.CancelledError:  # The scenario cancelled it while the last turn's work was paused.
            self._begin_next_turn = None
            return False
        return True

    def _ask_director(self, begin: Callable[[], None]) -> None:
        self._begin_next_turn = begin
        if not self.is_open:  # The director has left, as it does when the check is interrupted.
            self.begin_next_turn()

    def _inputs(self) -> Generator[Any, None, None]:
        made = self._agent.make_input(self.who)
        if inspect.isasyncgen(made) or inspect.iscoroutine(made):
            if inspect.iscoroutine(made):
                made.close()  # Or Python would warn that it was never awaited.
            raise InvalidAgentError("make_input can't be async. Do async set-up in make_agent or in around=.")
        if not inspect.isgenerator(made):
            yield made
            return
        self._agent.is_conversation = True
        with closing(made):
            try:
                input = next(made)
                while True:
                    yield input
                    input = made.send(self._last_reply()) if _takes_a_reply(made) else next(made)
            except StopIteration:
                return

    def _last_reply(self) -> Any:
        return self.runs[-1].output

    def _next_input(self, inputs: Generator[Any, None, None]) -> Any:
        try:
            with in_context_of(self._trial.test_code()):
                return next(inputs, END)
        except InvalidAgentError:
            raise
        except Exception as error:
            self.input_error = error
            return END

    def _new_run(self) -> RunState:
        trial = self._trial
        test = trial.settings.test
        run = new_run(trial.scope.bus, test.catalog, self.who, f"trial-run-{next(_run_numbers)}", test.limits)
        run.is_virtual = trial.is_virtual
        run.setups = trial.setups
        if self.tracer is not None:
            run.setups += (self.tracer,)
        self._baton.visits[run] = self
        self.runs.append(run)
        self.turn = len(self.runs)
        return run

    def _tracing(self) -> AbstractContextManager[None]:
        if self.tracer is None or self._agent.is_async:
            return nullcontext()  # An async agent's loop is shared. Only the threads that it starts are traced.
        return self.tracer.prepare(None)


def _takes_a_reply(conversation: Any) -> bool:
    """Nothing can be sent into a ``yield from`` over a list, however deep it is."""
    while inspect.isgenerator(conversation) and conversation.gi_yieldfrom is not None:
        conversation = conversation.gi_yieldfrom
    return hasattr(conversation, "send")
