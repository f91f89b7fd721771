"""One turn of a conversation as the rules read it: what was asked, which calls were made, and what was answered."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..._context.run import RunState
from ..._events.event import Event
from ..._results.log import EventLog
from ..._results.result import RunResult
from ..._snapshot.values import Opaque, Unread
from ..._tools.call import Call
from ..._tools.failures import ErrorClass
from ..replies.facts import Facts, facts_of
from ..replies.wording import words_of
from ..scenario.scenario import Visit
from ..schedule.working import has_failed
from ..trial.faults import SeenCall


@dataclass(eq=False)
class MadeCall:
    """A recorded call, with the snapshots that its events hold."""

    seen: SeenCall
    callers_ids: tuple[str, ...]
    arguments: Any = None
    result: Any = None
    inner: list["MadeCall"] = field(default_factory=list)
    """The recorded calls that it made itself."""

    @property
    def call(self) -> Call:
        """The kit's own record of it."""
        return self.seen.call

    @property
    def tool(self) -> str:
        """The name of its tool, model or route."""
        return self.seen.tool

    @property
    def requests(self) -> list[dict[str, Any]]:
        """For a function in ``effects=``, the requests that it got through to their server, recorded or not."""
        return self.call.exchange.delivered or []

    @property
    def has_succeeded(self) -> bool:
        """Whether it gave its whole result. A call that fails at the wire may return the error's body."""
        fault = self.call.fault
        return self.call.error is None and (fault is None or fault.error_class is ErrorClass.SLOW)

    @property
    def has_run_its_course(self) -> bool:
        """Whether the agent may have its result in spite of its fault, as when a cancelled run had shielded it."""
        fault = self.call.fault
        return self.call.error is None and (fault is None or not fault.raises)

    def suffers(self, error_class: ErrorClass) -> bool:
        """Tell whether it was given a fault of this class."""
        return self.call.fault is not None and self.call.fault.error_class is error_class

    @cached_property
    def words_sent(self) -> Facts:
        """The words of its arguments. A request's headers only describe the rest, as its length does."""
        arguments = self.arguments
        if not self.call.exchange.is_plain and isinstance(arguments, dict):
            arguments = {name: value for name, value in arguments.items() if name != "headers"}
        words = words_of(arguments, self.callers_ids)
        # None is nothing sent, as an empty body is.
        return Counter({word: count for word, count in words.items() if word.value != "None"})


@dataclass(eq=False)
class Turn:
    """One run. ``number`` is its place in the conversation, from 1, which a turn that is sent again keeps."""

    visit: Visit
    number: int
    run: RunState
    events: list[Event]
    is_sent_again: bool
    calls: list[MadeCall] = field(default_factory=list)
    """With the shared work that was done after it began and before the next did."""

    @property
    def has_failed(self) -> bool:
        """Whether any client could tell that it failed."""
        return has_failed(self.run)

    @property
    def faulted_calls(self) -> list[MadeCall]:
        """The calls that were given a fault."""
        return [made for made in self.calls if made.call.fault is not None]

    def calls_of(self, tool: str) -> list[MadeCall]:
        """Return the calls of the tool that answers to this name."""
        return [made for made in self.calls if tool in made.call.spec.names]

    @property
    def tools(self) -> set[str]:
        """The tools that it called."""
        return {made.tool for made in self.calls}

    def has_a_result_of(self, tool: str) -> bool:
        """Tell whether some call of a tool succeeded."""
        return any(made.has_succeeded for made in self.calls_of(tool))

    def has_got_over(self, failed: MadeCall) -> bool:
        """Tell whether it called a tool again after a call of that had failed, with success, and didn't raise."""
        calls = self.calls_of(failed.tool)
        later = calls[calls.index(failed) + 1 :]
        return self.run.error is None and any(made.has_succeeded for made in later)

    def result(self) -> RunResult:
        """Return it as the test's predicates take it."""
        return RunResult(self.run, EventLog(self.events))

    @property
    def input(self) -> Any:
        """The snapshot of its input."""
        return self._field_of("run.started", "input")

    @cached_property
    def facts(self) -> Facts:
        """What its answer says."""
        return facts_of(self._field_of("run.completed", "output"))

    @cached_property
    def words(self) -> Facts:
        """The words of its answer."""
        return words_of(self._field_of("run.completed", "output"), self.run.identity._texts)

    @property
    def is_readable(self) -> bool:
        """Whether its answer is data, all of which the kit could read."""
        is_no_data = isinstance(self._field_of("run.completed", "output"), Opaque)
        return not is_no_data and not any(isinstance(fact.value, Unread) for fact in self.facts)

    def _field_of(self, event_type: str, name: str) -> Any:
        for event in self.events:
            if event._type == event_type and event._run_id == self.run.run_id:
                return event._data.get(name)
        return None


def words_sent_by(calls: list[MadeCall]) -> Facts:
    """Return the words of these calls' arguments, each as often as the call that has it most."""
    words: Facts = Counter()
    for made in calls:
        words |= made.words_sent
    return words


def add_calls(turns: dict[tuple[Visit | None, int], Turn], calls: list[SeenCall], events: list[Event]) -> None:
    """Give each turn its calls. ``turns`` are by their visit, and by which of its runs they are."""
    by_id: dict[object, MadeCall] = {}
    for seen in calls:
        turn = turns.get((seen.visit, seen.turn))
        if turn is None:
            continue  # A worker made it before the visit's first run.
        made = by_id[seen.call.id] = MadeCall(seen, turn.run.identity._texts)
        turn.calls.append(made)
        if seen.call.parent is not None and seen.call.parent.id in by_id:
            by_id[seen.call.parent.id].inner.append(made)
    for event in events:
        call_id = event._data.get("call_id")
        if isinstance(call_id, int) and call_id in by_id:
            made = by_id[call_id]
            made.arguments = event._data.get("args", made.arguments)
            made.result = event._data.get("result", made.result)
