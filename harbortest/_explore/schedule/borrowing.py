"""Rewrites the input of a caller who has been sent another's replies, so that only the ids in it are borrowed."""

import copy
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..._checks.canaries import canary_of
from ..._identity import Identity
from ..._redaction.credentials import Credentials
from ..._snapshot.snapshot import snapshot

_CREDENTIALS = Credentials(())
_WORD = re.compile(r"""[^\s;,="']{8,}""")  # Long enough for a token, and parted from a cookie's name.

_Path = tuple[object, ...]


def as_borrowers_own(
    input: Any, lender: Identity, borrower: Identity, lent_replies: list[Any], own_replies: list[Any]
) -> Any:
    """Return ``input`` with the lender's canaries and sign-in credentials made the borrower's.

    A credential is known by where it is sent, since a reply may call it anything.
    """
    swaps = {canary_of(lender._texts[:count]): canary_of(borrower._texts[:count]) for count in (1, 2, 3)}
    sent = " ".join(word for path, word in _words(snapshot(input)) if any(map(_CREDENTIALS.is_name, path)))
    own = dict(_words(snapshot(own_replies)))
    for path, word in _words(snapshot(lent_replies)):
        if path in own and word in sent:
            swaps[word] = own[path]
    jars = {
        id(lent.cookies): mine.cookies
        for lent, mine in zip(lent_replies, own_replies, strict=False)
        if getattr(lent, "cookies", None) and hasattr(mine, "cookies")
    }
    return _swapped(input, swaps, jars)


def _words(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    """Yield each long word in a snapshot, with its place. Text that is JSON is looked into."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _words(item, (*path, key))
    elif isinstance(value, str):
        for place, word in enumerate(_WORD.findall(value)):
            yield (*path, place), word


def _swapped(value: Any, swaps: Mapping[str, str], jars: Mapping[int, Any]) -> Any:
    if id(value) in jars:
        return jars[id(value)]
    if isinstance(value, str):
        for old, new in swaps.items():
            value = value.replace(old, new) if old in value else value
        return value
    if type(value) is bytes:
        return _swapped(value.decode("latin-1"), swaps, jars).encode("latin-1")
    if type(value) is dict:
        return {key: _swapped(item, swaps, jars) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_swapped(item, swaps, jars) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Identity):
        duplicate = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(duplicate, field.name, _swapped(getattr(value, field.name), swaps, jars))
        return duplicate
    return value  # What is left in it was sent by the borrower, and so is no leak to them.
