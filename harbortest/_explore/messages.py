"""The wording of a failed ``assertIsolated``."""

import re
from collections.abc import Callable, Iterator

from .._checks.failure import Failure, labelled
from .._checks.leak_report import describe_leaks
from .._checks.leaks import Leak
from .._checks.naming import CanaryNames
from .._context.sites import describe_site
from .._events.event import CALL_PREFIXES, Event
from .._events.text import printable
from .._events.timeline import name_of, timeline
from .._identity import SCOPES, Identity, are_apart
from .casts import Casts
from .holders import places_holding
from .meeting import Meeting
from .oracle import ID, ISSUED, Oracle
from .scenario import BORROWED_IDS, letter_of
from .words import describe_scenario
from .working import BrokenRun

_SHORTEST_GIVEAWAY = 6  # Characters of a secret. A row may cut one short anywhere.
_NOTABLE_SKIP_SECONDS = 60

_NOTHING_SEEN = """the isolation check had nothing to look at: no canary ever appeared outside an input.

Have make_input put canary(identity) where the agent will use it, and watch the tools and the
model that it passes its input to. A canary that is only stored, hashed or reworded can't be traced."""


def describe_leak(leaks: list[Leak], meeting: Meeting, events: list[Event], oracle: Oracle, casts: Casts) -> Failure:
    """Say whose data reached whom, where it came from and is held, and what to pass if it is by design."""
    leak, letters = leaks[0], _letters(meeting)
    rows = [*_what_it_is(leak, oracle, letters)]
    if leak._hit is not None and leak._hit.form != ID:
        places = [meeting.trial.safe(place) for place in places_holding(meeting.agent, leak._hit.found, leak.owner)]
        rows += zip(["held in", "", ""], places, strict=False)
    rows.append(("scenario", _scenario_of(meeting)))
    if (lookalikes := casts.lookalikes.get(meeting.scenario.cast)) is not None:
        rows += [("", lookalikes.likeness), *(("", f"{letters[who]} is {who._texts!r}") for who in letters)]
    earlier = oracle.shares.records.get(leak.owner) if leak.owner and leak.owner not in letters else None
    if earlier is not None:
        rows.append(("earlier", "its owner called in an earlier scenario, so something outlives the agent"))
    failure = describe_leaks(leaks, events, letters, rows, _hiding_secrets(oracle, letters))
    advice = "\n".join(_advice(leak, meeting, oracle, is_lookalike=lookalikes is not None))
    return failure._replace(text=f"{failure.text}\n\n{advice}".rstrip())


def describe_hang(meeting: Meeting, events: list[Event]) -> Failure:
    """Say where a meeting hung."""
    return _laid_out("the agent hung", meeting, meeting.hang or "", "", events)


def describe_broken_run(broken: BrokenRun, meeting: Meeting, events: list[Event]) -> Failure:
    """Say how a run failed to work."""
    headline = f"the agent {broken.problem}, in {letter_of(broken.visitor.visit.caller)}'s run"
    advice = (
        "" if broken.run.fatal else "If this is by design, say which results count as working: ok=lambda result: ..."
    )
    if advice and (skipped := meeting.trial.clock.offset) > _NOTABLE_SKIP_SECONDS:
        advice += f"\nVirtual time is {skipped:,.0f} s ahead. If credentials have expired, make them in make_input."
    return _laid_out(headline, meeting, broken.evidence, advice, events)


def describe_nothing_seen(meeting: Meeting) -> Failure:
    """Say that the runs alone showed no canary."""
    events, letters = meeting.trial.events(), _letters(meeting)
    reword = CanaryNames(events, letters)
    return Failure(f"{_NOTHING_SEEN}\n\n{timeline(events, {}, letters, reword)}", events, {}, reword)


def describe_clash(meeting: Meeting, reason: str) -> Failure:
    """Say that a meeting went wrong in a way that the test's own set-up can explain."""
    headline = "a scenario failed, but this set-up can't show whether the agent is at fault"
    return _laid_out(headline, meeting, f"{reason[0].upper()}{reason[1:]}.", "", meeting.trial.events())


def _laid_out(headline: str, meeting: Meeting, evidence: str, advice: str, events: list[Event]) -> Failure:
    letters = _letters(meeting)
    reword = CanaryNames(events, letters)
    scenario = labelled([("scenario", _scenario_of(meeting))])
    parts = [headline, scenario, reword(evidence), timeline(events, {}, letters, reword), advice]
    return Failure("\n\n".join(filter(None, parts)), events, {}, reword)


def _letters(meeting: Meeting) -> dict[Identity, str]:
    letters: dict[Identity, str] = {}
    for visit, visitor in sorted(meeting.visitors.items()):
        letters.setdefault(visitor.who, letter_of(visit.caller))
    return letters


def _scenario_of(meeting: Meeting) -> str:
    return describe_scenario(meeting.scenario._replace(steps=tuple(meeting.played)).without_closing_steps())


def _what_it_is(leak: Leak, oracle: Oracle, letters: dict[Identity, str]) -> Iterator[tuple[str, str]]:
    if leak._hit is None or leak.owner is None:
        return
    owner = letters.get(leak.owner) or name_of(leak.owner)
    if leak._hit.form == ID:
        yield "value", f"{owner}'s {SCOPES[leak.owner._texts.index(leak._hit.found.lower())]} id"
    elif leak._hit.form == ISSUED and (issue := oracle.ledger.issue_of(leak._hit.found)):
        field, event = ".".join(map(str, issue.place[2:])), issue.event
        site = f", {describe_site(event._site)}" if event._site else ""
        giver = issue.place[1] or "make_input"
        yield "value", printable(f"the {field} that {giver} issued to {owner} in #{event.sequence}{site}")


def _hiding_secrets(oracle: Oracle, letters: dict[Identity, str]) -> Callable[[str], str]:
    """Return what rewrites each issued value, whole or cut at either end, as ``<issued to A>``."""
    secrets = oracle.ledger.secrets()
    owners = {
        value[start : start + _SHORTEST_GIVEAWAY * 2]: owner
        for value, owner in secrets.items()
        for start in range(len(value) - _SHORTEST_GIVEAWAY * 2 + 1)
    }
    owners |= {value[:end]: owner for value, owner in secrets.items() for end in range(_SHORTEST_GIVEAWAY, 12)}

    def hide(found: re.Match[str]) -> str:
        word = found[0].removesuffix("...")
        pieces = [word[start : start + _SHORTEST_GIVEAWAY * 2] for start in range(max(len(word) - 11, 1))]
        is_cut_or_long = len(word) >= _SHORTEST_GIVEAWAY * 2 or word != found[0]
        owner = secrets.get(word) or next(filter(None, map(owners.get, pieces)), None) if is_cut_or_long else None
        return found[0] if owner is None else f"<issued to {letters.get(owner) or name_of(owner)}>"

    return lambda text: re.sub(r"""[^\s'",;&?=<>()\[\]{}]+""", hide, text) if secrets else text


def _advice(leak: Leak, meeting: Meeting, oracle: Oracle, is_lookalike: bool) -> Iterator[str]:
    owner, receiver, event = leak.owner, leak.receiver, leak.event
    if is_lookalike:
        yield "If your system can't have such ids, raise an exception for them in make_input."
    elif owner is not None and receiver is not None and not are_apart(owner, receiver, 1):
        sharers, scope = (
            ("user's sessions", "user") if not are_apart(owner, receiver, 2) else ("tenant's users", "tenant")
        )
        yield f'If one {sharers} may share this, pass scope="{scope}".'
    if meeting.scenario.family == BORROWED_IDS:
        yield "If knowing such an id is meant to give access, leave borrowed_ids out of families=."
    if event.type.startswith(CALL_PREFIXES):
        tool, kind = event.payload.get("tool"), event.type.partition(".")[0]
        patterns = f"called({tool!r}), match('{kind}.completed', tool={tool!r})"
        yield printable(f"If {tool} is meant to get other callers' data, pass ignore=[{patterns}].")
    elif not event.type.startswith("run."):
        yield printable(f"If these events are shared by design, pass ignore={event.type!r}.")
