"""The agent that callers visit: how the test builds it and speaks to it, and what the first runs have shown of it."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from types import ModuleType
from typing import Any

from ..._errors import InvalidAgentError
from ..._identity import Identity
from ..._run.lifecycle import as_agent, check_call
from ..trial.fixtures import enter
from ..trial.waits import Duration
from .between_turns import BetweenTurns
from .id_reads import IdReads
from .user_code import UserCode


class AgentUnderTest:
    """It lasts for one check. ``assertIsolated`` describes the arguments."""

    def __init__(
        self,
        make_agent: Callable[[], object],
        make_input: Callable[[Identity], object],
        packages: Iterable[ModuleType | str] = (),
    ) -> None:
        check_call(make_agent, "make_agent builds a new agent and takes no arguments", "lambda: Desk().answer")
        check_call(make_input, "make_input takes an identity", "lambda who: f'My card is {canary(who)}'", None)
        self.make_input = make_input
        self.user_code = UserCode(packages)
        self.is_async: bool | None = None
        """``None`` until a run has shown it."""
        self.is_conversation = False
        self.visit_alone = Duration()
        """How long a visit takes with nobody else there."""
        self.between_turns = BetweenTurns()
        self.id_reads = IdReads()
        self._make_agent = make_agent

    async def build(self, stack: AsyncExitStack) -> Callable[[Any], Any]:
        """Return a new agent as a function of its input, and put its tear-down on ``stack``."""
        agent = await enter(stack, self._make_agent(), may_be_agent=True)
        if agent is None:
            raise InvalidAgentError("make_agent returned None. It must return the agent, a callable of one argument.")
        function = as_agent(agent)
        self.user_code.add_package_of(function)
        return function
