"""One caller's visit: asks ``make_input`` for each turn's input, and runs the agent on it."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Any

from .._context.current import in_context_of
from .._context.hooks import TURN
from .._context.run import RunState
from .._errors import InvalidAgentError
from .._identity import Identity
from .._run.lifecycle import new_run, perform
from .._run.worker import Assignment, need_a_loop
from .baton import Baton, Track
from .borrowing import as_borrowers_own
from .scenario import Visit
from .tracing import LineStops
from .trial import Trial
from .user_code import UserCode

_MOST_TURNS = 1000
_END = object()
_run_numbers = itertools.count(1)


@dataclass
class Subject:
    """The agent under test, and what the runs alone have shown of its nature."""

    make_agent: Callable[[], Any]
    make_input: Callable[[Identity], Any]
    user_code: UserCode
    is_async: bool | None = None
    is_conversation: bool = False


class Visitor(Track):
    """A visit that is under way, or has been."""

    assignment: Assignment
    lender: "Visitor | None" = None
    """Whose replies its conversation is sent, in place of its own."""
    tracer: LineStops | None = None
    may_refuse = False
    """Whether ``make_input`` may raise for it."""
    script_error: Exception | None = None
    """What its conversation raised when it was sent a reply."""
    has_waited = False
    """Whether the baton was taken from it because it was waiting for a paused caller."""

    def __init__(self, visit: Visit, who: Identity, subject: Subject, trial: Trial, baton: Baton) -> None:
        super().__init__(visit)
        self.who = who
        self.runs: list[RunState] = []
        self._subject, self._trial, self._baton = subject, trial, baton

    async def converse(self, agent: Callable[[Any], Any]) -> None:
        """Take each turn. A run that fails ends the conversation."""
        if self._subject.is_async:
            await need_a_loop()
        with closing(self._inputs()) as inputs:
            while (input := self._next_input(inputs)) is not _END:
                if len(self.runs) == _MOST_TURNS:
                    raise InvalidAgentError(f"The conversation has not ended after {_MOST_TURNS} turns. Bound it.")
                if self.runs and asyncio._get_running_loop() is None:
                    self._baton.stop(TURN, "")
                elif self.runs:
                    await self._baton.stop_async(TURN, "")
                run = self._new_run()
                with self._tracing():
                    await perform(run, agent, input)
                if run.error is not None:
                    return

    def _inputs(self) -> Generator[Any, None, None]:
        made = self._subject.make_input(self.who)
        if inspect.isasyncgen(made) or inspect.iscoroutine(made):
            getattr(made, "close", bool)()
            raise InvalidAgentError("make_input can't be async. Do async set-up in make_agent or in around=.")
        if not inspect.isgenerator(made):
            yield made
            return
        self._subject.is_conversation = True
        with closing(made):
            try:
                input = next(made)
                while True:
                    yield input
                    input = self._reply_to(made)
            except StopIteration:
                return

    def _reply_to(self, conversation: Generator[Any, Any, Any]) -> Any:
        own = [run.output for run in self.runs]
        lent = [] if self.lender is None else [run.output for run in self.lender.runs]
        if self.lender is None or len(lent) < len(own):
            return conversation.send(own[-1])
        return as_borrowers_own(conversation.send(lent[len(own) - 1]), self.lender.who, self.who, lent, own)

    def _next_input(self, inputs: Generator[Any, None, None]) -> Any:
        try:
            with in_context_of(self._trial.test_code()):
                return next(inputs, _END)
        except InvalidAgentError:
            raise
        except Exception as error:
            if self.may_refuse:
                return _END
            if not self.runs:
                raise
            self.script_error = error  # It may only follow from a reply that failed, which is judged first.
            return _END

    def _new_run(self) -> RunState:
        trial, test = self._trial, self._trial.surroundings.test
        run = new_run(trial.scope.bus, test.catalog, self.who, f"trial-run-{next(_run_numbers)}", test.limits)
        run.is_virtual = trial.is_virtual
        run.setups = trial.setups if self.tracer is None else (*trial.setups, self.tracer)
        self._baton.tracks[run] = self
        self.runs.append(run)
        return run

    def _tracing(self) -> AbstractContextManager[None]:
        return nullcontext() if self.tracer is None or self._subject.is_async else self.tracer.prepare(None)
