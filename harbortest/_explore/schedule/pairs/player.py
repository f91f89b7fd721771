"""Plays two conversations side by side, so that both callers' requests for a turn are at hand before either is sent.

Each conversation is sent its own replies, and nothing else. A turn at which ids are borrowed goes like this:

1. B sends its request with one of A's values swapped in, for each value that A already knows, and then with all.
   A value that A has yet to use is left for later, or B would take an id that the client makes before A could.
   But if the service finds nothing under a made-up value, it is an id from a fixture, which A is about to use up.
2. A has its own turn, and then B.
3. B sends the swapped requests again, now for every value.

If A is to read back, it sends its reads twice before a group of swapped requests, and once after it.

Nobody is paused, so each request is simply handed to a worker and waited for.
"""

import copy
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...._context.hooks import TURN
from ...._run.lifecycle import perform
from ...._run.worker import need_a_loop
from ...replies.handles import each_then_all, holds_a_canary, made_up_like, swapped
from ...scenario.scenario import ALL_VALUES, A, B, Scenario, Step, Stop, Swap, Visit
from ...trial.trial import Trial
from ...trial.waits import Duration
from ..agent import AgentUnderTest
from ..ids import has_word
from ..player import Player
from ..requests import OpenRequest, copy_of, text_in
from ..visitor import END, ExtraRun, Visitor
from ..working import found_nothing, has_failed
from .later_requests import later_request
from .neutral_words import NeutralWords
from .played import PlayedPair, ReadBack
from .sign_ins import Borrowable, SignIns

_MADE_UP = "made-up value"
_MOST_VALUES = 8  # A request with more quotes a reply, whose words are no ids. They are still swapped all at once.

_SwappedRequests = dict[Swap, Any]


class _DirectedVisitor(Visitor):
    """Does one thing at a time, as the director says. Its work is never gated, since it is never paused."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.is_open = False
        self.next_request: Any = END
        self.task: Callable[[Any], Awaitable[None]] = self.begin
        self.neutral_words = NeutralWords()
        self._conversation = self._inputs()

    def _last_reply(self) -> Any:
        return self.neutral_words.take_out_of(self.runs[-1].output)

    async def converse(self, agent: Callable[[Any], Any]) -> None:
        if self._agent.is_async:
            await need_a_loop()
        await self.task(agent)

    async def begin(self, agent: Callable[[Any], Any]) -> None:
        self.next_request = self._next_input(self._conversation)

    async def take_own_turn(self, agent: Callable[[Any], Any]) -> None:
        request = self.next_request
        self.next_request = END
        self.requests.append(copy_of(request))
        run = self._new_run()
        await perform(run, agent, request)
        if run.error is None:
            await self.begin(agent)

    async def send_extra(self, request: Any, turn: int, swap: Swap | None, agent: Callable[[Any], Any]) -> None:
        run = self._new_run()
        self.runs.pop()  # Its reply never enters the conversation.
        self.extras.append(ExtraRun(run, turn, swap))
        await perform(run, agent, request)

    async def leave(self, agent: Callable[[Any], Any]) -> None:
        self._conversation.close()


class PairPlayer(Player):
    """``alone`` are the visits that callers made alone."""

    played_class = PlayedPair
    visitor_class = _DirectedVisitor
    _played: PlayedPair

    def __init__(
        self, scenario: Scenario, trial: Trial, agent: AgentUnderTest, alone: Sequence[Visitor], scope_depth: int
    ) -> None:
        super().__init__(scenario, trial, agent)
        self._alone = alone
        self._sign_ins = SignIns(self._callers(0), self._callers(1), agent.id_reads, scope_depth)
        self._played.kept_back = self._sign_ins.kept_back
        self._played.doubtful = self._sign_ins.doubtful
        self._known_to_owner = ""
        """All that A has sent and been sent."""
        self._made_by_clients: set[str] = set()
        """The names of the values that have seemed to be the client's own making, as a request's id is."""
        self._has_swapped = False
        self._has_derailed = False

    def _take_steps(self) -> None:
        self._owner = self._begin(A)
        self._borrower = self._begin(B)
        lengths = dict(self._plan.lengths)
        last_swap = max((swap.turn for swap in self._plan.swaps), default=0)
        turn = 0
        while not self.should_end_early():
            turn += 1
            waiting = [visitor for visitor in (self._owner, self._borrower) if visitor.next_request is not END]
            playing = [visitor for visitor in waiting if turn <= lengths.get(visitor.visit, turn)]
            if not playing and (turn > last_swap or len(waiting) < 2):
                break
            self._play_turn(turn, playing, are_both_there=len(waiting) == 2 and self._are_both_at(turn))
        self._let_all_leave()

    def _let_all_leave(self) -> None:
        for visitor in list(self._visitors.values()):
            assert isinstance(visitor, _DirectedVisitor)
            self._have(visitor, visitor.leave)

    def _begin(self, visit: Visit) -> _DirectedVisitor:
        visitor = self._admit(visit)
        assert isinstance(visitor, _DirectedVisitor)
        self._have(visitor, visitor.begin)
        return visitor

    def _are_both_at(self, turn: int) -> bool:
        return len(self._owner.runs) == len(self._borrower.runs) == turn - 1

    def _play_turn(self, turn: int, playing: list[_DirectedVisitor], are_both_there: bool) -> None:
        early: _SwappedRequests = {}
        late: _SwappedRequests = {}
        is_first_to_swap = not self._has_swapped
        may_swap = are_both_there and not self._is_derailed()
        if self._plan.swaps and may_swap:
            with self._changing_a_request():
                early, late = self._swapped_requests(turn)
        self._send_swapped(early)
        replies = [self._take_own_turn(visitor, turn) for visitor in playing]
        if len(replies) == 2:
            self._sign_ins.note_turn(self._borrower.requests[-1], replies[1], replies[0])
            self._known_to_owner += f"\0{text_in(OpenRequest(self._owner.requests[-1]).data)}\0{text_in(replies[0])}"
        self._send_swapped(late)
        # What made an own turn fail, such as a limit that earlier swaps used up, may have refused these swaps too.
        if may_swap and (is_first_to_swap or not self._is_derailed()):
            self._played.finished_turns.add(turn)

    @contextmanager
    def _changing_a_request(self) -> Iterator[None]:
        """A request may be of a class that refuses to be copied or changed."""
        try:
            yield
        except (TypeError, AttributeError, copy.Error) as error:
            reason = f"a copy of a request couldn't be changed ({type(error).__name__}). Yield plain dicts and lists"
            self._trial.account.missed(self._plan.family.name, reason)
            self._played.has_unchangeable_request = True

    def _is_derailed(self) -> bool:
        """Tell whether an extra request has made an own turn fail. The later requests may then lack their ids."""
        latest = [run for visitor in (self._owner, self._borrower) for run in visitor.runs[-1:]]
        self._has_derailed = self._has_derailed or (self._has_swapped and any(map(has_failed, latest)))
        return self._has_derailed

    def _swapped_requests(self, turn: int) -> tuple[_SwappedRequests, _SwappedRequests]:
        """Return the requests to send before the callers' own turns, and those to send after them."""
        request = OpenRequest(self._borrower.next_request)
        values = self._sign_ins.borrowable_in(request, OpenRequest(self._owner.next_request))
        planned = [swap for swap in self._plan.swaps if swap.turn == turn]
        if not planned:
            return {}, {}
        if len(values) > _MOST_VALUES:
            self._trial.account.note(f"Only the first {_MOST_VALUES} values of a request are borrowed one by one.")
        known = [value for value in values if self._is_taken(value, request, turn)]
        early = _requests_for(request, known, Swap(turn, is_early=True))
        late = _requests_for(request, values, Swap(turn))
        if planned[0].name:
            return _only(planned, early), _only(planned, late)
        if self._plan.reads and len(known) == len(values):
            return early, {}  # Each group costs three rounds of reads, and A's own turn could hide a late change.
        return early, late

    def _is_taken(self, value: Borrowable, request: OpenRequest, turn: int) -> bool:
        """Tell whether something exists under a value of A's, so that B can't claim it by sending it first."""
        if has_word(self._known_to_owner, value.other):
            return True
        if value.name not in self._made_by_clients and not holds_a_canary(text_in(request.data)):
            handles = [handle._replace(other=made_up_like(handle.own)) for handle in value.handles]
            made_up = request.with_data(swapped(request.data, handles))
            self._has_swapped = True
            if found_nothing(self._send_extra(self._borrower, made_up, turn, Swap(turn, _MADE_UP, True)).run):
                return True
        self._made_by_clients.add(value.name)
        return False

    def _send_swapped(self, requests: _SwappedRequests) -> None:
        if not requests:
            return
        self._has_swapped = True
        reads = self._reads()
        # In rounds, and not read by read: a chat's turn shows the history, and also adds to it.
        first = self._send_reads(reads)
        second = self._send_reads(reads)

        def read_again() -> None:
            for readings in zip(first, second, self._send_reads(reads), strict=True):
                self._played.read_backs.append(ReadBack(tuple(requests), *readings))

        if self._plan.is_control:
            self._come_with_own_ids(next(iter(requests)).turn, read_again)
            return
        for swap, request in requests.items():
            self._send_extra(self._borrower, request, swap.turn, swap)
        read_again()

    def _come_with_own_ids(self, turns: int, after_each: Callable[[], None]) -> None:
        """B comes again and gets as far with its own ids, which shows what any caller's work changes for all."""
        visitor = self._begin(Visit(B.caller, len(self._visitors)))
        while visitor.next_request is not END and len(visitor.runs) < turns:
            self._run(visitor, visitor.take_own_turn, len(visitor.runs) + 1)
            after_each()

    def _reads(self) -> dict[int, Any]:
        """Return, by their turns, the reads that A is able to send by now."""
        owner = self._owner
        requests = list(owner.requests)
        if owner.next_request is not END:
            requests.append(owner.next_request)
        reads = {}
        for turn in self._plan.reads:
            if turn <= len(requests):
                reads[turn] = requests[turn - 1]
            elif (request := later_request(turn, self._alone, owner.who, requests)) is not None:
                reads[turn] = request
            # Otherwise it needs a value that A hasn't got yet. It is sent around the later turns' swaps.
        return reads

    def _send_reads(self, reads: dict[int, Any]) -> list[ExtraRun]:
        return [self._send_extra(self._owner, copy_of(request), turn, None) for turn, request in reads.items()]

    def _send_extra(self, visitor: _DirectedVisitor, request: Any, turn: int, swap: Swap | None) -> ExtraRun:
        self._run(visitor, partial(visitor.send_extra, request, turn, swap), turn)
        return visitor.extras[-1]

    def _take_own_turn(self, visitor: _DirectedVisitor, turn: int) -> Any:
        """Return the reply, as it was recorded."""
        if self._plan.alike_from and turn >= self._plan.alike_from:
            with self._changing_a_request():
                visitor.next_request = visitor.neutral_words.put_into(visitor.next_request)
        trial = self._trial
        began = trial.clock.now() + self._plan.steps[0].delay
        events_before = len(trial.log)
        self._played.begin_step(Step(visitor.visit), began)
        try:
            self._run(visitor, visitor.take_own_turn, turn)
        finally:
            pause = None if visitor.next_request is END else Stop(TURN, "", turn)
            self._played.end_step(pause, Duration(trial.clock.now() - began))
        ends = (event for event in trial.log[events_before:] if event._type == "run.completed")
        return next((event._data["output"] for event in ends if event._origin.run is visitor.runs[-1]), None)

    def _run(self, visitor: _DirectedVisitor, task: Callable[[Any], Awaitable[None]], turn: int) -> None:
        """Have a visitor make one run, and wait for the work that it leaves."""
        trial = self._trial
        if delay := self._plan.steps[0].delay:
            trial.let_time_pass(delay)
        runs_before = len(trial.scope.runs)
        self._have(visitor, task)
        trial.settle(trial.scope.runs[runs_before:], self._agent.between_turns.seconds_after(turn))

    def _have(self, visitor: _DirectedVisitor, task: Callable[[Any], Awaitable[None]]) -> None:
        visitor.task = task
        self._baton.give(visitor, None)
        self._start(visitor)
        self._trial.wait_until(visitor.assignment.done.is_set)
        visitor.assignment.raise_crash()


def _requests_for(request: OpenRequest, values: list[Borrowable], swap: Swap) -> _SwappedRequests:
    requests: _SwappedRequests = {}
    for choice in each_then_all(values):
        name = choice[0].name if len(choice) == 1 else ALL_VALUES
        if name == ALL_VALUES or len(requests) < _MOST_VALUES:
            handles = [handle for value in choice for handle in value.handles]
            requests[swap._replace(name=name)] = request.with_data(swapped(request.data, handles))
    return requests


def _only(planned: list[Swap], requests: _SwappedRequests) -> _SwappedRequests:
    return {swap: request for swap, request in requests.items() if swap in planned}
