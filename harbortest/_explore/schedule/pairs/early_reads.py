"""Has A read ahead of its conversation, before and after another caller's visit.

In "add, mark all as read, list", A's own marking hides B's. So A stops after "add" and sends its "list" at once. Then
B has its whole conversation, and A sends the "list" again.
"""

from ...scenario.scenario import A
from ..visitor import END, ExtraRun
from .player import PairPlayer


class EarlyReadPlayer(PairPlayer):
    """The visits go in turn. A sends the scenario's ``reads`` when it stops, and again after the last visit."""

    def _take_steps(self) -> None:
        lengths = dict(self._plan.lengths)
        reads = {}
        before: list[ExtraRun] = []
        for visit in self._plan.visits:
            visitor = self._begin(visit)
            while visitor.next_request is not END and len(visitor.runs) != lengths.get(visit):
                self._take_own_turn(visitor, len(visitor.runs) + 1)
            if visit == A:
                self._owner = visitor
                reads = self._reads()
                before = self._send_reads(reads)
                if not reads:
                    break  # Nothing could show what the others do. The family says so in the account.
        for first, second in zip(before, self._send_reads(reads), strict=True):
            self._played.early_reads[first.turn] = first.run, second.run
        self._let_all_leave()
