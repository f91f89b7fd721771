"""The outline of a conversation: which of its turns, stops and calls are worth a scenario of their own.

A check's runs follow the distinct places of the code, and not how often each is reached. So of the
rounds of a place, only the first, the second and the last are picked. And most visits play only the
*short* form of a conversation: up to its last turn that does anything new, and two turns more. A chat
of twenty alike turns so costs little more than one of three. The price is a bug that shows only in a
middle round. A few scenarios play every turn and every round, to catch most of those too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ..._checks.canaries import PREFIX
from ..._context.hooks import TURN
from ..._events.event import Event
from ..replies.places import leaves
from ..scenario.scenario import A, Scenario, Visit
from ..trial.faults import SeenCall, calls_to_fail
from .baton import ReachedStop
from .played import PlayedVisits
from .working import events_by_run

T = TypeVar("T")

_TURNS_AFTER_THE_LAST_NEW = 2  # One to use what the new turn left, and one to show what that did.
_WORD = re.compile(r"\w+")


class Outline:
    """What the first visit of a trial alone shows. Turns are counted from 1."""

    def __init__(self, alone: PlayedVisits) -> None:
        visitor = alone.visitors[A]
        self.turns = len(visitor.runs)
        self.stops = visitor.reached
        """Every stop, in order."""
        self.calls = calls_of(alone, A)
        """Every call that can be failed, in order."""
        by_run = events_by_run(alone.events)
        events = {turn: by_run[run] for turn, run in enumerate(visitor.runs, 1)}
        with_new_call = _turns_with_a_first((seen.turn, place_of_call(seen)) for seen in self.calls)
        with_new_stop = _turns_with_a_first((each.turn, each.place) for each in self.stops if each.stop.moment != TURN)
        calling = {seen.turn for seen in self.calls}
        shapes = [(turn, _shape_of_input(own, makes_calls=turn in calling)) for turn, own in events.items()]
        self.new_turns = with_new_call | with_new_stop | _turns_with_a_first(shapes)
        self.short = self.turns_through(max(self.new_turns, default=1))
        """How many turns most visits play."""
        first_with_canary = next((turn for turn, own in events.items() if _shows_canary(own)), self.turns)
        self.shortest = min(max([*with_new_call, first_with_canary]), self.short)
        """How many turns it takes to make each kind of call and to show a canary. The callers in a crowd play these."""

    def turns_through(self, new_turn: int) -> int:
        """Return how many turns to play for the sake of one that does something new."""
        return min(new_turn + _TURNS_AFTER_THE_LAST_NEW, self.turns)

    def shortened(self, scenario: Scenario, special: Mapping[Visit, int] = {}, *, to: int | None = None) -> Scenario:
        """Return a scenario whose visits play ``to`` turns, by default the short form, but for the ``special`` ones."""
        lengths = ((visit, special.get(visit, to or self.short)) for visit in scenario.visits)
        return scenario._replace(lengths=tuple((visit, turns) for visit, turns in lengths if turns < self.turns))

    def stops_to_try(self, *, within: int) -> list[ReachedStop]:
        """Return the stops, in the first ``within`` turns, that get a scenario or a place in a crowd."""
        stops = [each for each in self.stops if each.turn <= within]
        ordinary = [each for each in stops if not each.is_in_library and each.stop.moment != TURN]
        picked = set(telling_rounds(ordinary, place_of_stop))
        picked.update(_library_awaits(stops))
        for each in stops:
            is_beside_new_turn = not self.new_turns.isdisjoint((each.turn, each.turn + 1))
            if each.stop.moment == TURN and is_beside_new_turn and each.turn < within:
                picked.add(each)
        return [each for each in stops if each in picked]

    def calls_to_try(self) -> list[SeenCall]:
        """Return the calls that are failed."""
        return telling_rounds([seen for seen in self.calls if seen.turn <= self.short], place_of_call)


def calls_of(played: PlayedVisits, visit: Visit) -> list[SeenCall]:
    """Return the calls of one visit that can be failed."""
    return calls_to_fail([seen for seen in played.faults.seen if seen.visit == visit])


def place_of_stop(reached: ReachedStop) -> object:
    """Return what is equal for the rounds of one stop."""
    return reached.place


def place_of_call(seen: SeenCall) -> object:
    """Return what is equal for the rounds of one call."""
    return seen.tool, seen.call.site, seen.path


def telling_rounds(items: list[T], place_of: Callable[[T], object]) -> list[T]:
    """Keep, in order, the first, the second and the last item of each place."""
    rounds = defaultdict(list)
    for index, item in enumerate(items):
        rounds[place_of(item)].append(index)
    kept = {index for indexes in rounds.values() for index in (*indexes[:2], indexes[-1])}
    return [items[index] for index in sorted(kept)]


def first_rounds(items: Iterable[T], place_of: Callable[[T], object]) -> list[T]:
    """Keep, in order, the first item of each place."""
    firsts: dict[object, T] = {}
    for item in items:
        firsts.setdefault(place_of(item), item)
    return list(firsts.values())


def _library_awaits(stops: list[ReachedStop]) -> list[ReachedStop]:
    """A library awaits many times under one line. Those between two of the user's own stops count as one."""
    picked: dict[object, ReachedStop] = {}
    last_of_line: dict[object, ReachedStop] = {}
    users_place: object = None
    for each in stops:
        if each.is_in_library:
            picked.setdefault((each.place, users_place), each)
            last_of_line[each.place] = each
        elif each.stop.moment != TURN:
            users_place = each.place
    return [*picked.values(), *last_of_line.values()]


def _turns_with_a_first(things: Iterable[tuple[int, object]]) -> set[int]:
    """Return the turns in which something occurs for the first time."""
    return {turn for turn, _ in first_rounds(things, lambda pair: pair[1])}


def _shape_of_input(events: list[Event], makes_calls: bool) -> object:
    """Return a turn's input without what differs between alike turns.

    That is each word with a digit, such as an id. It is prose too if the turn makes recorded calls,
    since then those show whether the words have led anywhere new.
    """
    shape = set()
    for event in events:
        if event._type != "run.started":
            continue
        for path, value in leaves(event._data["input"]):
            text = str(value)
            words = [word for word in _WORD.findall(text) if PREFIX not in word and not any(map(str.isdigit, word))]
            is_prose = " " in text.strip() and "/" not in text  # "GET /notes" is a command.
            if is_prose and makes_calls:
                words = []
            shape.add((tuple(step for step in path if isinstance(step, str)), *words))
    return frozenset(shape)


def _shows_canary(events: list[Event]) -> bool:
    sent = (event._data for event in events if event._type != "run.started")
    return any(PREFIX in str(value) for data in sent for _, value in leaves(data))
