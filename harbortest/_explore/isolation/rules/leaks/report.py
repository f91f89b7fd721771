"""The wording of a leak: whose data reached whom, where it came from and is kept, and what to pass if it is meant."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ....._checks.attribution import served_run
from ....._checks.failure import Failure
from ....._checks.leak_report import describe_leaks
from ....._checks.leaks import Leak
from ....._checks.naming import CanaryNames
from ....._context.sites import describe_site
from ....._events.event import Event
from ....._events.text import printable
from ....._events.timeline import name_of, timeline
from ....._identity import SCOPES, USER_DEPTH, Identity, are_apart
from ....schedule.pairs.played import swapped_runs
from ....schedule.played import PlayedVisits
from ..advice import for_a_borrowed_id, wider_scope
from ..event_contents import EventContents, is_call, source_of
from ..issued import Issue, IssuedValues
from .agent_state import places_holding
from .allowed import ID, ISSUED

# A row may cut a secret short anywhere. So many characters from its start, or from elsewhere, give it away.
_TELLING_START = 6
_TELLING_PIECE = 12
_WORD = re.compile(r"""[^\s'",;&?=<>()\[\]{}]+""")

_NOTHING_SEEN = """the isolation check had nothing to look at: no canary ever appeared outside an input.

Have make_input put canary(identity) where the agent will use it, and watch the tools and the
model that it passes its input to. A canary that is only stored, hashed or reworded can't be traced."""


def describe_leak(leaks: list[Leak], played: PlayedVisits, issued: IssuedValues, owner_came_earlier: bool) -> Failure:
    """Describe the first leak in full, and list the others."""
    leak = leaks[0]
    letters = played.letters
    rows = [*_what_it_is(leak, issued, played)]
    if leak._hit is not None and leak._hit.form != ID:
        places = [played.trial.safe(place) for place in places_holding(played.agent, leak._hit.found, leak.owner)]
        rows += zip(["held in", "", ""], places, strict=False)
    rows.append(("scenario", played.in_words()))
    if likeness := played.scenario.cast.likeness:
        rows.append(("", likeness))
        rows += [("", f"{letter} is {who._texts!r}") for who, letter in letters.items()]
    if owner_came_earlier:
        rows.append(("earlier", "its owner called in an earlier scenario, so something outlives the agent"))
    failure = describe_leaks(leaks, played.events, letters, rows, _SecretNames(issued.secrets(), letters))
    advice = "\n".join(_advice(leaks, played))
    return failure._replace(text=f"{failure.text}\n\n{advice}".rstrip())


def describe_nothing_seen(played: PlayedVisits) -> Failure:
    """Say that the runs alone showed no canary."""
    reword = CanaryNames(played.events, played.letters)
    events = timeline(played.events, {}, played.letters, reword)
    return Failure(f"{_NOTHING_SEEN}\n\n{events}", played.events, {}, reword)


def _what_it_is(leak: Leak, issued: IssuedValues, played: PlayedVisits) -> Iterator[tuple[str, str]]:
    if leak._hit is None or leak.owner is None:
        return
    owner = played.letters.get(leak.owner) or name_of(leak.owner)
    if leak._hit.form == ID:
        place = [each.lower() for each in leak.owner._texts].index(leak._hit.found.lower())
        yield "value", f"{owner}'s {SCOPES[place]} id"
    elif leak._hit.form == ISSUED and (issue := issued.issue_of(leak._hit.found)):
        _, tool, *keys = issue.place
        field = ".".join(map(str, keys))
        if tool:
            text = f"the {field} that {tool} issued to {owner} in #{issue.sequence}"
            if issue.site:
                text += f", {describe_site(issue.site)}"
        else:
            text = f"the {field} that {owner} sent in #{issue.sequence}"
            if reply := _reply_that_gave(leak._hit.found, issue, played):
                text += f", and had been given in #{reply.sequence}"
        yield "value", printable(text)


def _reply_that_gave(value: str, issue: Issue, played: PlayedVisits) -> Event | None:
    """A value in an input is the test's own, unless an earlier reply to the same caller had it."""
    for event in played.events:
        is_earlier_reply = event._type == "run.completed" and event.sequence < issue.sequence
        if is_earlier_reply and event._identity == issue.owner and value in EventContents(event).text:
            return event
    return None


class _SecretNames:
    """Rewrites each issued token in a text, whole or cut at either end, as ``<issued to A>``.

    A piece that several users' tokens share, such as the start of ``/api/projects/28``, doesn't say whose a word is.
    """

    def __init__(self, secrets: dict[str, Identity], letters: dict[Identity, str]) -> None:
        self._letters = letters
        self._owners: defaultdict[str, list[Identity]] = defaultdict(list)
        """By each token, and by each piece of one that would give it away."""
        for value, owner in secrets.items():
            starts = [value[:end] for end in range(_TELLING_START, _TELLING_PIECE)]
            for piece in {*starts, *_pieces(value)}:
                self._owners[piece].append(owner)
        self._owners.update({value: [owner] for value, owner in secrets.items()})

    def __call__(self, text: str) -> str:
        return _WORD.sub(self._name, text)

    def _name(self, found: re.Match[str]) -> str:
        word = found[0].removesuffix("...")
        is_cut = word != found[0]
        if len(word) < _TELLING_PIECE and not is_cut:
            return word  # A short word that wasn't cut is only a word.
        matches = [self._owners[piece] for piece in (word, *_pieces(word)) if piece in self._owners]
        for *others, owner in matches:
            if not any(are_apart(other, owner, USER_DEPTH) for other in others):
                return f"<issued to {self._letters.get(owner) or name_of(owner)}>"
        if matches and (is_cut or any(map(str.isdigit, word))):  # Every whole token has a digit.
            return "<an issued value>"
        return found[0]


def _pieces(text: str) -> list[str]:
    return [text[start : start + _TELLING_PIECE] for start in range(len(text) - _TELLING_PIECE + 1)]


def swapped_turn_of(leak: Leak, played: PlayedVisits) -> int:
    """Return the turn of the request with a borrowed id in which a leak is, or 0."""
    swap = swapped_runs(played).get(served_run(leak.event))
    return 0 if swap is None else swap.turn


def _advice(leaks: list[Leak], played: PlayedVisits) -> Iterator[str]:
    """Offer only remedies that let no more through than what was found, so that none hides a leak beside it."""
    leak = leaks[0]
    is_only_an_id = leak._hit is not None and leak._hit.form == ID
    if played.scenario.family.has_odd_ids:
        yield "If your system can't have such ids, raise an exception for them in make_input."
    elif leak.owner is not None and leak.receiver is not None and not is_only_an_id:
        yield from wider_scope(leak.owner, leak.receiver, "this")
    if turn := swapped_turn_of(leak, played):
        yield from for_a_borrowed_id(played, turn)
        return
    event = leak.event
    if any(source_of(each.event) != source_of(event) for each in leaks):
        return  # The data has gone further than this tool or log.
    if is_call(event):
        tool = event.payload.get("tool")
        patterns = f"called({tool!r}), match('{event.type.partition('.')[0]}.completed', tool={tool!r})"
        yield printable(f"If {tool} is meant to get other callers' data, pass ignore=[{patterns}].")
    elif not event.type.startswith("run."):
        yield printable(f"If these events are shared by design, pass ignore={event.type!r}.")
