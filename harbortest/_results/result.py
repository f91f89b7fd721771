"""What a run gives back."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, cast, overload

from typing_extensions import TypeVar

from .._context.run import RunState
from .._identity import Identity
from .log import EventLog

if TYPE_CHECKING:
    from .agent_types import Function, Later, Method, P, Runs, RunsAsync

T = TypeVar("T", default=Any)


class RunResult(Generic[T]):
    """The outcome of one run. It unpacks as ``output, log, error``."""

    output: T
    """What the agent returned; for a generator, its items. ``None`` if it raised."""
    log: EventLog
    """All that the bus carried during the run, other runs included."""
    error: BaseException | None
    """What the agent raised, under ``check=False``."""
    identity: Identity
    """Whose run it was."""
    run_id: str
    """The run's id."""

    def __init__(self, run: RunState, log: EventLog) -> None:
        self.output = run.output
        if run.error is not None:
            self.output = cast("T", None)
        self.log = log
        self.error = run.error
        self.identity = run.identity
        self.run_id = run.run_id

    def __iter__(self) -> Iterator[Any]:
        return iter((self.output, self.log, self.error))

    def __repr__(self) -> str:
        outcome = "completed"
        if self.error is not None:
            outcome = f"failed with {type(self.error).__name__}"
        return f"<RunResult of {str(self.identity)!r}: {outcome}, {len(self.log)} events>"


@overload
def typed_by_agent(function: "Function[P, RunResult]") -> "Runs[P]": ...
@overload
def typed_by_agent(function: "Function[P, Later[Any]]") -> "RunsAsync[P]": ...
def typed_by_agent(function: Any) -> Any:
    """Tell type checkers that a function's result has the type of its agent's output."""
    return function


@overload
def method_typed_by_agent(method: "Method[P, RunResult]") -> "Runs[P]": ...
@overload
def method_typed_by_agent(method: "Method[P, Later[Any]]") -> "RunsAsync[P]": ...
def method_typed_by_agent(method: Any) -> Any:
    """Do as :func:`typed_by_agent` does, for a method."""
    return method
