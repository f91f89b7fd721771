"""The types that carry an agent's return type to its result. Only type checkers import them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from .result import RunResult

T = TypeVar("T")
Returned = TypeVar("Returned", covariant=True)
P = ParamSpec("P")


class _HasRun(Protocol[Returned]):
    def run(self, input: Any, /) -> Returned: ...


Agent: TypeAlias = Callable[[Any], T] | _HasRun[T]
# Most generator functions are annotated as returning an iterator, so each iterator is taken for a generator.
_Items: TypeAlias = Iterator[T] | AsyncIterator[T]
Later: TypeAlias = Coroutine[Any, Any, RunResult[T]]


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
    def __call__(self, agent: Agent[Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> Later[T]: ...
    @overload
    def __call__(self, agent: Agent[_Items[T]], *args: P.args, **kwargs: P.kwargs) -> Later[list[T]]: ...
    @overload
    def __call__(self, agent: Agent[T], *args: P.args, **kwargs: P.kwargs) -> Later[T]: ...


Function: TypeAlias = Callable[Concatenate[Any, P], T]
Method: TypeAlias = Callable[Concatenate[Any, Any, P], T]
