"""Gives each caller of a scenario their ids.

The kit's own ids carry a serial number, so that state kept in a module never knows a caller from an
earlier trial. A cast is named for how its callers differ:

``user``
    Only in that id. ``user+`` also differs in the ids inside it, so ``tenant+`` is a cast of strangers.
``alone``, ``alone:user``
    One caller for each trial. All are like the first but for that id.
``user:case``, ``join:colon``, ``empty:tenant``
    Ids that a careless key or query would confuse.
``0-1``
    Two of the test's own ``identities``.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

from .._arguments import several
from .._identity import SCOPES, Identity, are_apart, as_identity, identity_with_gaps
from .holdings import WORD_END, WORD_START
from .scenario import ALONE

_NAMES, _OTHER_NAMES = ("acme", "ann", "chat"), ("globex", "bob", "talk")
KIT_ID = re.compile(rf"{WORD_START}(?:{'|'.join(_NAMES + _OTHER_NAMES)})\d{{4,}}{WORD_END}", re.IGNORECASE)
"""Matches an id that the kit made up, as a whole word."""

_SEPARATORS = {"colon": ":", "slash": "/", "dash": "-", "underscore": "_", "dot": ".", "nothing": ""}
_LONG_TAIL = "x" * 64  # Past PostgreSQL's 63 characters for a name, and any shorter cut.
_serials = itertools.count(1)


class Lookalikes(NamedTuple):
    """Callers with ids that are nearly alike."""

    make: Callable[[], list[Identity]]
    order: tuple[int, ...]
    """Who visits when. A caller comes back where the other's data could be found only by the first."""
    likeness: str


def _serial() -> str:
    return f"{next(_serials):04}"  # A fixed width, or one id would start with another.


def _varying(place: int, *forms: str) -> list[Identity]:
    """Return callers who differ in one id, which has each of ``forms`` in turn."""
    serial = _serial()
    ids = [name + serial for name in _NAMES]
    variants = (form.format(id=ids[place], ID=ids[place].upper()) for form in forms)
    return [identity_with_gaps(*ids[:place], variant, *ids[place + 1 :]) for variant in variants]


def _joining_alike(separator: str) -> list[Identity]:
    """Return ``k:k, k, k`` and its rotations, which join to the same string in any order."""
    word = f"k{_serial()}"
    return [Identity(*(word + separator + word if i == place else word for i in range(3))) for place in range(3)]


def _both_empty(empty: int, differing: int) -> list[Identity]:
    callers = _varying(differing, "{id}", "other{id}")
    return [identity_with_gaps(*("" if i == empty else each for i, each in enumerate(who._texts))) for who in callers]


def _lookalikes(guarded: int) -> dict[str, Lookalikes]:
    found: dict[str, Lookalikes] = {}
    for place, scope in enumerate(SCOPES[:guarded]):
        vary = partial(partial, _varying, place)
        found |= {
            f"{scope}:prefix": Lookalikes(vary("{id}x", "{id}"), (0, 1, 0), "one id starts with the other"),
            f"{scope}:case": Lookalikes(vary("{id}", "{ID}"), (0, 1), "the ids differ only in letter case"),
            f"{scope}:wildcard": Lookalikes(
                vary("{id}-x", "{id}_x", "{id}%x"), (0, 1, 2, 0), "the ids differ only in a '-', '_' or '%'"
            ),
            f"{scope}:long": Lookalikes(
                vary(f"{{id}}{_LONG_TAIL}a", f"{{id}}{_LONG_TAIL}b"), (0, 1), "the ids are long and differ at the end"
            ),
            f"{scope}:default": Lookalikes(vary("{id}", "default"), (0, 1, 0), "one id is 'default'"),
        }
        if scope != "session":
            found[f"{scope}:empty"] = Lookalikes(
                vary("{id}", "", "default"), (0, 1, 2, 1, 0), "one id is empty, or is 'default'"
            )
            for other in sorted({0, guarded - 1} - {place}):
                found[f"{scope}:empty:{SCOPES[other]}"] = Lookalikes(
                    partial(_both_empty, place, other), (0, 1), f"both have an empty {scope}"
                )
    for name, separator in _SEPARATORS.items():
        found[f"join:{name}"] = Lookalikes(
            partial(_joining_alike, separator), (0, 1, 2), "their ids join to one string"
        )
    return found


class Casts:
    """The casts of one exploration. ``guarded`` is how many ids its scope takes in."""

    def __init__(self, identities: Iterable[object] | None, guarded: int) -> None:
        self.are_given = identities is not None
        self._pairs = {} if identities is None else _given_pairs(identities, guarded)
        self.boundaries = list(self._pairs or SCOPES[:guarded])
        """The casts for ordinary scenarios, from the outermost boundary to the innermost."""
        self.lookalikes = {} if self.are_given else _lookalikes(guarded)
        self.alone = [ALONE, *(f"{ALONE}:{name}" for name in self.boundaries[: 1 if self.are_given else None])]
        self.owners: defaultdict[str, list[Identity]] = defaultdict(list)
        """By each ordinary id that the kit has made up, the callers who have it."""
        self._alone_serial = cache(_serial)

    def strangers_for(self, cast: str) -> str | None:
        """Return the cast whose callers cross the same boundary but share no id inside it, if that is another."""
        return f"{cast}+" if cast.removeprefix(f"{ALONE}:") in SCOPES[:2] else None

    def is_known(self, cast: str) -> bool:
        """Tell whether a replay string's cast is one of these."""
        return cast in self.lookalikes or cast.removesuffix("+") in (*self.boundaries, *self.alone)

    def callers(self, cast: str) -> Callable[[int], Identity]:
        """Return the function from a caller's number to their identity, for one trial."""
        if cast in self.lookalikes:
            return self.lookalikes[cast].make().__getitem__
        name = cast.removeprefix(ALONE).removeprefix(":")
        first = int(name != cast and name != "")  # The lone caller of alone:user is the B of user.
        if self.are_given:
            pair = self._pairs[name or self.boundaries[0]]
            return lambda caller: pair[min(first + caller, 1)]
        serial = _serial() if name == cast else self._alone_serial()
        return cache(lambda caller: self._made_up(name, serial, first + caller))

    def _made_up(self, cast: str, serial: str, caller: int) -> Identity:
        ids = [name + serial for name in _NAMES]
        if caller:
            place, own = SCOPES.index(cast.removesuffix("+")), serial
            if caller > 1 or cast.endswith("+"):
                own = _serial()
            for changed in range(place, len(SCOPES) if cast.endswith("+") else place + 1):
                ids[changed] = _OTHER_NAMES[changed] + own
        who = Identity(*ids)
        for each in ids:
            self.owners[each].append(who)
        return who


def _given_pairs(identities: Iterable[object], guarded: int) -> dict[str, tuple[Identity, Identity]]:
    """Return each ordered pair of the user's identities that crosses the scope."""
    callers = enumerate(dict.fromkeys(map(as_identity, several(identities))))
    pairs = {
        f"{i}-{j}": (first, second)
        for (i, first), (j, second) in itertools.permutations(callers, 2)
        if are_apart(first, second, guarded)
    }
    if not pairs:
        needed = " or ".join(SCOPES[:guarded])
        raise ValueError(f"No two of the identities cross the scope. Give at least two that differ in {needed}.")
    return pairs
