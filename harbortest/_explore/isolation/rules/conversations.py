"""The test's own ``make_input`` doesn't raise, unless the scenario has given it cause.

Fails: a conversation that reads ``reply["thread"]`` from a reply that worked, and has no such key.
Passes: the same line at the reply of a run that an injected fault has broken.
"""

from collections.abc import Iterator
from functools import partial

from ...account.excuses import Excuse
from ...schedule.played import PlayedVisits
from ...schedule.visitor import Visitor
from ...schedule.working import events_by_run
from ...trial.findings import Finding, Shrinking
from .base import IsolationRule
from .working import has_changed_requests

CONVERSATION = "conversation"


class ConversationsDoNotRaise(IsolationRule):
    """An error that a lone caller meets is raised as the test's own. Any other is shown with its scenario."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield each error, with its excuse if it has one."""
        for visitor in played.visitors.values():
            error = visitor.input_error
            if error is None:
                continue
            if not visitor.runs and not played.scenario.family.has_odd_ids:
                raise error  # No reply can be the cause.
            describe = partial(played.describe, "make_input raised", played.trial.describe_error(error))
            finding = Finding(CONVERSATION, describe, type(error).__name__, shrinking=Shrinking.NEVER, error=error)
            if self._had_cause(played, visitor):
                finding.excuse = Excuse.CONVERSATION_ENDED
            elif not played.scenario.family.is_alone:  # It may have seen what another did, so the scenario matters.
                finding.error = None
                finding.shrinking = Shrinking.FULLY
            elif isinstance(error, AssertionError):  # unittest would cut its traceback off at the kit's first frame.
                finding.error = None
            yield finding

    def _had_cause(self, played: PlayedVisits, visitor: Visitor) -> bool:
        scenario = played.scenario
        if scenario.family.has_odd_ids or not scenario.is_faultless or has_changed_requests(scenario, visitor):
            return True
        # If that run has no excuse, it is reported itself.
        events = events_by_run(played.events)
        return any(self.setting.working.problem_of(run, events[run]) for run in visitor.runs)
