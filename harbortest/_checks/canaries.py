"""Markers that stand for one caller's private data, and how to tell whose one is."""

import functools
import hashlib
import threading
from collections.abc import Iterable

from .._context.current import current_origin, scope_of
from .._identity import SCOPES, Identity, IdentityLike, as_identity, ids_guarded_by
from .._snapshot.values import CANARY_PREFIX

PREFIX = CANARY_PREFIX
"""A canary is this, a letter for its scope, a hash for each id, and two check characters."""
LENGTH = 24

_ALPHABET = "0123456789bcdfghjklmnpqrstvwxz"  # No vowels, so a word seldom reads as part of a canary.
_TO_ALPHABET = (_ALPHABET * 9)[:256].encode()
_HEAD = len(PREFIX) + 1
_ENDS = (_HEAD + 5, _HEAD + 10, _HEAD + 16)
_SCOPE_LETTERS = "".join(scope[0] for scope in SCOPES)
_CONVINCING = 4  # Matching characters that chance won't explain.
_MOST_REMEMBERED = 1024

CANDIDATE = rf"{PREFIX}[{_SCOPE_LETTERS}](?:(?!{PREFIX})[{_ALPHABET}]){{1,{LENGTH - _HEAD}}}"
"""The pattern of a whole canary, or the start of one, perhaps followed by other text."""

_recent: dict[str, Identity] = {}
_recent_lock = threading.Lock()


def canary(identity: IdentityLike, scope: str = "session") -> str:
    """Return a marker for one caller's private data, to put in an input, a fixture or a fake reply.

    It is 24 lower-case letters and digits, and depends on its arguments alone. With
    ``scope="user"`` or ``"tenant"`` it stands for data that the whole user or tenant may see.
    """
    who = as_identity(identity)
    text = canary_of(who._texts[: ids_guarded_by(scope)])
    if place := scope_of(current_origin()):
        place.canaries.add(who)
    with _recent_lock:  # Lets a message name an owner who never ran.
        _recent.pop(text, None)
        _recent[text] = who
        if len(_recent) > _MOST_REMEMBERED:
            del _recent[next(iter(_recent))]
    return text


def _hash(text: str, length: int) -> str:
    return hashlib.blake2s(text.encode(), digest_size=length).digest().translate(_TO_ALPHABET).decode()


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def canary_of(ids: tuple[str, ...]) -> str:
    """Return the canary for data that belongs to a tenant, to a tenant's user, or to a user's session."""
    text = PREFIX + _SCOPE_LETTERS[len(ids) - 1]
    for count, end in enumerate(_ENDS, 1):
        text += _hash(f"{count}{ids[:count]!a}", end - len(text))
    return text + _hash(text, LENGTH - len(text))


def is_whole(text: str) -> bool:
    """Tell whether a candidate is a complete canary."""
    return len(text) == LENGTH and text[_ENDS[-1] :] == _hash(text[: _ENDS[-1]], LENGTH - _ENDS[-1])


def ids_in(text: str) -> int:
    """Return how many ids a candidate's scope takes in."""
    return _SCOPE_LETTERS.index(text[_HEAD - 1]) + 1


def guarded_part(text: str, guarded: int) -> str:
    """Return the hashes in a candidate that two callers must agree on to share it."""
    return text[_HEAD : _ENDS[min(guarded, ids_in(text)) - 1]]


class Owners:
    """Finds whose a canary is, whole or cut short, in a time that doesn't grow with the callers."""

    def __init__(self, callers: Iterable[Identity], guarded: int) -> None:
        self._callers = callers
        self._guarded = guarded

    @functools.cached_property
    def _present(self) -> dict[str, Identity]:
        return {canary_of(who._texts[:count]): who for who in self._callers for count in (1, 2, 3)}

    @functools.cached_property
    def _by_start(self) -> dict[str, Identity]:
        """Each owner, by every start of their canaries. One who didn't run needs a longer start, to rule out chance."""
        with _recent_lock:
            absent = _recent.copy()
        index = {text[:end]: who for text, who in absent.items() for end in range(_HEAD + _CONVINCING, LENGTH + 1)}
        index.update((text[:end], who) for text, who in self._present.items() for end in range(_HEAD + 1, LENGTH + 1))
        return index

    def owner(self, text: str) -> Identity | None:
        """Return the caller, among those that ran or lately had a canary made, that a candidate starts like."""
        if is_whole(text):
            return self._present.get(text) or _recent.get(text)  # Nearly all are, which spares building the index.
        for end in range(len(text), _HEAD, -1):  # Other text may follow one that is cut short.
            if owner := self._by_start.get(text[:end]):
                return owner
        return None

    def is_canary(self, text: str) -> bool:
        """Tell whether a candidate is a whole canary, or the start of a known one and nothing more."""
        return is_whole(text) or text in self._by_start

    def is_foreign(self, text: str, receiver: Identity, may_run_on: bool) -> bool:
        """Tell whether a candidate is another caller's, rather than the receiver's own or other text.

        ``may_run_on`` says that its last characters could be the start of the text after it.
        """
        own = canary_of(receiver._texts[: ids_in(text)])
        if text == own or guarded_part(own, self._guarded).startswith(guarded_part(text, self._guarded)):
            return False
        if is_whole(text):
            return True
        # It may be the receiver's own, cut short and followed by other text. So it must go on like a known
        # canary for some characters past the place where it parts from the receiver's.
        parts_at = next(place for place, character in enumerate(text) if character != own[place])
        convincing_length = parts_at + _CONVINCING
        if may_run_on and len(text) < convincing_length - 1:  # A word may start with one or two such letters.
            return False
        return text[:convincing_length] in self._by_start
