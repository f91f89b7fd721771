"""Counts how often a tool has changed the world in a turn."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl

from ..._http.destinations import Destination
from ..replies.wording import opened_leaves, text_of
from .promises import Promises
from .turns import MadeCall, Turn
from .usual import Usual

_STANDARD_KEYS = ("idempotencykey", "xidempotencykey")
READING_METHODS = ("GET", "HEAD", "OPTIONS")


class Effect:
    """A tool that changes the world. ``key`` names its idempotency key, if that isn't the standard one."""

    def __init__(self, tool: str, key: str | None, usual: Usual) -> None:
        self.tool = tool
        self._key_names = _STANDARD_KEYS if key is None else (_plain(key),)
        self._usual = usual
        own_calls = [made for turn in usual.turns for made in turn.calls_of(tool)]
        self._usual_inner_calls = min((len(made.inner) for made in own_calls if made.inner), default=1)
        self._last_destinations = {_destination_of(last) for made in own_calls for last in _writes_of(made)[-1:]}
        """Where its calls write last. An earlier request may only fetch a token, which a retry may do again."""
        self._usual_writes = max([1, *map(self._writes_in, own_calls)])

    def calls_that_took_effect(self, turn: Turn) -> list[MadeCall]:
        """Return the calls that reached the world, whether or not the agent knows that they did."""
        return [made for made in turn.calls_of(self.tool) if self._took_effect(made)]

    def count(self, turn: Turn) -> int:
        """Return how often it happened in a turn."""
        return self.count_in(self.calls_that_took_effect(turn))

    def count_in(self, calls: list[MadeCall], after: Iterable[MadeCall] = ()) -> int:
        """Calls with equal keys are one effect. One with a key of the earlier calls in ``after`` is none."""
        distinct = {self.key_of(made) or made for made in calls}.difference(map(self.key_of, after))
        return len(distinct) + sum(map(self._repeats_within, calls))

    def added_by(self, turn: Turn, earlier: Turn) -> int:
        """Return how often it happened in a turn, on top of what an earlier one had done."""
        return self.count_in(self.calls_that_took_effect(turn), after=self.calls_that_took_effect(earlier))

    def has_spent_key(self, turn: Turn, earlier: Turn) -> bool:
        """Tell whether a turn has used, with other arguments, a key that took effect in an earlier one."""
        spent = {self.key_of(made): made.words_sent for made in self.calls_that_took_effect(earlier)}
        calls = [made for made in self.calls_that_took_effect(turn) if self.key_of(made)]
        return any(spent.get(self.key_of(made), made.words_sent) != made.words_sent for made in calls)

    def usual_counts(self, turn: Turn) -> list[int]:
        """Return how often it happened in each usual turn like this one."""
        return [self.count(each) for each in self._usual.like(turn)]

    def shortfall(self, turn: Turn) -> int:
        """Return how much less often it happened than it always does."""
        return min(self.usual_counts(turn), default=0) - self.count(turn)

    def key_of(self, made: MadeCall) -> tuple[str, ...]:
        """Return the key of a call, or else of the requests that it made. It is empty if there is none."""
        own = tuple(self._values_under_the_key(made.arguments))
        if own:
            return own
        of_calls = [value for inner in made.inner for value in self.key_of(inner)]
        of_requests = [value for request in made.requests for value in self._values_under_the_key(request)]
        return tuple(dict.fromkeys(of_calls + of_requests))

    def _repeats_within(self, made: MadeCall) -> int:
        """Count the extra writes of a function that has lost a reply and has tried again by itself."""
        faults = (each.call.fault for each in (made, *made.inner))
        has_lost_a_reply = any(fault is not None and not fault.is_before_effect for fault in faults)
        if not has_lost_a_reply or any(self._values_under_the_key(made.arguments)):
            return 0
        return max(self._writes_in(made) - self._usual_writes, 0)

    def _writes_in(self, made: MadeCall) -> int:
        """Count a call's requests that change the world. Those with equal keys are one."""
        writes = [request for request in _writes_of(made) if _destination_of(request) in self._last_destinations]
        return len({tuple(self._values_under_the_key(request)) or id(request) for request in writes})

    def _values_under_the_key(self, arguments: object) -> Iterator[str]:
        for place, value in opened_leaves(arguments):
            if value not in (None, "") and any(_plain(str(step)) in self._key_names for step in place):
                yield text_of(value)
            elif place == ("url",):
                query = parse_qsl(text_of(value).partition("?")[2])
                yield from (given for name, given in query if _plain(name) in self._key_names)

    def _took_effect(self, made: MadeCall) -> bool:
        if any(inner.call.fault is not None for inner in made.inner):
            # It may have swallowed its request's error. Or only its first request, for a token, got through.
            return sum(map(_reached_the_world, made.inner)) >= self._usual_inner_calls
        return _reached_the_world(made)


def required_effects(promises: Promises, usual: Usual) -> list[Effect]:
    """Return the effects that the test has named, and hasn't called optional."""
    return [Effect(tool, key, usual) for tool, key in promises.effects.items() if tool not in promises.optional]


def _writes_of(made: MadeCall) -> list[dict[str, Any]]:
    return [request for request in made.requests if request["method"] not in READING_METHODS]


def _destination_of(request: dict[str, Any]) -> Destination:
    return Destination.of(request["method"], request["url"]).without_ids()


def _reached_the_world(made: MadeCall) -> bool:
    """A fault says when it came. The call's error can't: it may raise after its effect, or return a 503's body."""
    fault = made.call.fault
    if fault is None or not fault.has_fired:
        return made.call.error is None
    if not fault.is_before_effect:
        return True
    return not fault.raises and made.call.error is None  # A slow call goes on, and so does a cancelled sync one.


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
