"""What each turn does when nothing goes wrong, which is all that a turn after a fault is compared with."""

from collections import defaultdict

from ..replies.facts import Fact, Facts, SteadyFacts
from ..replies.wording import UsualAnswers, floats_in
from ..scenario.scenario import A, Visit
from .noise import Noise
from .played import PlayedRecovery
from .turns import MadeCall, Turn


class Usual:
    """The trials with no fault. In each, A visits, A visits again, and B visits. It is empty until they are over."""

    def __init__(self) -> None:
        self.trials: list[PlayedRecovery] = []
        self.turns: list[Turn] = []
        self.calls_in_a_visit = 0
        self.most_turns = 0
        self.stream_lengths: dict[str, int] = {}
        """By tool, how many items were read of its shortest stream."""
        self._by_number: defaultdict[int, list[Turn]] = defaultdict(list)

    def learn(self, trials: list[PlayedRecovery], whole_length: int) -> None:
        """Take the trials, whose visits may have left before the ``whole_length`` of their conversation."""
        self.trials = trials
        self.turns = [turn for played in trials for turn in played.turns]
        for turn in self.turns:
            self._by_number[turn.number].append(turn)
        self.most_turns = max(whole_length, *self._by_number)
        self.calls_in_a_visit = sum(seen.visit == A for seen in trials[0].faults.seen)
        for made in self.calls:
            if length := len(made.call.items or ()):
                self.stream_lengths[made.tool] = min(length, self.stream_lengths.get(made.tool, length))

    @property
    def calls(self) -> list[MadeCall]:
        """Every call of every turn."""
        return [made for turn in self.turns for made in turn.calls]

    def at(self, turn: Turn) -> list[Turn]:
        """Return the turns at the same place in any visit. What they all have doesn't depend on what came before."""
        return self._by_number[turn.number]

    def like(self, turn: Turn) -> list[Turn]:
        """Return the turns at the same place in a visit of the same kind: a caller's first, or a later one."""
        return [each for each in self.at(turn) if _is_first(each.visit) == _is_first(turn.visit)]

    def tools_of(self, turn: Turn) -> set[str]:
        """Return the tools that a turn always calls. A worker's batch may come only after the last visit."""
        like = self.like(turn)
        called = [each.tools for each in like if each.visit == turn.visit] or [each.tools for each in like]
        if not called:
            return set()
        return set.intersection(*called)

    def dropped_by(self, turns: list[Turn], tools: set[str]) -> set[str]:
        """Return those of ``tools`` that these turns never call, unless an unusual tool may have taken their place."""
        called = {tool for turn in turns for tool in turn.tools}
        if called - {made.tool for made in self.calls}:
            return set()
        return tools - called

    def missing_from_answer(self, turn: Turn) -> list[Fact]:
        """Return the words that a turn's answer lacks, of those that it has in every usual visit."""
        return answers_of(self.at(turn)).missing_from(turn.words)

    def counterparts(self, turn: Turn, made: MadeCall) -> list[MadeCall]:
        """Return the calls that stand where ``made`` does, in the turns like this one."""
        index = turn.calls_of(made.tool).index(made)
        return [other for each in self.like(turn) for other in each.calls_of(made.tool)[index : index + 1]]

    def is_answered_as_usual(self, turn: Turn) -> bool:
        """Tell whether a turn's answer is one of the usual ones, but for its ids and times."""
        if not self._is_comparable(turn):
            return False
        answers, words = self._without_noise(turn, turn.words)
        return answers.has(words)

    def says_nothing_new(self, turn: Turn, words: Facts) -> bool:
        """Tell whether each of these words of a turn's is in some usual answer, so that nothing tells of a failure."""
        if not self._is_comparable(turn):
            return False
        answers, words = self._without_noise(turn, words)
        return not answers.new_in(words)

    def _without_noise(self, turn: Turn, words: Facts) -> tuple[UsualAnswers, Facts]:
        like = self.like(turn)
        noise = Noise(like)
        return UsualAnswers(noise.taken_out_of(each, each.words) for each in like), noise.taken_out_of(turn, words)

    def _is_comparable(self, turn: Turn) -> bool:
        """Words mask every float. So an answer whose amount has changed, where that never varies, is not compared."""
        like = self.like(turn)
        if not like or turn.has_failed or not turn.is_readable:
            return False
        steady = SteadyFacts(floats_in(like[0].facts), floats_in(like[-1].facts))
        return not steady.change_in(floats_in(turn.facts)).gained


def answers_of(turns: list[Turn]) -> UsualAnswers:
    """Return the answers of these turns."""
    return UsualAnswers(turn.words for turn in turns)


def _is_first(visit: Visit) -> bool:
    return visit.number == 1
