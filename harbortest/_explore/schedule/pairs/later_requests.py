"""Makes a request that a conversation has not come to yet, from the one that a lone caller sent.

In "create, archive, read", A's own archiving hides B's. So A must read before the conversation gets to that turn.
The lone caller's read is taken, and each of that caller's values is replaced by the one that A has sent in its place.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from ...._checks.canaries import canary_of
from ...._identity import SCOPES, Identity
from ...replies.handles import find_handles, swapped
from ...replies.places import leaves, replaced, value_at
from ..requests import OpenRequest, in_text, text_in
from ..visitor import Visitor

_PLAIN = (str, bytes, int, float, UUID, type(None))


def later_request(turn: int, alone: Sequence[Visitor], who: Identity, sent: Sequence[Any]) -> Any | None:
    """Return a caller's request for a turn, given those ``sent`` so far, or ``None`` if they don't tell all of it."""
    visits = [visitor for visitor in alone if len(visitor.requests) >= turn]
    if len(visits) < 2:
        return None
    model, *others = visits
    request = OpenRequest(model.requests[turn - 1])
    if request.clients or not all(isinstance(value, _PLAIN) for _, value in leaves(request.data)):
        return None  # An object could sign the caller in as the lone one.
    present = _present_words(model, sent)
    rename = partial(in_text, partial(_renamed, _names_of(model.who, who)))

    handles = []
    for other in others:
        others_data = OpenRequest(other.requests[turn - 1]).data
        found = find_handles(request.data, others_data)
        explained = {spot.place for handle in found for spot in handle.spots}
        for place, value in leaves(request.data):
            if value != value_at(others_data, place) and place not in explained and rename(value) == value:
                return None
        for handle in found:
            if handle.own in present:
                handles.append(handle._replace(other=present[handle.own]))
            elif rename(handle.own) == handle.own:
                return None
    data = swapped(request.data, handles)
    return request.with_data(replaced(data, {place: rename(value) for place, value in leaves(data)}))


def _present_words(model: Visitor, sent: Sequence[Any]) -> dict[str, str]:
    """Return, for each word that the lone caller had sent by now, the word that stands in its place."""
    present: dict[str, str] = {}
    for old, new in zip(model.requests, sent, strict=False):
        old_data = OpenRequest(old).data
        for word in re.findall(r"[\w.~+-]+", text_in(old_data)):  # A counter may have given both the same id.
            present.setdefault(word, word)
        present.update((handle.own, handle.other) for handle in find_handles(old_data, OpenRequest(new).data))
    return present


def _names_of(old: Identity, new: Identity) -> dict[str, str]:
    names = {canary_of(old._texts[:depth]): canary_of(new._texts[:depth]) for depth in range(1, len(SCOPES) + 1)}
    return names | dict(zip(old._texts, new._texts, strict=True))


def _renamed(names: dict[str, str], text: str) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)
