"""The record of a scenario in which two callers went turn by turn."""

from collections import defaultdict
from typing import NamedTuple

from typing_extensions import override

from ...._context.run import RunState
from ...scenario.scenario import Scenario, Swap
from ...scenario.wording import describe_swap
from ...trial.faults import FaultSchedule
from ...trial.trial import Trial
from ..played import PlayedVisits
from ..visitor import ExtraRun


class ReadBack(NamedTuple):
    """One of A's reads, sent twice before some of B's swapped requests and once after them."""

    swaps: tuple[Swap, ...]
    first: ExtraRun
    second: ExtraRun
    after: ExtraRun


class PlayedPair(PlayedVisits):
    """Its ``taken`` steps are the callers' own turns, which would make an ordinary scenario."""

    def __init__(self, trial: Trial, faults: FaultSchedule) -> None:
        super().__init__(trial, faults)
        self.read_backs: list[ReadBack] = []
        self.early_reads: dict[int, tuple[RunState, RunState]] = {}
        """By its turn, each read that A has sent ahead of its conversation: before the other visits, and after."""
        self.finished_turns: set[int] = set()
        """The turns at which all that was planned has been done."""
        self.has_unchangeable_request = False
        self.kept_back: set[str] = set()
        """The names of the values that were taken for sign-ins."""
        self.doubtful: defaultdict[int, set[str]] = defaultdict(set)
        """By turn, the names of the values that were borrowed though they may be sign-ins."""

    @property
    def swaps(self) -> list[Swap]:
        """The swapped requests that were sent."""
        return list(swapped_runs(self).values())

    @property
    @override
    def scenario(self) -> Scenario:
        return self.trial.scenario

    @override
    def unreached(self) -> list[str]:
        missing = [swap for swap in self.scenario.swaps if swap.name and swap not in self.swaps]
        unreached = [f"the point at which {describe_swap(swap)}" for swap in missing]
        if self.scenario.reads_early and not self.early_reads:
            unreached.append("a read that A could send early")
        return unreached


def swapped_runs(played: PlayedVisits) -> dict[RunState | None, Swap]:
    """Return the runs of B's swapped requests, each with its swap. Only a :class:`PlayedPair` has any."""
    return {extra.run: extra.swap for visitor in played.visitors.values() for extra in visitor.extras if extra.swap}
