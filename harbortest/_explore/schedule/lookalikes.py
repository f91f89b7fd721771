"""Casts whose ids a careless key or query would confuse.

In each, a caller comes back where the other's data could be found only by the one who came first, as
with a scan for a prefix.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial

from ..._identity import SCOPES, Identity, identity_with_gaps
from ..scenario.scenario import Callers, Cast
from .ids import NAMES, new_serial

_SEPARATORS = {"colon": ":", "slash": "/", "dash": "-", "underscore": "_", "dot": ".", "nothing": ""}
_LONG = "{id}" + "x" * 64  # Past PostgreSQL's 63 characters for a name, and any shorter cut.

_FORMS = {
    "prefix": (("{id}x", "{id}"), (0, 1, 0), "one id starts with the other"),
    "case": (("{id}", "{ID}"), (0, 1), "the ids differ only in letter case"),
    "wildcard": (("{id}-x", "{id}_x", "{id}%x"), (0, 1, 2, 0), "the ids differ only in a '-', '_' or '%'"),
    "long": ((f"{_LONG}a", f"{_LONG}b"), (0, 1), "the ids are long and differ at the end"),
    "default": (("{id}", "default"), (0, 1, 0), "one id is 'default'"),
}
"""For each way in which one id can be alike: its forms, who visits when, and the words for a message."""
_PATTERNS = ("prefix", "wildcard")


def lookalike_casts(scope_depth: int, lacking: Collection[int] = ()) -> list[Cast]:
    """Return the casts for a scope that takes in so many ids. No two callers differ only in a ``lacking`` id."""
    places = [place for place in range(scope_depth) if place not in lacking]
    casts = [cast for place in places for cast in _casts_for_one_id(place, places)]
    order = tuple(place for place in range(len(SCOPES)) if place not in lacking)
    if len(order) > 1:
        for name, separator in _SEPARATORS.items():
            make = partial(_joining_alike, separator)
            casts.append(_cast(f"join:{name}", make, order, "their ids join to one string"))
    return [replace(cast, make_callers=partial(_with_fixed_ids, cast.make_callers, lacking)) for cast in casts]


def _with_fixed_ids(make_callers: Callable[[], Callers], lacking: Collection[int]) -> Callers:
    """Give every caller of every trial the same ids in the places that the product lacks.

    An odd id has no serial number. With no tenants, the user ``default`` of two trials is one person, and a database
    that outlives the agent rightly shows them their own data.
    """
    callers = make_callers()

    @cache
    def caller(number: int) -> Identity:
        ids = enumerate(callers(number)._texts)
        return identity_with_gaps(*(NAMES[place] if place in lacking else id for place, id in ids))

    return caller


def _casts_for_one_id(place: int, places: list[int]) -> Iterator[Cast]:
    scope = SCOPES[place]
    for name, (forms, order, likeness) in _FORMS.items():
        cast = _cast(f"{scope}:{name}", partial(_varying, place, *forms), order, likeness)
        yield replace(cast, is_pattern=name in _PATTERNS)
    if scope == "session":
        return  # An empty session id commonly means "start a new one".
    empty = partial(_varying, place, "{id}", "", "default")
    yield _cast(f"{scope}:empty", empty, (0, 1, 2, 1, 0), "one id is empty, or is 'default'")
    for differing in sorted({places[0], places[-1]} - {place}):
        both_empty = partial(_both_empty, place, differing)
        yield _cast(f"{scope}:empty:{SCOPES[differing]}", both_empty, (0, 1), f"both have an empty {scope}")


def _cast(name: str, make: Callable[[], list[Identity]], order: tuple[int, ...], likeness: str) -> Cast:
    return Cast(name, lambda: make().__getitem__, likeness=likeness, order=order)


def _varying(place: int, *forms: str) -> list[Identity]:
    """Return callers who differ in one id, which has each of ``forms`` in turn."""
    serial = new_serial()
    ids = [name + serial for name in NAMES]
    variants = (form.format(id=ids[place], ID=ids[place].upper()) for form in forms)
    return [_with_id(ids, place, variant) for variant in variants]


def _joining_alike(separator: str) -> list[Identity]:
    """Return ``k:k, k, k`` and its rotations, which join to the same string in any order."""
    word = f"k{new_serial()}"
    return [_with_id([word] * len(SCOPES), place, word + separator + word) for place in range(len(SCOPES))]


def _both_empty(empty: int, differing: int) -> list[Identity]:
    return [_with_id(list(who._texts), empty, "") for who in _varying(differing, "{id}", "other{id}")]


def _with_id(ids: list[str], place: int, id: str) -> Identity:
    return identity_with_gaps(*ids[:place], id, *ids[place + 1 :])
