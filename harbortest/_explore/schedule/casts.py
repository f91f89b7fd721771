"""Gives each caller of a scenario their ids.

The kit's own ids carry a serial number, so that state kept in a module never knows a caller from an
earlier trial. A cast is named for how its callers differ:

``user``
    Only in that id. ``user+`` also differs in the ids inside it, so ``tenant+`` is a cast of strangers.
``alone``, ``alone:user``
    One caller for each trial. All are like the first but for that id.
``user:case``, ``join:colon``
    Ids that a careless key or query would confuse: see :mod:`.lookalikes`.
``0-1``
    Two of the test's own ``identities``.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

from ..._arguments import several
from ..._checks.scanning import lower
from ..._identity import SCOPES, Identity, are_apart, as_identity
from ..scenario.scenario import Callers, Cast
from .ids import NAMES, OTHER_NAMES, WORD_END, WORD_START, new_serial
from .lookalikes import lookalike_casts

_MADE_UP_ID = rf"(?:{'|'.join(NAMES + OTHER_NAMES)})\d{{4,}}"
_SHORTEST_TRACEABLE_ID = 6  # With a digit too, it won't turn up by chance as "acme" or "17" would.


class Casts:
    """The casts of one check. ``scope_depth`` is how many of a caller's ids its scope takes in."""

    def __init__(self, identities: Iterable[object] | None, scope_depth: int) -> None:
        self.are_given = identities is not None
        self.boundaries: list[Cast] = []
        """The casts for ordinary scenarios, from the outermost boundary to the innermost."""
        self.alone: list[Cast] = []
        """One caller, and then for each boundary another who differs from the first across it."""
        self.lookalikes: list[Cast] = []
        self.untraceable_ids: list[str] = []
        """The given ids that are too plain to be looked for in text."""
        self._owners: defaultdict[str, list[Identity]] = defaultdict(list)
        """By each id that can be looked for, in lower case, the callers who have it."""
        self._boundary_of_alone: dict[Cast, Cast] = {}
        self._scope_depth = scope_depth
        self._lacking: list[int] = []
        if identities is None:
            self._make_up(scope_depth)
            pattern = _MADE_UP_ID
        else:
            self._take_given(list(dict.fromkeys(map(as_identity, several(identities)))), scope_depth)
            pattern = "|".join(map(re.escape, sorted(self._owners, key=len, reverse=True))) or "(?!)"
        self._id_pattern = re.compile(f"{WORD_START}(?:{pattern}){WORD_END}", re.IGNORECASE)
        self._rough_id_pattern = re.compile(pattern)

    def __iter__(self) -> Iterator[Cast]:
        for cast in (*self.boundaries, *self.alone, *self.lookalikes):
            yield cast
            if cast.strangers is not None:
                yield cast.strangers

    def leave_out(self, places: list[int]) -> None:
        """Take it that the product lacks these ids, so that callers who differ in one differ in those inside it too."""
        self._lacking = places
        for casts, offset in ((self.boundaries, 0), (self.alone, 1)):
            for place in places:
                if place < self._scope_depth:
                    casts[place + offset] = replace(casts[place + offset], strangers=None)
        self.lookalikes = lookalike_casts(self._scope_depth, places)

    def meeting_of(self, alone: Cast) -> Cast:
        """Return the cast in which the caller of an ``alone`` cast meets the first one."""
        return self._boundary_of_alone.get(alone, self.boundaries[0])

    def with_a_stranger_third(self, cast: Cast) -> Cast:
        """Return a cast in which A and B are as in this one, and the later callers are like its strangers."""
        if cast.strangers is None or cast.name not in SCOPES:
            return cast
        place = SCOPES.index(cast.name)
        return replace(cast, make_callers=lambda: self._callers(place, place + 1, new_serial(), 0, first_stranger=2))

    def ids_in(self, text: str) -> list[str]:
        """Return the callers' ids that stand in a text as whole words."""
        # Most of a prompt is no id, and a search with no look-behind and in one letter case skips that much faster.
        starts = (found.start() for found in self._rough_id_pattern.finditer(lower(text)))
        words = (found[0] for start in starts if (found := self._id_pattern.match(text, start)))
        return [word for word in dict.fromkeys(words) if word.lower() in self._owners]

    def owners_of(self, id: str) -> list[Identity]:
        """Return the callers who have an id."""
        return self._owners.get(id.lower(), [])

    def has_anothers_id(self, who: Identity) -> bool:
        """Tell whether the kit has given a caller's user or session id to somebody under another owner too."""
        if self.are_given:
            return False  # The test chose these callers, so the service must take them.
        return any(are_apart(other, who, place) for place in (1, 2) for other in self.owners_of(who._texts[place]))

    def _make_up(self, scope_depth: int) -> None:
        serial_of_alone = cache(new_serial)
        self.alone.append(Cast("alone", lambda: self._callers(0, 1, serial_of_alone(), 0)))
        for place, scope in enumerate(SCOPES[:scope_depth]):
            self.boundaries.append(self._cast(scope, place, new_serial, first=0))
            # The lone caller of alone:user is the B of user.
            self.alone.append(self._cast(f"alone:{scope}", place, serial_of_alone, first=1))
            self._boundary_of_alone[self.alone[-1]] = self.boundaries[-1]
        self.lookalikes = lookalike_casts(scope_depth)

    def _cast(self, name: str, place: int, make_serial: Callable[[], str], first: int) -> Cast:
        """Return the cast whose callers differ in the id at ``place``, with its strangers."""
        strangers = None
        if place + 1 < len(SCOPES):  # No id is inside the session's.
            strangers = Cast(
                f"{name}+", lambda: self._callers(place, len(SCOPES), make_serial(), first), are_interchangeable=True
            )
        return Cast(name, lambda: self._callers(place, place + 1, make_serial(), first), strangers, True)

    def _callers(self, start: int, end: int, serial: str, first: int, first_stranger: float = math.inf) -> Callers:
        """Return callers who differ from the first in the ids from ``start`` to before ``end``, or to the last."""
        if start in self._lacking:
            end = len(SCOPES)

        @cache
        def caller(number: int) -> Identity:
            ids = [name + serial for name in NAMES]
            if first + number > 0:
                # B keeps A's serial, which reads well in a message, unless it is to share no id with any earlier B.
                is_plain_b = first + number == 1 and end == start + 1
                own_serial = serial if is_plain_b else new_serial()
                own = slice(start, end if number < first_stranger else None)
                ids[own] = [name + own_serial for name in OTHER_NAMES[own]]
            who = Identity(*ids)
            for each in ids:
                self._owners[each].append(who)
            return who

        return caller

    def _take_given(self, callers: list[Identity], scope_depth: int) -> None:
        """Make a cast of each ordered pair that crosses the scope."""
        pairs = {
            f"{i}-{j}": (first, second)
            for (i, first), (j, second) in itertools.permutations(enumerate(callers), 2)
            if are_apart(first, second, scope_depth)
        }
        if not pairs:
            needed = " or ".join(SCOPES[:scope_depth])
            raise ValueError(f"No two of the identities cross the scope. Give at least two that differ in {needed}.")
        self.boundaries = [Cast(name, partial(_given, *pair)) for name, pair in pairs.items()]
        name, (first, second) = next(iter(pairs.items()))
        self.alone = [Cast("alone", partial(_given, first, second)), Cast(f"alone:{name}", partial(_given, second))]
        for who in callers:
            for each in who._texts:
                if len(each) >= _SHORTEST_TRACEABLE_ID and each.isascii() and any(map(str.isdigit, each)):
                    self._owners[each.lower()].append(who)
        for who in callers:
            for each in who._texts[:scope_depth]:
                is_common = all(each in other._texts for other in callers)
                if not self.owners_of(each) and not is_common and each not in self.untraceable_ids:
                    self.untraceable_ids.append(each)


def _given(*callers: Identity) -> Callers:
    """The last stands for any further caller."""
    return lambda number: callers[min(number, len(callers) - 1)]
