"""Plays a trial with one caller and no fault, from which a check learns what kind of agent it has."""

from collections.abc import Callable
from typing import TypeVar

from ..scenario.scenario import Scenario
from ..trial.findings import Outcome
from ..trial.waits import Duration
from .agent import AgentUnderTest
from .played import PlayedVisits

Visits = TypeVar("Visits", bound=PlayedVisits)


def play_to_learn(
    scenario: Scenario, agent: AgentUnderTest, try_once: Callable[[Scenario], Outcome[Visits]]
) -> Outcome[Visits]:
    """Return the outcome, and note on ``agent`` whether it is async and how long a visit takes."""
    outcome = try_once(scenario)
    if agent.is_async is None and _was_sync_on_a_loop(outcome):
        agent.is_async = False
        outcome = try_once(scenario)
    played = outcome.played
    agent.is_async = any(run.is_async for run in played.trial.scope.runs)
    # The latest trial counts, since the first also paid for imports.
    agent.visit_alone = Duration(
        max((taken.took.seconds for taken in played.taken), default=0),
        max((taken.took.real_seconds for taken in played.taken), default=0),
    )
    return outcome


def _was_sync_on_a_loop(outcome: Outcome[Visits]) -> bool:
    """The first run is on the test's loop, in case it is async. Sync code, such as Django's, may refuse that."""
    trial = outcome.played.trial
    if trial.loop_worker is None or not outcome.unexcused or outcome.played.hang is not None:
        return False
    return not any(run.is_async for run in trial.scope.runs)
