"""Tools by name, and the proxy through which they can be made to fail."""

import builtins
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar, cast, overload

import wrapt

from .._arguments import several
from .._context.current import current_origin, raise_no_run
from .._context.sites import Site, calling_site
from .._errors import ToolInvalidArgsError, ToolNotFoundError, did_you_mean
from .call import Call
from .failures import ErrorClass, ErrorSource
from .faults import Fault, FaultPlan
from .interceptor import interceptors, watch_of
from .path import call_async, call_sync
from .signatures import bind_loosely
from .spec import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])


def _no_plans() -> Sequence[FaultPlan]:
    return ()


class Tool:
    """A catalog's entry, with ``name``, ``description``, ``tags`` and ``function``.

    Calling it makes a recorded call. Await the result if the function is async.
    """

    def __init__(self, function: Callable[..., Any], spec: ToolSpec, description: str, tags: tuple[str, ...]) -> None:
        self.name = spec.name
        self.description = description
        self.tags = tags
        self.function = function
        self._spec = spec
        self._plans: Callable[[], Sequence[FaultPlan]] = _no_plans

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the tool."""
        return self._call(self._plans(), calling_site(1), args, kwargs)

    def _call(self, plans: Sequence[FaultPlan], site: Site | None, args: Any, kwargs: Any) -> Any:
        spec = self._spec
        function = self.function
        mismatch = None
        try:
            arguments = spec.bind(*args, **kwargs)
        except TypeError as error:
            arguments = bind_loosely(*args, **kwargs)
            mismatch = error
        # A tool that is watched as well as registered must still be recorded once.
        watched_by = None
        if interceptors and (watched := watch_of(function)):
            if watched.unwatched is not None:
                spec = spec.joined_with(watched.watch.spec)
                function = watched.unwatched
                watched_by = watched.watch.test
            elif watched.watch.spec.name == spec.name:
                return function(*args, **kwargs)  # Its watch records each attempt that its decorators make.
        call = Call(spec, site, plans, watched_by)
        if mismatch is not None:
            if not hasattr(function, "__wrapped__"):
                call.refuse(arguments, _invalid_args(mismatch))
            function = _explaining(function, mismatch, is_async=spec.is_async)
        if spec.is_async:
            return call_async(call, arguments, function, args, kwargs)
        return call_sync(call, arguments, function, args, kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name!r}>"


def _invalid_args(mismatch: TypeError) -> ToolInvalidArgsError:
    return ToolInvalidArgsError(f"{mismatch}. Pass arguments that fit the tool's signature.")


def _explaining(function: Callable[..., Any], mismatch: TypeError, *, is_async: bool) -> Callable[..., Any]:
    """A decorator may supply or take arguments, so only the call itself can tell whether they fit."""

    @contextmanager
    def explain() -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            if str(mismatch).rpartition("() ")[2] not in str(error):
                raise
            raise _invalid_args(mismatch) from None

    async def call_and_await(*args: Any, **kwargs: Any) -> Any:
        with explain():
            return await function(*args, **kwargs)

    if is_async:
        return call_and_await
    return explain()(function)


class ToolCatalog:
    """Tools by name, for agents that reach them through :func:`call_tool`. It is thread-safe."""

    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}

    @overload
    def register(
        self,
        function: F,
        *,
        name: str | None = None,
        description: str | None = None,
        tags: Iterable[str] = (),
        errors: Mapping[Any, ErrorSource] | None = None,
    ) -> F: ...
    @overload
    def register(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        tags: Iterable[str] = (),
        errors: Mapping[Any, ErrorSource] | None = None,
    ) -> Callable[[F], F]: ...
    def register(
        self,
        function: Any = None,
        *,
        name: str | None = None,
        description: str | None = None,
        tags: Iterable[str] = (),
        errors: Mapping[Any, ErrorSource] | None = None,
    ) -> Any:
        """Add a tool and return ``function``. It also works as a decorator, with or without options.

        ``name`` and ``description`` default to the function's name and docstring. ``errors`` says
        which exception the tool really raises for each :class:`ErrorClass`.
        """
        if function is None:
            return lambda found: self.register(found, name=name, description=description, tags=tags, errors=errors)
        if not callable(function):
            raise TypeError(f"register() takes the function first, not {function!r}: register(function, name=...).")
        spec = ToolSpec(function, name, errors=errors)
        tool = Tool(function, spec, description or inspect.getdoc(function) or "", several(tags))
        if self._tools.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"A tool named {tool.name!r} is already registered. Give this one another name=.")
        return function

    def resolve(self, name: str) -> Tool:
        """Return the tool called ``name``."""
        try:
            return self._tools[name]
        except KeyError:
            hint = did_you_mean(name, self._tools.copy()) or " Add it with catalog.register(function); watch() doesn't."
            raise ToolNotFoundError(f"The catalog has no tool named {name!r}.{hint}") from None

    def list(self, *, tags: Iterable[str] | None = None) -> builtins.list[Tool]:
        """Return the tools that have all of ``tags``, in the order of registration."""
        wanted: set[str] = set()
        if tags is not None:
            wanted.update(several(tags))
        return [tool for tool in self._tools.copy().values() if wanted.issubset(tool.tags)]

    def _plans(self) -> Sequence[FaultPlan]:
        return ()

    def _find(self, name: str) -> tuple[Tool, Sequence[FaultPlan]]:
        return self.resolve(name), ()


class _FaultyCatalog(wrapt.ObjectProxy):  # type: ignore[type-arg]  # Before wrapt 2 it takes no type.
    def __init__(self, catalog: ToolCatalog, plan: FaultPlan) -> None:
        super().__init__(catalog)
        self._self_plan = plan
        self._self_inner_plans = catalog._plans
        self._self_inner_find = catalog._find

    def _plans(self) -> Sequence[FaultPlan]:
        return (self._self_plan, *self._self_inner_plans())

    def _find(self, name: str) -> tuple[Tool, Sequence[FaultPlan]]:
        tool, plans = self._self_inner_find(name)
        return tool, (self._self_plan, *plans)

    def resolve(self, name: str) -> Tool:
        tool: Tool = copy(self.__wrapped__.resolve(name))
        tool._plans = self._plans
        return tool

    def list(self, *, tags: Iterable[str] | None = None) -> builtins.list[Tool]:
        return [self.resolve(tool.name) for tool in self.__wrapped__.list(tags=tags)]


class FaultInjector:
    """Holds planned failures. Its ``catalog`` is a proxy of the given one, whose tools can fail."""

    def __init__(self, catalog: ToolCatalog) -> None:
        if not isinstance(catalog, ToolCatalog):
            raise TypeError(f"FaultInjector wraps a ToolCatalog, not {type(catalog).__name__}.")
        self._proxy = _FaultyCatalog(catalog, FaultPlan())
        self.catalog = cast("ToolCatalog", self._proxy)

    @property
    def _plan(self) -> FaultPlan:
        return self._proxy._self_plan

    @_plan.setter
    def _plan(self, plan: FaultPlan) -> None:
        self._proxy._self_plan = plan


def simulate_failure(
    injector: FaultInjector,
    tool: str,
    error_class: ErrorClass | str = "transient",
    n: int | None = 1,
    *,
    when: Callable[[dict[str, Any]], object] | None = None,
    skip: int = 0,
    lose_reply: bool = False,
    after_items: int | None = None,
    error: ErrorSource | None = None,
    required: bool = True,
) -> None:
    """Make the next ``n`` calls of ``tool`` fail (``None``: all of them).

    Plans for one tool are used first in, first out, and the count is exact under threads. The tool
    need not be registered yet. ``"model"`` stands for any watched model.

    :keyword when: A function of a call's arguments, by name, that picks the calls to fail.
    :keyword skip: How many picked calls to let through first.
    :keyword lose_reply: Run the tool, then fail, as when only the reply is lost. A slow call then
        waits after its effect, and a cancelled one is cancelled at its first ``await``.
    :keyword after_items: Let a returned stream give this many items first.
    :keyword error: An exception, its class, or a function that returns one, to raise instead.
    :keyword required: Whether the test fails if this fault never fires. The default is true.
    """
    if not isinstance(injector, FaultInjector):
        raise TypeError(f"simulate_failure takes a FaultInjector first, not {type(injector).__name__}.")
    fault = Fault(
        tool,
        error_class,
        n,
        when=when,
        skip=skip,
        lose_reply=lose_reply,
        after_items=after_items,
        error=error,
        required=required,
    )
    fault.site = calling_site(1)
    injector._plan.add(fault)


def call_tool(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a tool of the current run's catalog. Await the result if the tool is async."""
    catalog = (current_origin().run or raise_no_run()).catalog
    tool, plans = catalog._find(name)
    return tool._call(plans, calling_site(1), args, kwargs)
