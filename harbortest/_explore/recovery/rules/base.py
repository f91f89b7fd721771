"""What every rule of ``assertRecovers`` is given."""

from ...._tools.failures import ErrorClass
from ...account.account import Account
from ...replies.facts import facts_of
from ...scenario.scenario import Error
from ...schedule.working import Problem, status_of_run
from ...trial.findings import Rule
from ..played import PlayedRecovery
from ..promises import Promises
from ..turns import Turn
from ..usual import Usual, answers_of


class RecoveryRule(Rule[PlayedRecovery]):
    """:mod:`...trial.findings` says what a rule must do. ``errors`` are those that the test chose, if it did."""

    def __init__(self, promises: Promises, usual: Usual, account: Account, errors: list[Error] | None) -> None:
        self.promises = promises
        self.usual = usual
        self.account = account
        self._chosen_errors = errors or []

    def problem_of(self, turn: Turn) -> Problem | None:
        """Return how a turn failed, if it did. After a fault, an error in the log is to be expected."""
        events = turn.events if self.promises.has_ok else []
        try:
            return self.promises.working.problem_of(turn.run, events)
        except Exception:  # The test's ok= has worked on the usual answers, so this one lacks what it looks for.
            return Problem("not_ok", "gave a result that ok= rejects")

    def how_it_failed(self, turn: Turn) -> str:
        """Finish the sentence "The turn ...", or return nothing if it worked."""
        if self.problem_of(turn) is None:
            return ""
        if turn.run.error is not None:
            return f"raises {type(turn.run.error).__name__}"
        if turn.has_failed:
            return f"is answered {status_of_run(turn.run)}"
        return "gets a result that ok= rejects"

    def is_plainly_failed(self, turn: Turn) -> bool:
        """Tell whether a client needs no reading of the answer's words to see that a turn has failed."""
        return turn.has_failed or self.problem_of(turn) is not None

    def may_be_sent_again(self, turn: Turn) -> bool:
        """Tell whether a client has reason to repeat a turn. The usual answer with a warning added gives it none."""
        return self.is_plainly_failed(turn) or bool(answers_of(self.usual.like(turn)).missing_from(turn.words))

    def usually_works(self, turn: Turn) -> bool:
        """Tell whether the turns like this one work when there is no fault."""
        like = self.usual.like(turn)
        return bool(like) and not any(each.has_failed and self.problem_of(each) for each in like)

    def could_not_have_noticed(self, turn: Turn) -> bool:
        """Tell whether a turn's fault is a reply cut short, and nothing says that the agent can see that.

        It can if the test asked for this fault, and a whole stream's last item has a field that its first lacks.
        """
        made = turn.faulted_calls[0]
        if not made.suffers(ErrorClass.CUT_SHORT):
            return False
        if ErrorClass.CUT_SHORT not in self._chosen_errors:
            return True
        streams = [usual.call.items for usual in self.usual.counterparts(turn, made)]
        return not any(_fields_of(items[-1]) - _fields_of(items[0]) for items in streams if items)


def _fields_of(item: object) -> set[object]:
    return {fact.field for fact in facts_of(item) if fact.value is not None}
