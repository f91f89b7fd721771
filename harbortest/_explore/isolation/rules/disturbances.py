"""What another user does with their own ids changes none of A's replies.

B has a whole conversation between two of A's turns. Each later reply of A's is compared with the one that all lone
callers got, and a read that A sends early with its own answer before B came. A reply may also tell of the world at
large, so a field that differs is put down to B only if:

- It is as usual when B comes before A, and when nobody comes. A total or a public board counts B whenever B came,
  whereas harm reaches only what A has already made.
- It is the same again, also when a third caller follows B. A rank or a count of views would move on.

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
from ...._events.event import Event
from ...._identity import USER_DEPTH, are_apart
from ...account.excuses import Excuse
from ...replies.facts import SteadyFacts
from ...replies.places import Place
from ...replies.wording import masked_facts, masked_place
from ...scenario.scenario import A, C, Scenario, Step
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


class _Reply(NamedTuple):
    """Which of A's replies."""

    turn: int
    is_early: bool = False


class NobodyIsDisturbed(IsolationRule):
    """Judges the trials in which only B's whole visits come between A's requests."""

    def __init__(self, setting: RuleSetting) -> None:
        super().__init__(setting)
        self._usual: dict[_Reply, Event] = {}
        """A lone caller's, or for an early read A's own before B came."""
        self._unsteady: defaultdict[_Reply, set[Place]] = defaultdict(set)
        """The fields that have differed with no harm done. Each costs runs only once."""
        self._disturbed: defaultdict[_Reply, set[Place]] = defaultdict(set)
        """The fields that have been through every comparison, which shrinking then needn't repeat."""

    def learn(self, usual: list[PlayedVisits]) -> None:
        """Learn on which fields the lone callers' first visits agree."""
        self._usual = _replies_in(usual[-1])
        for played in usual[:-1]:
            self._learn_from(played)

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
            if reply not in self._usual or (not reply.is_early and self._is_another_rules(played, reply.turn)):
                return  # From here on it is another conversation.
            if self._unusual(reply, end) and not any(pattern.matches(end) for pattern in self.setting.ignored):
                describe = partial(self._describe, played, reply)
                finding = Finding("disturbed", describe, f"turn {reply.turn}", parties=tuple(played.letters), event=end)
                finding.second_look = partial(self._excuse, finding, played, reply)
                yield finding

    def _applies_to(self, played: PlayedVisits) -> bool:
        scenario = played.scenario
        if not scenario.is_faultless or scenario.family.has_odd_ids or played.hang is not None:
            return False
        if not scenario.reads_early and not _pauses_a_between_turns(scenario):
            return False
        if scenario.visits[0] != A or any(visit.caller == A.caller for visit in scenario.visits[1:]):
            return False
        # With no canary to say whose a field is, it may be that of all of a user's sessions.
        callers = list(played.letters)
        return len(callers) == 2 and are_apart(callers[0], callers[1], min(self.setting.scope_depth, USER_DEPTH))

    def _is_another_rules(self, played: PlayedVisits, turn: int) -> bool:
        """Tell whether one of A's turns didn't work, or lacks a canary."""
        visitor = played.visitors[A]
        run = visitor.runs[turn - 1]
        if self.setting.working.problem_of(run, events_by_run(played.events)[run]):
            return True
        shown = count_in_reply(played.ends[run], visitor)
        usual = self.setting.reads.canaries.get((A.number, turn), {})
        return any(shown.get(depth, 0) < count for depth, count in usual.items())

    def _unusual(self, reply: _Reply, end: Event) -> set[Place]:
        return _differing(self._usual[reply], end) - self._unsteady[reply]

    def _excuse(self, finding: Finding, played: PlayedVisits, reply: _Reply, play: Play) -> Excuse | None:
        end = _replies_in(played)[reply]
        if self._unusual(reply, end) & self._disturbed[reply]:
            return None
        # Each is repeated at once. Taking turns could keep in step with a service that alternates between two answers.
        for harmless in (_with_others_first(played.scenario), _with_a_wait_for_others(played)):
            for _ in range(_TRIES):
                if self._unusual(reply, end):  # The comparison for an earlier turn may have explained this one too.
                    self._learn_from(play(harmless).played)
        if not self._unusual(reply, end):
            return Excuse.WORLD_AT_LARGE
        for alike in (played.scenario, _with_a_third_caller(played.scenario)):
            for _ in range(_TRIES):
                again = _replies_in(play(alike).played).get(reply)
                if again is not None:
                    self._unsteady[reply] |= _differing(end, again)
                if again is None or not self._unusual(reply, end):
                    return Excuse.NOT_AGAIN
        self._disturbed[reply] |= self._unusual(reply, end)
        with suppress(AttributeError):  # A message that was made already shows the harmless fields too.
            del finding.failure
        return None

    def _describe(self, played: PlayedVisits, reply: _Reply) -> Failure:
        end = _replies_in(played)[reply]
        fields = self._unusual(reply, end)
        rows = [("read by", f"A's {describe_request(reply.turn)}, in #{end.sequence}")]
        for label, each in (("without B", self._usual[reply]), ("here", end)):
            facts = [fact for fact in facts_of_reply(each) if masked_place(fact.field) in fields]
            rows += rows_of(label, facts, each) or [(label, "nothing in those fields")]
        owner, other = played.letters
        advice = [
            "Look for an update or a delete of B's that has no filter on the owner.",
            *wider_scope(owner, other, "their data, and so change each other's"),
            f"If this reply is meant to show what others have done, pass known=['disturbed/*/turn {reply.turn}'].",
        ]
        is_lost = has_canary(facts_of_reply(self._usual[reply])) and not has_canary(facts_of_reply(end))
        harm = "lost" if is_lost else "changed"
        headline = f"A's data was {harm} while B used the agent"
        return played.describe(headline, labelled(rows), "\n".join(advice), {end: harm})


def _pauses_a_between_turns(scenario: Scenario) -> bool:
    """Tell whether A is paused only between its turns, and nobody else at all."""
    pauses = [(step.visit, step.until.moment) for step in scenario.steps if step.until]
    return set(pauses) == {(A, TURN)}


def _replies_in(played: PlayedVisits) -> dict[_Reply, Event]:
    """Return the last event of each run of A's first visit, and of each early read after the other visits."""
    own = played.visitors[A].runs if A in played.visitors else []
    runs = {_Reply(turn): run for turn, run in enumerate(own, 1)}
    if isinstance(played, PlayedPair):
        runs |= {_Reply(turn, True): after for turn, (_, after) in played.early_reads.items()}
    return {reply: played.ends[run] for reply, run in runs.items() if run in played.ends}


def _differing(one: Event, other: Event) -> set[Place]:
    """Return the fields in which two replies differ by more than their canaries, ids and times."""
    return SteadyFacts(masked_facts(facts_of_reply(one)), masked_facts(facts_of_reply(other))).unsteady


def _with_others_first(scenario: Scenario) -> Scenario:
    return scenario._replace(steps=tuple(map(Step, [*scenario.visits[1:], A])))


def _with_a_wait_for_others(played: PlayedVisits) -> Scenario:
    if not played.scenario.reads_early:
        return with_nobody_else(played, [A])
    seconds = sum(taken.took.seconds for taken in played.taken if taken.step.visit != A)
    return played.scenario._replace(steps=(Step(A, delay=seconds * DELAY_MARGIN),))


def _with_a_third_caller(scenario: Scenario) -> Scenario:
    """Return a scenario in which each visit of B's is followed by a like one of C's."""
    steps = []
    for step in scenario.steps:
        steps.append(step)
        if step.visit != A:
            steps.append(Step(step.visit._replace(caller=C.caller)))
    lengths = [(visit._replace(caller=C.caller), turns) for visit, turns in scenario.lengths if visit != A]
    return scenario._replace(steps=tuple(steps), lengths=(*scenario.lengths, *lengths))
