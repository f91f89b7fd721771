"""Every visit ends, within ``timeout`` and without a deadlock.

Fails: a lock that an error path never releases, so that the next caller waits for ever.
Passes: the same lock in a ``with`` block.
"""

from collections.abc import Iterator
from functools import partial

from ...account.excuses import Excuse
from ...schedule.played import PlayedVisits
from ...trial.findings import Finding, Shrinking
from .base import IsolationRule


class NothingHangs(IsolationRule):
    """Reports the hang with which the player gave a trial up."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield the hang, if there was one."""
        if played.has_lost_a_worker:
            # Nobody's data can reach a caller who gets no answer. Whether the agent recovers is another check.
            yield Finding("hang", partial(played.describe, "a worker died"), excuse=Excuse.WORKER_KILLED)
        if played.hang is not None:
            # Each try takes seconds. Only after a fault is it plain which visits to keep.
            is_worth_a_try = played.hang.is_deadlock and not played.scenario.is_faultless
            describe = partial(played.describe, "the agent hung", str(played.hang))
            yield Finding("hang", describe, shrinking=Shrinking.ONCE if is_worth_a_try else Shrinking.NEVER)
