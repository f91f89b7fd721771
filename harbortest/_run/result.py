"""What a run gives back, and the types that carry the agent's return type to it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, cast, overload

from typing_extensions import TypeVar

from .._context.run import Run
from .._events.log import EventLog
from .._identity import Identity

T = TypeVar("T", default=Any)
Returned = TypeVar("Returned", covariant=True)
P = ParamSpec("P")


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

    def __init__(self, run: Run, log: EventLog) -> None:
        self.output = cast("T", run.output if run._error is None else None)
        self.log = log
        self.error = run._error
        self.identity = run.identity
        self.run_id = run.run_id

    def __iter__(self) -> Iterator[Any]:
        return iter((self.output, self.log, self.error))

    def __repr__(self) -> str:
        outcome = "completed" if self.error is None else f"failed with {type(self.error).__name__}"
        return f"<RunResult of {str(self.identity)!r}: {outcome}, {len(self.log)} events>"


class _HasRun(Protocol[Returned]):
    def run(self, input: Any, /) -> Returned: ...


Agent: TypeAlias = Callable[[Any], T] | _HasRun[T]
# Most generator functions are annotated as returning an iterator, so each iterator is taken for a generator.
_Items: TypeAlias = Iterator[T] | AsyncIterator[T]
_Later: TypeAlias = Coroutine[Any, Any, RunResult[T]]


class Runs(Protocol[P]):
    """The type of ``run_once``."""

    @overload
    def __call__(self, agent: Agent[Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> RunResult[T]: ...
    @overload
    def __call__(self, agent: Agent[_Items[T]], *args: P.args, **kwargs: P.kwargs) -> RunResult[list[T]]: ...
    @overload
    def __call__(self, agent: Agent[T], *args: P.args, **kwargs: P.kwargs) -> RunResult[T]: ...


class RunsAsync(Protocol[P]):
    """The type of ``run_once_async``."""

    @overload
    def __call__(self, agent: Agent[Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> _Later[T]: ...
    @overload
    def __call__(self, agent: Agent[_Items[T]], *args: P.args, **kwargs: P.kwargs) -> _Later[list[T]]: ...
    @overload
    def __call__(self, agent: Agent[T], *args: P.args, **kwargs: P.kwargs) -> _Later[T]: ...


@overload
def typed_by_agent(function: Callable[Concatenate[Any, P], RunResult]) -> Runs[P]: ...
@overload
def typed_by_agent(function: Callable[Concatenate[Any, P], _Later]) -> RunsAsync[P]: ...
def typed_by_agent(function: Any) -> Any:
    """Tell type checkers that a function's result has the type of its agent's output."""
    return function


@overload
def method_typed_by_agent(method: Callable[Concatenate[Any, Any, P], RunResult]) -> Runs[P]: ...
@overload
def method_typed_by_agent(method: Callable[Concatenate[Any, Any, P], _Later]) -> RunsAsync[P]: ...
def method_typed_by_agent(method: Any) -> Any:
    """Do as :func:`typed_by_agent` does, for a method."""
    return method
