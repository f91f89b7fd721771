"""Decides which of A's values B may put into a request, and which are the sign-in.

If B sent A's token, B would be A, and a correct service would show A's data. So something must be left in a
request to say that it is B's. A value is kept back as a sign-in in these cases:

1. It is under ``Authorization``, or under another name for a credential. But a cookie or a "token" that came in
   the reply to private text is taken for the id of that text.
2. Nothing else in the request says who is calling, and it is the value that B has been sending for longest.
   A small number that came in a reply is too easy to guess to be a sign-in, unless both callers send the same ids.
   Where the request has no credential, a value under a name such as ``user`` or ``sender`` is kept back too.
3. It was a sign-in before, or has the place of one, as a renewed token has.

So of ``{"token": "9f3a...", "thread": 17}`` only the thread is borrowed, and of ``{"share_link": "c41d..."}`` nothing.
Names only ever choose what to try. What is kept back is listed in the account.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._identity import SCOPES, USER_DEPTH, Identity
from ...._redaction.credentials import Credentials
from ...replies.facts import facts_of, words_of_name
from ...replies.handles import Handle, Spot, find_handles, holds_a_canary, word_before
from ...replies.places import Place, describe_place, leaves, value_at
from ..id_reads import IdReads
from ..ids import has_word
from ..requests import OpenRequest, text_in

_CREDENTIALS = Credentials(())
_WORDS_FOR_A_CALLER = {"caller", "from", "org", "organization", "principal", "sender", "tenant", "uid", "user"}
_SMALL_NUMBER = re.compile(r"\d{1,7}")
_SHORTEST_DISTINCT_ID = 6  # A shorter id, such as 7, is a part of other words by chance.


class Borrowable(NamedTuple):
    """One of A's values, and where it goes in B's request."""

    name: str
    """Its place, such as ``json.thread``, or ``url#2`` for a text's second word. With a ``+``, it has others too."""
    own: str
    other: str
    handles: tuple[Handle, ...]
    """More than one for a value of several words, such as a file's path."""

    @property
    def spots(self) -> list[Spot]:
        """Where it is."""
        return [spot for handle in self.handles for spot in handle.spots]


class _Given(NamedTuple):
    """What one turn has told the borrower."""

    request: str
    reply: str


class SignIns:
    """Follows the two conversations of one trial. It must be shown each turn's requests, and then its replies."""

    def __init__(self, owner: Identity, borrower: Identity, id_reads: IdReads, scope_depth: int) -> None:
        self.kept_back: set[str] = set()
        """The names of the values that were taken for sign-ins."""
        self.doubtful: defaultdict[int, set[str]] = defaultdict(set)
        """By turn, the names of the values that are borrowed only because the request has its caller's ids too."""
        self._id_reads = id_reads
        pairs = list(zip(borrower._texts, owner._texts, strict=True))
        self._differing_ids = [(own, other) for own, other in pairs if own != other]
        self._naming_ids = _ids_that_name(borrower, owner, id_reads, scope_depth)
        self._history: list[_Given] = []
        self._values_with_ids: dict[str, str] = {}
        """The values in B's replies that hold an id of B's, as ``acme/17.txt`` does, each with A's."""
        self._first_sent: dict[str, int] = {}
        self._sign_ins: set[str] = set()
        self._sign_in_keys: set[tuple[Place, str]] = set()

    def note_turn(self, own_request: Any, own_reply: Any, others_reply: Any) -> None:
        """Take in a turn that both callers have had."""
        self._history.append(_Given(text_in(OpenRequest(own_request).data), text_in(own_reply)))
        others = {fact.field: fact.value for fact in facts_of(others_reply)}
        for field, value in facts_of(own_reply):
            other = others.get(field)
            if not isinstance(value, str) or not isinstance(other, str) or " " in value or holds_a_canary(value):
                continue
            is_bare_id = any(value == own for own, _ in self._differing_ids)
            if self._is_an_id(value, other) and not is_bare_id and self._turn_that_gave(value) is not None:
                self._values_with_ids[value] = other

    def borrowable_in(self, own: OpenRequest, other: OpenRequest) -> list[Borrowable]:
        """Return what may be swapped in B's request, given A's."""
        values = [*self._whole_values(own.data, other.data), *self._words(own.data, other.data)]
        for value in values:
            self._first_sent.setdefault(value.own, len(self._history))
        sign_ins = [value for value in values if self._is_sign_in(value, own.data)]
        # The id of an earlier request may have been taken for a sign-in. Unlike a real one, it doesn't last.
        is_signed_in = any(self._is_named_so(value, own.data) or self._is_lasting(value) for value in sign_ins)
        if not is_signed_in and not _is_signed_in_unseen(own, other):
            sign_ins += [value for value in values if self._is_callers_number(value)]
            if self._is_anonymous():
                sign_ins += self._oldest([value for value in values if self._turn_that_gave(value.own) is None])
            elif not self._naming_ids and not self._id_reads.agent_knows_caller and all(map(self._is_counter, values)):
                sign_ins += values  # The two send the same ids, so the service can't tell who is asking.
            elif not self._names_caller(own.data):
                sign_ins += self._oldest(values)
            else:
                doubtful = [value for value in self._oldest(values) if not self._was_given_for_private_text(value)]
                self.doubtful[len(self._history) + 1].update(value.name for value in doubtful)
        for value in sign_ins:
            self._sign_ins.add(value.own)
            self._sign_in_keys.update(_keys_of(value, own.data))
            self.kept_back.add(value.name)
        # A value of several words, such as a signed URL, may have a sign-in inside it.
        return [value for value in values if not any(set(each.spots) <= set(value.spots) for each in sign_ins)]

    def _words(self, own: Any, other: Any) -> Iterator[Borrowable]:
        for handle in find_handles(own, other):
            if self._is_an_id(handle.own, handle.other):
                continue
            value = Borrowable(_name_of(handle.spots[0]), handle.own, handle.other, (handle,))
            if len(handle.spots) > 1 and self._is_counter(value):
                # Each table of a new database counts from 1, so in /folders/2/files/2 these may be two ids.
                for spot in handle.spots:
                    yield value._replace(name=_name_of(spot), handles=(handle._replace(spots=(spot,)),))
                value = value._replace(name=f"{value.name}+")
            yield value

    def _whole_values(self, own: Any, other: Any) -> Iterator[Borrowable]:
        for value, others_value in self._values_with_ids.items():
            places = [place for place, text in leaves(own) if isinstance(text, str) and value in text]
            handles = []
            for handle in find_handles(own, other):
                spots = tuple(spot for spot in handle.spots if spot.place in places)
                if spots and handle.own in value and handle.other in others_value:
                    handles.append(handle._replace(spots=spots))
            if handles:
                yield Borrowable(f"{_name_of(handles[0].spots[0])}+", value, others_value, tuple(handles))

    def _is_an_id(self, own: str, other: str) -> bool:
        """Tell whether two words differ because each holds its caller's id."""
        return any(_holds(own, own_id) and _holds(other, other_id) for own_id, other_id in self._differing_ids)

    def _turn_that_gave(self, value: str) -> _Given | None:
        """Return the turn in whose reply B first saw a value, or ``None`` if the test came up with it."""
        for turn in self._history:
            if has_word(turn.request, value):
                return None
            if has_word(turn.reply, value):
                return turn
        return None

    def _is_sign_in(self, value: Borrowable, request: Any) -> bool:
        if self._is_named_so(value, request):
            return True
        if self._is_counter(value):
            return False
        return value.own in self._sign_ins or not self._sign_in_keys.isdisjoint(_keys_of(value, request))

    def _is_named_so(self, value: Borrowable, request: Any) -> bool:
        names = [name for place, word in _keys_of(value, request) for name in (*place, word)]
        if any(str(name).lower() in ("authorization", "http_authorization", "bearer") for name in names):
            return True
        if self._is_counter(value) or self._was_given_for_private_text(value):
            return False
        return any(map(_CREDENTIALS.is_name, names))

    def _was_given_for_private_text(self, value: Borrowable) -> bool:
        turn = self._turn_that_gave(value.own)
        return turn is not None and holds_a_canary(turn.request)

    def _is_lasting(self, value: Borrowable) -> bool:
        """Tell whether B has sent a value in an earlier turn, or been given it."""
        return self._first_sent[value.own] < len(self._history) or self._turn_that_gave(value.own) is not None

    def _is_counter(self, value: Borrowable) -> bool:
        """Tell whether a value is a small number that came in a reply, such as a row's id."""
        return _SMALL_NUMBER.fullmatch(value.own) is not None and self._turn_that_gave(value.own) is not None

    def _is_callers_number(self, value: Borrowable) -> bool:
        """A service may trust a gateway's ``{"user": {"id": 7, "name": "ann"}}``. With A's number, B would be A."""
        if self._was_given_for_private_text(value):
            return False
        words = {word for spot in value.spots for step in spot.place[-2:] for word in words_of_name(step)}
        return not _WORDS_FOR_A_CALLER.isdisjoint(words)

    def _is_anonymous(self) -> bool:
        """Tell whether no id of a caller's is read. Only a value that the test makes up can then stand for one."""
        return not self._id_reads.by_test and not self._id_reads.agent_knows_caller

    def _names_caller(self, request: Any) -> bool:
        if self._id_reads.agent_knows_caller:
            return True
        text = text_in(request)
        for value in self._values_with_ids:
            text = text.replace(value, "")
        return bool(self._naming_ids) and all(_holds(text, each) for each in self._naming_ids)

    def _oldest(self, values: list[Borrowable]) -> list[Borrowable]:
        candidates = [value for value in values if not self._is_counter(value)]
        first = min((self._first_sent[value.own] for value in candidates), default=0)
        return [value for value in candidates if self._first_sent[value.own] == first]


def _ids_that_name(who: Identity, other: Identity, id_reads: IdReads, scope_depth: int) -> list[str]:
    """Return the ids that a request must hold to say that it is from one caller, and not from the other."""
    for depth in (min(scope_depth, USER_DEPTH), USER_DEPTH, len(SCOPES)):
        places = [place for place in id_reads.by_test if place < depth]
        if any(who._texts[place] != other._texts[place] for place in places):
            return [who._texts[place] for place in places]
    return []


def _holds(text: str, id: str) -> bool:
    if len(id) < _SHORTEST_DISTINCT_ID:
        return has_word(text, id)
    return id.lower() in text.lower()


def _is_signed_in_unseen(own: OpenRequest, other: OpenRequest) -> bool:
    """Tell whether each caller has a client or an ``Authorization`` of their own, in which no handle may show."""
    if any(client is not other.clients.get(place) for place, client in own.clients.items()):
        return True
    for place, value in leaves(own.data):
        if place and str(place[-1]).lower() == "authorization" and value != value_at(other.data, place):
            return True
    return False


def _keys_of(value: Borrowable, request: Any) -> list[tuple[Place, str]]:
    """Return each place of a value with the word before it, which in a URL or a cookie says what it is."""
    return [(spot.place, word_before(request, spot)) for spot in value.spots]


def _name_of(spot: Spot) -> str:
    name = describe_place(spot.place) or "input"
    if spot.piece is None or spot.piece == 1:
        return name
    return f"{name}#{(spot.piece + 1) // 2}"
