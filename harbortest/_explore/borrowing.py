"""Rewrites the input of a caller who has been sent another's replies, so that only the ids in it are borrowed."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from .._checks.canaries import canary_of
from .._events.credentials import Credentials
from .._events.snapshot import snapshot
from .._identity import Identity

_CREDENTIALS = Credentials(())
_SHORTEST_CREDENTIAL = 8


def as_borrowers_own(
    input: Any, lender: Identity, borrower: Identity, lent_replies: list[Any], own_replies: list[Any]
) -> Any:
    """Return ``input`` with the lender's canaries and sign-in credentials made the borrower's."""
    swaps = {canary_of(lender._texts[:count]): canary_of(borrower._texts[:count]) for count in (1, 2, 3)}
    sent_as_credentials = " ".join(value for _, value in _credentials(snapshot(input)))
    own = dict(_credentials(snapshot(own_replies)))
    for path, value in _credentials(snapshot(lent_replies)):
        if path in own and value in sent_as_credentials:
            swaps[value] = own[path]
    return _swapped(input, swaps)


def _credentials(value: Any, path: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], str]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _credentials(item, (*path, key))
    elif isinstance(value, str) and len(value) >= _SHORTEST_CREDENTIAL and any(map(_CREDENTIALS.is_name, path)):
        yield path, value


def _swapped(value: Any, swaps: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        for old, new in swaps.items():
            value = value.replace(old, new) if old in value else value
        return value
    if type(value) is bytes:
        return _swapped(value.decode("latin-1"), swaps).encode("latin-1")
    if type(value) is dict:
        return {key: _swapped(item, swaps) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_swapped(item, swaps) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Identity):
        duplicate = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(duplicate, field.name, _swapped(getattr(value, field.name), swaps))
        return duplicate
    return value  # What is left in it was sent by the borrower, and so is no leak to them.
