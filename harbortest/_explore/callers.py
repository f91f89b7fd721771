"""Makes the pairs of callers whose isolation is tested."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from .._arguments import several
from .._identity import SCOPES, Identity, are_apart, as_identity

Pair: TypeAlias = tuple[Identity, Identity]
Pairs: TypeAlias = dict[str, Callable[[], Pair]]
"""Makers of pairs, by the name that a replay string uses."""

_NAMES, _OTHER_NAMES = ("acme", "ann", "chat"), ("globex", "bob", "talk")
_SEPARATORS = {"colon": ":", "slash": "/", "dash": "-", "underscore": "_", "dot": ".", "nothing": ""}
_serials = itertools.count(1)  # State kept in a module must not know a caller from an earlier trial.


def _differing_in(place: int, as_prefix: bool = False) -> Pair:
    serial = f"{next(_serials):04}"
    first = [name + serial for name in _NAMES]
    second = first.copy()
    second[place] = f"{first[place]}x" if as_prefix else _OTHER_NAMES[place] + serial
    return Identity(*first), Identity(*second)


def _joining_alike(one: int, other: int, separator: str) -> Pair:
    """Return ``k:k``, ``k`` and ``k``, ``k:k``, which join to the same string in either order."""
    word = f"k{next(_serials):04}"
    first, second = [word] * len(SCOPES), [word] * len(SCOPES)
    first[one] = second[other] = word + separator + word
    return Identity(*first), Identity(*second)


def plain_pairs(guarded: int) -> Pairs:
    """Return a pair that differs in exactly one id, for each guarded boundary."""
    return {SCOPES[place]: partial(_differing_in, place) for place in range(guarded)}


def lookalike_pairs(guarded: int) -> Pairs:
    """Return pairs whose ids a careless key would confuse."""
    pairs: Pairs = {f"{SCOPES[place]}:prefix": partial(_differing_in, place, True) for place in range(guarded)}
    for name, separator in _SEPARATORS.items():
        for one, other in ((0, 1), (1, 2), (0, 2)):
            if one < guarded:
                pairs[f"{SCOPES[one]}:{name}:{SCOPES[other]}"] = partial(_joining_alike, one, other, separator)
    return pairs


def given_pairs(identities: Iterable[object], guarded: int) -> Pairs:
    """Return each ordered pair of the user's identities that crosses the scope."""
    callers = enumerate(dict.fromkeys(map(as_identity, several(identities))))
    pairs: Pairs = {
        f"{i}-{j}": partial(tuple, (first, second))  # type: ignore[misc]
        for (i, first), (j, second) in itertools.permutations(callers, 2)
        if are_apart(first, second, guarded)
    }
    if not pairs:
        needed = " or ".join(SCOPES[:guarded])
        raise ValueError(f"No two of the identities cross the scope. Give at least two that differ in {needed}.")
    return pairs
