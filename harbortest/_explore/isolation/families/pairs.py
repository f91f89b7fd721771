"""Two callers go through the conversation side by side: to borrow ids, to ask the same, or to see what is lost."""

from collections.abc import Generator
from typing import Any

from ...._context.hooks import TURN
from ...._identity import USER_DEPTH
from ...replies.handles import find_handles, holds_a_canary
from ...scenario.scenario import A, B, Cast, Family, Scenario, Step, Stop, Swap, Visit, in_turn
from ...scenario.wording import describe_request
from ...schedule.pairs.played import PlayedPair
from ...schedule.requests import OpenRequest, text_in
from ...schedule.visitor import Visitor
from ...schedule.working import has_failed
from ..rules.changes import uses_data_up
from .plan import FamilyScenarios, Plan

BORROWED_IDS = Family("borrowed_ids", borrows=True)
LOST_DATA = Family("lost_data")
SAME_QUESTION = Family("same_question")
_MOST_COMMANDS = 3  # Each costs up to three conversations, and a long tour of a service has many.


def lost_data(plan: Plan) -> FamilyScenarios:
    """Before each of A's reads, B has a whole conversation, with whatever it resets, deletes or updates."""
    reads = _later_reads(plan)
    commands = _commands(plan)
    if not reads and not commands:
        reason = "no later turn of a conversation shows data that an earlier one stored"
        plan.account.does_not_apply(LOST_DATA.name, reason)
        return
    # No read shows what A has just before these. Their own replies may, as a count or a state.
    unread = [turn for turn in commands if turn - 1 not in plan.reads.turns][:_MOST_COMMANDS]
    for place, cast in enumerate(plan.casts.boundaries):
        if reads:
            yield plan.outline.shortened(Scenario(LOST_DATA, cast, _with_b_before(reads)))
        if place >= USER_DEPTH and not plan.casts.are_given:
            continue  # Between one user's sessions, only the canaries in a read are judged.
        if unread:
            yield plan.outline.shortened(Scenario(LOST_DATA, cast, _with_b_before(unread)))
        for command in sorted({*commands[:1], *unread}):
            yield from _reading_early(plan, cast, command, reads, commands[-1])


def _reading_early(plan: Plan, cast: Cast, command: int, reads: list[int], last_command: int) -> FamilyScenarios:
    """A's own command may hide what B's did, so A stops before it, and sends the reads that follow it."""
    later = [turn for turn in reads if turn > command]
    if not later and last_command > command:  # A count, or a listing that is empty by then, is taken for a command.
        later = [last_command]
    if later:
        scenario = Scenario(LOST_DATA, cast, in_turn(0, 1), reads=tuple(later))
        outcome = yield plan.outline.shortened(scenario, {A: command - 1})
        if not outcome.has_happened:
            plan.account.note("A read that needs the turns before it isn't sent early, so those may hide a change.")


def steps_around_reads(plan: Plan) -> tuple[Step, ...]:
    """Return the steps that give B a whole conversation before each of A's reads, or none if A never reads back."""
    if reads := _later_reads(plan):
        return _with_b_before(reads)
    return ()


def _later_reads(plan: Plan) -> list[int]:
    return [turn for turn in _distinct_reads(plan) if turn > 1]


def _commands(plan: Plan) -> list[int]:
    """Return the turns after a write that do something new and neither send a canary nor read, as a reset does."""
    writes = plan.reads.writes
    first_write = min(writes, default=plan.turns)
    others = plan.outline.new_turns - writes - set(plan.reads.turns)
    return sorted(turn for turn in others if turn > first_write)


def _with_b_before(turns: list[int]) -> tuple[Step, ...]:
    steps = []
    for number, turn in enumerate(turns, 1):
        steps += [Step(A, Stop(TURN, "", turn - 1)), Step(Visit(B.caller, number))]
    return (*steps, Step(A))


def same_question(plan: Plan) -> FamilyScenarios:
    """Both callers send one neutral word in place of their canaries.

    In every turn, that finds a cache whose key is only the question. In every turn but the first with a canary, it
    finds a search with no filter, for which something marked must have been stored.
    """
    requests = plan.alone[-1].visitors[A].requests[: plan.outline.short]
    marked = [turn for turn, request in enumerate(requests, 1) if holds_a_canary(text_in(OpenRequest(request).data))]
    if not marked:
        plan.account.does_not_apply(SAME_QUESTION.name, "no input shows a canary, so callers already ask the same")
        return
    for first_turn in marked[:2]:
        for cast in plan.casts.boundaries:
            scenario = Scenario(SAME_QUESTION, cast, in_turn(0, 1), alike_from=first_turn)
            outcome = yield plan.outline.shortened(scenario)
            for visitor in outcome.played.visitors.values():
                _account_for_asking(plan, visitor, first_turn)


def _account_for_asking(plan: Plan, visitor: Visitor, first_turn: int) -> None:
    """Record what a caller never got to ask. A refusal is the service's right, and an assertion is the test's doing."""
    asked = visitor.runs[first_turn - 1 :]
    if not asked:
        return  # It ended before any request was changed, for a budget or for a cause that a rule has judged.
    has_ended_early = len(visitor.runs) < plan.outline.short
    if all(map(has_failed, asked)) or (has_ended_early and any(map(has_failed, asked))):
        reason = "a request is refused once its canary is replaced, as one with a signature or a unique name is"
        plan.account.narrowed(SAME_QUESTION.name, reason)
    elif has_ended_early and visitor.input_error is not None:
        reason = "make_input raised at a reply to a request without its canary, so the later turns weren't played"
        plan.account.missed(SAME_QUESTION.name, reason)


def borrowed_ids(plan: Plan) -> FamilyScenarios:
    """B also sends each kind of request with A's values in it. Then the same again, while A reads back."""
    if not _may_have_handles(plan):
        plan.account.does_not_apply(BORROWED_IDS.name, "callers' requests differ only in their own ids and canaries")
        return
    borrowing = _Borrowing(plan)
    turns_with_swaps = {}
    for cast in plan.casts.boundaries:
        turns_with_swaps[cast] = yield from borrowing.at_each_turn(cast, _distinct_turns(plan), reads_back=False)
    for cast, turns in turns_with_swaps.items():
        yield from borrowing.at_each_turn(cast, turns, reads_back=True)
    borrowing.close(has_swapped=any(turns_with_swaps.values()))


class _Borrowing:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._reads = _distinct_reads(plan)
        self._kept_back: set[str] = set()
        self._has_missed = False

    def at_each_turn(self, cast: Cast, turns: list[int], reads_back: bool) -> Generator[Scenario, Any, list[int]]:
        """Return the turns at which something was swapped. If a conversation is derailed, the rest get a new agent."""
        swapped: set[int] = set()
        while turns and (self._reads or not reads_back):
            reads = tuple(self._reads) if reads_back else ()
            scenario = Scenario(BORROWED_IDS, cast, in_turn(0, 1), swaps=tuple(map(Swap, turns)), reads=reads)
            played = (yield self._plan.outline.shortened(scenario)).played
            assert isinstance(played, PlayedPair)
            swapped.update(swap.turn for swap in played.swaps)
            self._kept_back |= played.kept_back
            self._has_missed |= played.has_unchangeable_request
            if used_up := {each.first.turn for each in played.read_backs if uses_data_up(played, each)}:
                self._reads = [turn for turn in self._reads if turn not in used_up]
                self._plan.account.note("A read that uses its data up isn't repeated to see what a borrower changes.")
                continue
            left = [turn for turn in turns if turn not in played.finished_turns]
            if left == turns:
                self._miss(left[0])
                break
            turns = left
        return sorted(swapped)

    def _miss(self, turn: int) -> None:
        if not self._plan.account.has_run_out:
            self._has_missed = True
            reason = f"side by side, the two conversations never got to their {describe_request(turn)}"
            self._plan.account.missed(BORROWED_IDS.name, reason)

    def close(self, has_swapped: bool) -> None:
        """Enter in the account what wasn't borrowed."""
        account = self._plan.account
        kept_back = ", ".join(sorted(self._kept_back))
        if has_swapped:
            if kept_back:
                account.note(f"These were taken for sign-ins, and so weren't borrowed: {kept_back}.")
            if not self._reads:
                account.note("No turn reads stored data back, so a change that a borrower makes may go unseen.")
        elif self._has_missed:
            account.never_tried(
                f"No id was borrowed ({account.exploration().skipped[BORROWED_IDS.name].removeprefix('in part: ')}). "
                "Change make_input, or leave borrowed_ids out of families=."
            )
        elif kept_back:
            account.does_not_apply(
                BORROWED_IDS.name,
                f"nothing but {kept_back} says who is calling, so that is a sign-in or gives access by design. "
                "If it isn't, put the caller's ids or token in the request too",
            )
        elif not account.has_run_out:
            account.does_not_apply(BORROWED_IDS.name, "callers' requests differ only in their own ids and canaries")


def _may_have_handles(plan: Plan) -> bool:
    """Tell, with no run, whether two lone visits ever sent different values other than their callers' ids."""
    if plan.turns > 1:
        return True
    first, *others = [visitor for played in plan.alone for visitor in played.visitors.values() if visitor.requests]
    for other in others:
        ids = [own for own, others in zip(first.who._texts, other.who._texts, strict=True) if own != others]
        for handle in find_handles(OpenRequest(first.requests[0]).data, OpenRequest(other.requests[0]).data):
            if not any(each in handle.own for each in ids):
                return True
    return False


def _distinct_turns(plan: Plan) -> list[int]:
    """Return the turns that do something new, and the one after each, which may be the first to send its id."""
    new_turns = plan.outline.new_turns
    return [turn for turn in range(1, plan.outline.short + 1) if turn in new_turns or turn - 1 in new_turns]


def _distinct_reads(plan: Plan) -> list[int]:
    reads = [turn for turn in plan.reads.turns if turn <= plan.outline.short]
    distinct = _distinct_turns(plan)
    return [turn for turn in reads if turn in distinct] or reads[:1]
