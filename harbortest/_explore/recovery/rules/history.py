"""A conversation's history stays valid: each tool call keeps its result, and no message is empty or added twice.

The kit knows no provider's format. It learns from the usual prompts which fields hold the same ids, such as
``tool_calls.id`` and ``tool_call_id``, and then expects that of every prompt.

Fails: a turn is cancelled during a tool, and the next prompt has the call with no result. Providers refuse such a
prompt, so the thread is lost. Passes: the agent adds a result that says "failed", or drops the call.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from ...replies.handles import holds_a_canary
from ...replies.places import Place, describe_place, without_positions
from ...replies.wording import opened_leaves, words_in
from ...trial.findings import Finding
from ..played import PlayedRecovery
from ..turns import MadeCall, Turn
from .base import RecoveryRule

_REPAIR = (
    "A provider refuses a tool call that has no result, and a result that has no call. Save the two together, or "
    "repair the history before each prompt."
)
_LEAVE_IT_OUT = (
    "Most providers refuse such a history. Save the model's message once it has text. If yours accepts it, pass "
    'known=["empty_message/*"].'
)
_ADD_IT_ONCE = "Add the message before the first attempt, and not in each."
_EMPTY = (None, "")


class _Ids:
    """The ids in one call's arguments: each text under a key that ends in ``id``."""

    def __init__(self, made: MadeCall) -> None:
        self.by_field: defaultdict[Place, Counter[str]] = defaultdict(Counter)
        self.items: defaultdict[Place, set[Place]] = defaultdict(set)
        """By field, the items of lists that have it."""
        for place, value in opened_leaves(made.arguments):
            positions = [index for index, step in enumerate(place) if type(step) is int]
            if positions and isinstance(value, str) and value and str(place[-1]).lower().endswith("id"):
                field = without_positions(place)
                self.by_field[field][value] += 1
                self.items[field].add(place[: positions[-1] + 1])


class _Pair(NamedTuple):
    """Two fields that hold the same ids, or one field, given twice, that holds each id an even number of times."""

    first: Place
    second: Place

    def unpaired(self, ids: _Ids) -> list[str]:
        first = ids.by_field[self.first]
        if self.first == self.second:
            return [each for each, count in first.items() if count % 2]
        second = ids.by_field[self.second]
        return list((first - second) + (second - first))

    def fits(self, usual: list[_Ids]) -> bool:
        if any(map(self.unpaired, usual)):
            return False
        if self.first != self.second and any(ids.items[self.first] & ids.items[self.second] for ids in usual):
            return False  # They are two fields of one message, and not a call and its result.
        # A constant, such as the user's id, would fit too.
        counts = {len(ids.by_field[self.first]) for ids in usual}
        return len(counts) > 1 or max(counts) > 1

    def __str__(self) -> str:
        if self.first == self.second:
            return f"each {describe_place(self.first)} comes twice"
        return f"{describe_place(self.first)} and {describe_place(self.second)} hold the same ids"


class HistoryStaysValid(RecoveryRule):
    """Reads the models' prompts. If no call is marked as a model's, any tool's arguments may be one."""

    _prompted: Sequence[str] = ()

    def learn(self, usual: list[PlayedRecovery]) -> None:
        """Learn each model's pairs."""
        calls = [made for made in self.usual.calls if made.call.spec.kind == "model"]
        calls = calls or [made for made in self.usual.calls if made.call.spec.kind != "memory"]
        ids_by_tool = defaultdict(list)
        for made in calls:
            ids_by_tool[made.tool].append(_Ids(made))
        self._prompted = list(ids_by_tool)
        self._message_fields = {tool: _message_fields_in(calls, tool) for tool in self._prompted}
        self._pairs = {
            tool: [pair for pair in _pairs_in(ids) if self._is_about_calls(pair, tool)]
            for tool, ids in ids_by_tool.items()
        }

    def _is_about_calls(self, pair: _Pair, tool: str) -> bool:
        """Tell a pair of call and result from one of question and answer, since a question may go unanswered.

        A call's id comes from a recorded result, or reaches a prompt within the turn that made it.
        """
        issued = {value for made in self.usual.calls for _, value in opened_leaves(made.result) if type(value) is str}
        for turn in self.usual.turns:
            prompts = [set(_Ids(made).by_field[pair.first]) for made in turn.calls if made.tool == tool]
            has_no_past = turn.number == turn.visit.number == 1
            for ids in prompts:
                if ids & issued or ids - prompts[0] or (ids and has_no_past):
                    return True
        return False

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for the first prompt with a broken pair, and for the first with a message twice."""
        if not played.faulted_turns:
            return
        for tool in self._prompted:
            if finding := self._broken_pair(played, tool):
                yield finding
            turn = played.faulted_turn
            if turn is not None and self._has_message_twice(turn, tool):
                headline = f"after a fault, {tool} was sent the user's message twice"
                yield played.finding("broken_history", headline, advice=_ADD_IT_ONCE)
            if turn is not None and turn.faulted_calls[0].tool == tool and self._has_empty_message(played, tool):
                headline = f"after {tool} had failed, it was sent a history with an empty message"
                yield played.finding("empty_message", headline, advice=_LEAVE_IT_OUT)

    def _broken_pair(self, played: PlayedRecovery, tool: str) -> Finding | None:
        if not self._pairs[tool]:
            return None
        for made in (made for turn in played.turns for made in turn.calls if made.tool == tool):
            ids = _Ids(made)
            for pair in self._pairs[tool]:
                if unpaired := pair.unpaired(ids):
                    headline = f"after a fault, {tool} was sent a history in which a call and its result don't match"
                    evidence = played.trial.safe(f"With no fault, {pair}. Here {unpaired[0]!r} has no partner.")
                    return played.finding("broken_history", headline, evidence, _REPAIR)
        return None

    def _has_empty_message(self, played: PlayedRecovery, tool: str) -> bool:
        fields = self._message_fields[tool]
        calls = [made for turn in played.turns for made in turn.calls]
        return any(field in fields and value in _EMPTY for field, value in _values_in_lists(calls, tool))

    def _has_message_twice(self, turn: Turn, tool: str) -> bool:
        """Only lines that a usual turn's first prompt has are counted, since an error may quote the message too."""
        most: Counter[object] = Counter()
        from_the_start: set[object] = set()
        for usual in self.usual.like(turn):
            prompts = [_lines_with_the_input(made, usual) for made in usual.calls if made.tool == tool]
            from_the_start.update(next(filter(None, prompts), ()))
            for prompt in prompts:
                most |= prompt
        prompts = [_lines_with_the_input(made, turn) for made in turn.calls if made.tool == tool]
        return any(prompt[line] > most[line] for prompt in prompts for line in from_the_start)


def _message_fields_in(usual: list[MadeCall], tool: str) -> set[Place]:
    """Return the fields of a list that hold the callers' messages, and that are never empty."""
    values = _values_in_lists(usual, tool)
    fields = {field for field, value in values if isinstance(value, str) and holds_a_canary(value)}
    return fields - {field for field, value in values if value in _EMPTY}


def _values_in_lists(calls: list[MadeCall], tool: str) -> list[tuple[Place, object]]:
    """Return the values that a tool was sent inside a list, each with its field."""
    leaves = (leaf for made in calls if made.tool == tool for leaf in opened_leaves(made.arguments))
    return [(without_positions(place), value) for place, value in leaves if without_positions(place) != place]


def _pairs_in(usual: list[_Ids]) -> list[_Pair]:
    fields = list(dict.fromkeys(field for ids in usual for field in ids.by_field))
    candidates = [_Pair(*both) for both in combinations(fields, 2)] + [_Pair(field, field) for field in fields]
    return [pair for pair in candidates if pair.fits(usual)]


def _lines_with_the_input(made: MadeCall, turn: Turn) -> Counter[object]:
    """Count the lines of a prompt that hold the caller's message, by their field and their words."""
    texts = (value for _, value in opened_leaves(turn.input) if isinstance(value, str))
    messages = {line.strip() for text in texts for line in text.splitlines() if holds_a_canary(line)}
    counts: Counter[object] = Counter()
    for place, value in opened_leaves(made.arguments):
        if not isinstance(value, str):
            continue
        for line in value.splitlines():
            for message in messages:
                if message in line:
                    # By its distinct words, so that a line which has the message twice is still the same line.
                    words = frozenset(words_in(line, made.callers_ids))
                    counts[without_positions(place), words] += line.count(message)
    return counts
