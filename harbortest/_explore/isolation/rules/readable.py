"""Every part of every output has been read, since a leak could hide in one that wasn't.

Fails: an agent that returns a lazy query, which the kit must not run.
Passes: the same agent, once it returns the rows.
"""

from collections.abc import Iterator

from ...._checks.unreadable import check_readable
from ...schedule.played import PlayedVisits
from ...trial.findings import Finding, Shrinking
from .base import IsolationRule


class OutputsAreRead(IsolationRule):
    """Applies the test that ``assertNoLeaks`` applies."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield the unread parts, as one finding."""
        if failure := check_readable(played.events, self.setting.ignored):
            yield Finding("unread", lambda: failure, shrinking=Shrinking.NEVER)
