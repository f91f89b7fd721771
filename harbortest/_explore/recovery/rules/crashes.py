"""After a fault the code may give up, but nothing crashes. :mod:`...trial.crash_watch` says what a crash is.

Fails: ``documents = []`` in a handler, and then ``documents[0]``. Passes: a 503 there.
"""

from collections.abc import Iterator

from ...trial.findings import Finding
from ..played import PlayedRecovery
from .base import RecoveryRule


class NothingCrashes(RecoveryRule):
    """Reports each slip, wherever it showed."""

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each crash."""
        for crash in played.crash_watch.crashes(played.faults):
            evidence = played.trial.describe_error(crash.error)
            if played.faults.failed_calls():
                yield played.finding("crash", f"after a fault, the agent had {crash.words}", evidence, crash.advice)
            else:
                yield played.finding("crash", f"with no fault injected, the agent had {crash.words}", evidence)
