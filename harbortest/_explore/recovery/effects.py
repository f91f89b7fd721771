"""Counts how often a tool has changed the world in a turn."""

from collections.abc import Iterator
from urllib.parse import parse_qsl

from ..replies.wording import opened_leaves, text_of
from .turns import MadeCall, Turn
from .usual import Usual

_STANDARD_KEYS = ("idempotencykey", "xidempotencykey")


class Effect:
    """A tool that changes the world. ``key`` names its idempotency key, if that isn't the standard one."""

    def __init__(self, tool: str, key: str | None, usual: Usual) -> None:
        self.tool = tool
        self._key_names = _STANDARD_KEYS if key is None else (_plain(key),)
        self._usual = usual
        own_calls = (made for turn in usual.turns for made in turn.calls_of(tool))
        self._usual_inner_calls = min((len(made.inner) for made in own_calls if made.inner), default=1)

    def calls_that_took_effect(self, turn: Turn) -> list[MadeCall]:
        """Return the calls that reached the world, whether or not the agent knows that they did."""
        return [made for made in turn.calls_of(self.tool) if self._took_effect(made)]

    def count(self, turn: Turn) -> int:
        """Return how often it happened. Calls with equal keys are one effect."""
        return len({self.key_of(made) or made for made in self.calls_that_took_effect(turn)})

    def usual_counts(self, turn: Turn) -> list[int]:
        """Return how often it happened in each usual turn like this one."""
        return [self.count(each) for each in self._usual.like(turn)]

    def key_of(self, made: MadeCall) -> tuple[str, ...]:
        """Return the key of a call, or else of the requests that it made. It is empty if there is none."""
        own = tuple(self._values_under_the_key(made))
        return own or tuple(dict.fromkeys(value for inner in made.inner for value in self.key_of(inner)))

    def _values_under_the_key(self, made: MadeCall) -> Iterator[str]:
        for place, value in opened_leaves(made.arguments):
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


def _reached_the_world(made: MadeCall) -> bool:
    """The fault decides where there is one. A call that fails at the wire may return, and one that raises may act."""
    fault = made.call.fault
    if fault is None or not fault.has_fired:
        return made.call.error is None
    if not fault.is_before_effect:
        return True
    return not fault.raises and made.call.error is None  # A slow call goes on, and so does a cancelled sync one.


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
