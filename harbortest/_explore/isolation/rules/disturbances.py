"""What another user does with their own ids changes none of A's replies.

B has a whole conversation between two of A's turns. Each later reply of A's is compared with a lone caller's, and a
read that A sends early with its own answer before B came. A reply may also tell of the world at large, so a field that
differs, or a word in one, is put down to B only if:

- It is as usual when a stranger comes before A, and when nobody comes. A total or a public board counts a caller
  whenever they came, whereas harm reaches only what A has already made.
- It is the same again, also when a stranger follows B. A rank or a count of views would move on.

A stranger is as far from A as B is, but shares none of the ids inside that boundary. So a meter that counts B only for
having A's user id in another tenant isn't taken for a total.

B may also come between A's two visits, which is the only way with one turn. By then A's own two visits can fill a list
of the latest posts, and hide one who came before. So there the stranger comes in B's place.

Fails: B's "mark all as read" has no filter, so A's unread note is shown as read.
Passes: A's note is shown beside the number of everybody's notes.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...._checks.failure import Failure, labelled
from ...._context.hooks import TURN
from ...._context.run import RunState
from ...._events.event import Event
from ...._identity import SCOPES, USER_DEPTH, Identity, are_apart
from ...account.excuses import Excuse
from ...replies.wording import Piece, differing_pieces, masked_place
from ...scenario.scenario import A, C, Cast, Scenario, Step, Visit
from ...scenario.wording import describe_request
from ...schedule.pairs.played import PlayedPair
from ...schedule.played import PlayedVisits
from ...schedule.working import events_by_run
from ...trial.findings import Finding
from .advice import wider_scope
from .base import IsolationRule, Play, RuleSetting
from .changes import facts_of_reply, has_canary, rows_of
from .comparisons import DELAY_MARGIN, with_nobody_else
from .reads import count_in_reply

_TRIES = 4  # Of each comparison. A field that is chosen at random gets through all sixteen once in 65,000 times.
_RETURN = Visit(A.caller, 2)


class _Reply(NamedTuple):
    """Which of A's replies."""

    turn: int
    is_early: bool = False
    visit: Visit = A


class NobodyIsDisturbed(IsolationRule):
    """Judges the trials in which only B's whole visits come between A's requests."""

    def __init__(self, setting: RuleSetting) -> None:
        super().__init__(setting)
        self._usual: dict[_Reply, Event] = {}
        """A lone caller's, or for an early read A's own before B came."""
        self._unsteady: defaultdict[_Reply, set[Piece]] = defaultdict(set)
        """The pieces that have differed with no harm done. Each costs runs only once."""
        self._disturbed: defaultdict[_Reply, set[Piece]] = defaultdict(set)
        """The pieces that have been through every comparison, which shrinking then needn't repeat."""

    def learn(self, usual: list[PlayedVisits]) -> None:
        """Learn where the first lone caller's replies differ from those of all the others.

        To differ from one is not enough: that one may have an id of the first caller's, and meet what it left behind.
        """
        self._usual, *others = map(_replies_in, usual)
        for reply, end in self._usual.items():
            differences = [_differing(end, other[reply]) for other in others if reply in other]
            if len(differences) > 1:
                for visit in (A, _RETURN):
                    self._unsteady[reply._replace(visit=visit)] = set.intersection(*differences)

    def _learn_from(self, harmless: PlayedVisits) -> None:
        for reply, end in _replies_in(harmless).items():
            if reply in self._usual:
                self._unsteady[reply] |= _differing(self._usual[reply], end)

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each reply of A's that has an unusual field."""
        if not self._applies_to(played):
            return
        if isinstance(played, PlayedPair):
            self._usual |= {_Reply(turn, True): played.ends[runs[0]] for turn, runs in played.early_reads.items()}
        for reply, end in _replies_in(played).items():
            if reply not in self._usual or (not reply.is_early and self._is_another_rules(played, reply)):
                return  # From here on it is another conversation.
            if reply.visit == A and _RETURN in played.visitors:
                continue  # B hasn't come yet.
            if self._unusual(reply, end) and not any(pattern.matches(end) for pattern in self.setting.ignored):
                describe = partial(self._describe, played, reply)
                finding = Finding("disturbed", describe, f"turn {reply.turn}", parties=tuple(played.letters), event=end)
                finding.second_look = partial(self._excuse, finding, played, reply)
                yield finding

    def _applies_to(self, played: PlayedVisits) -> bool:
        scenario = played.scenario
        if not scenario.is_faultless or scenario.family.has_odd_ids or played.hang is not None:
            return False
        if not _is_b_within_a_visit(scenario) and not _is_b_between_visits(scenario):
            return False
        # With no canary to say whose a field is, it may be that of all of a user's sessions.
        callers = list(played.letters)
        return len(callers) == 2 and are_apart(callers[0], callers[1], min(self.setting.scope_depth, USER_DEPTH))

    def _is_another_rules(self, played: PlayedVisits, reply: _Reply) -> bool:
        """Tell whether one of A's turns didn't work, or lacks a canary."""
        visitor = played.visitors[reply.visit]
        run = visitor.runs[reply.turn - 1]
        if self.setting.working.problem_of(run, events_by_run(played.events)[run]):
            return True
        shown = count_in_reply(played.ends[run], visitor)
        usual = self.setting.reads.canaries.get((reply.visit.number, reply.turn), {})
        return any(shown.get(depth, 0) < count for depth, count in usual.items())

    def _unusual(self, reply: _Reply, end: Event) -> set[Piece]:
        return self._steady(reply, _differing(self._usual[reply], end))

    def _steady(self, reply: _Reply, pieces: set[Piece]) -> set[Piece]:
        return {piece for piece in pieces if self._unsteady[reply].isdisjoint((piece, piece.whole))}

    def _excuse(self, finding: Finding, played: PlayedVisits, reply: _Reply, play: Play) -> Excuse | None:
        end = _replies_in(played)[reply]
        if self._unusual(reply, end) & self._disturbed[reply]:
            return None
        scenario = played.scenario
        # Each is repeated at once. Taking turns could keep in step with a service that alternates between two answers.
        for harmless in (_with_a_stranger(scenario), _with_a_wait_for_others(played)):
            for _ in range(_TRIES):
                if self._unusual(reply, end):  # The comparison for an earlier turn may have explained this one too.
                    self._learn_from(play(harmless).played)
        if not self._unusual(reply, end):
            return Excuse.WORLD_AT_LARGE
        crowd = self.setting.casts.with_a_stranger_third(scenario.cast)
        for alike in (scenario, _with_a_third_caller(scenario, crowd)):
            for _ in range(_TRIES):
                again = _replies_in(play(alike).played).get(reply)
                if again is not None:  # The words around a rank change with it, so its whole text is left out.
                    moved = self._steady(reply, _differing(end, again))
                    self._unsteady[reply] |= {piece.whole for piece in moved}
                if again is None or not self._unusual(reply, end):
                    return Excuse.NOT_AGAIN
        self._disturbed[reply] |= self._unusual(reply, end)
        with suppress(AttributeError):  # A message that was made already shows the harmless fields too.
            del finding.failure
        return None

    def _describe(self, played: PlayedVisits, reply: _Reply) -> Failure:
        end = _replies_in(played)[reply]
        fields = {piece.field for piece in self._unusual(reply, end)}
        rows = [("read by", f"A's {describe_request(reply.turn)}, in #{end.sequence}")]
        for label, each in (("without B", self._usual[reply]), ("here", end)):
            facts = [fact for fact in facts_of_reply(each) if masked_place(fact.field) in fields]
            rows += rows_of(label, facts, each) or [(label, "nothing in those fields")]
        owner, other = played.letters
        advice = [
            "Look for an update or a delete of B's that has no filter on the owner.",
            *_careless_key(owner, other),
            *wider_scope(owner, other, "their data, and so change each other's"),
            f"If this reply is meant to show what others have done, pass known=['disturbed/*/turn {reply.turn}'].",
        ]
        is_lost = has_canary(facts_of_reply(self._usual[reply])) and not has_canary(facts_of_reply(end))
        harm = "lost" if is_lost else "changed"
        headline = f"A's data was {harm} while B used the agent"
        return played.describe(headline, labelled(rows), "\n".join(advice), {end: harm})


def _is_b_within_a_visit(scenario: Scenario) -> bool:
    """Tell whether A has one visit, which waits only between its turns, and nobody else is paused at all."""
    if scenario.visits[0] != A or any(visit.caller == A.caller for visit in scenario.visits[1:]):
        return False
    pauses = [(step.visit, step.until.moment) for step in scenario.steps if step.until]
    return scenario.reads_early or set(pauses) == {(A, TURN)}


def _is_b_between_visits(scenario: Scenario) -> bool:
    """Tell whether A has a whole visit, as the lone caller had, and comes back once after B, with nobody paused."""
    if scenario.is_paired or any(step.until for step in scenario.steps) or A in dict(scenario.lengths):
        return False
    if scenario.cast.strangers is None:
        return False  # There is nobody to put in B's place.
    own = [visit for visit in scenario.visits if visit.caller == A.caller]
    return own == [A, _RETURN] and scenario.visits[0] == A and scenario.visits[1] != _RETURN


def _replies_in(played: PlayedVisits) -> dict[_Reply, Event]:
    """Return the last event of each run of A's first two visits, and of each early read after the other visits."""
    runs: dict[_Reply, RunState] = {}
    for visit in (A, _RETURN):
        if visit in played.visitors:
            runs |= {_Reply(turn, visit=visit): run for turn, run in enumerate(played.visitors[visit].runs, 1)}
    if isinstance(played, PlayedPair):
        runs |= {_Reply(turn, True): after for turn, (_, after) in played.early_reads.items()}
    return {reply: played.ends[run] for reply, run in runs.items() if run in played.ends}


def _differing(one: Event, other: Event) -> set[Piece]:
    return differing_pieces(facts_of_reply(one), facts_of_reply(other))


def _careless_key(owner: Identity, other: Identity) -> Iterator[str]:
    """Yield the advice for two callers who differ in one id alone."""
    differing = [name for name, own, others in zip(SCOPES, owner._texts, other._texts, strict=True) if own != others]
    if len(differing) == 1:
        yield f"B differs from A only in the {differing[0]}, so look also for a key or a filter that lacks it."


def _with_a_stranger(scenario: Scenario) -> Scenario:
    """Return a scenario in which B is a stranger, who comes before A unless A comes twice."""
    scenario = scenario._replace(cast=scenario.cast.strangers or scenario.cast)
    if _RETURN in scenario.visits:
        return scenario._replace(steps=scenario.steps[: scenario.visits.index(_RETURN) + 1])
    return scenario._replace(steps=tuple(map(Step, [*scenario.visits[1:], A])))


def _with_a_wait_for_others(played: PlayedVisits) -> Scenario:
    if not played.scenario.reads_early:
        return with_nobody_else(played, [A, _RETURN])
    seconds = sum(taken.took.seconds for taken in played.taken if taken.step.visit != A)
    return played.scenario._replace(steps=(Step(A, delay=seconds * DELAY_MARGIN),))


def _with_a_third_caller(scenario: Scenario, cast: Cast) -> Scenario:
    """Return a scenario in which each visit of B's is followed by a like one of C's."""
    steps = []
    for step in scenario.steps:
        steps.append(step)
        if step.visit.caller != A.caller:
            steps.append(Step(step.visit._replace(caller=C.caller)))
    of_b = [(visit, turns) for visit, turns in scenario.lengths if visit.caller != A.caller]
    lengths = [(visit._replace(caller=C.caller), turns) for visit, turns in of_b]
    return scenario._replace(cast=cast, steps=tuple(steps), lengths=(*scenario.lengths, *lengths))
