"""Tools by name, and the proxy through which they can be made to fail."""

import builtins
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, TypeVar, cast, overload

import wrapt
from typing_extensions import Unpack

from .._arguments import several
from .._context.current import current_run
from .._context.sites import Site, calling_site
from .._errors import ToolInvalidArgsError, ToolNotFoundError, did_you_mean
from .call import Call
from .failures import ErrorClass, ErrorSource
from .faults import Fault, FaultOptions, FaultPlan
from .path import call_async, call_sync
from .signatures import bind_loosely
from .spec import ToolSpec
from .watch import unwatched

F = TypeVar("F", bound=Callable[..., Any])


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
        self._plans: Callable[[], Sequence[FaultPlan]] = tuple

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the tool."""
        return self._call(self._plans(), calling_site(1), args, kwargs)

    def _call(self, plans: Sequence[FaultPlan], site: Site | None, args: Any, kwargs: Any) -> Any:
        spec, function = self._spec, self.function
        try:
            arguments = spec.bind(*args, **kwargs)
        except TypeError as mismatch:
            error = ToolInvalidArgsError(f"{mismatch}. Pass arguments that fit the tool's signature.")
            call = Call(spec, site, (), None)
            call.hooks = None  # No fault may replace the real error.
            call.begin(bind_loosely(*args, **kwargs))
            call.fail(error)
            raise error from None
        if unwatched:
            function = _as_if_unwatched(function)
        path = call_async if spec.is_async else call_sync
        return path(Call(spec, site, plans, None), arguments, function, args, kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name!r}>"


def _as_if_unwatched(function: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.ismethod(function) and id(function.__func__) in unwatched:
        return type(function)(unwatched[id(function.__func__)], function.__self__)
    return unwatched.get(id(function), function)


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
            hint = did_you_mean(name, tuple(self._tools)) or " Add it with catalog.register(function)."
            raise ToolNotFoundError(f"The catalog has no tool named {name!r}.{hint}") from None

    def list(self, *, tags: Iterable[str] | None = None) -> builtins.list[Tool]:
        """Return the tools that have all of ``tags``, in the order of registration."""
        wanted = set(() if tags is None else several(tags))
        return [tool for tool in tuple(self._tools.values()) if wanted.issubset(tool.tags)]

    def _plans(self) -> Sequence[FaultPlan]:
        return ()


class _FaultyCatalog(wrapt.BaseObjectProxy[ToolCatalog]):
    def __init__(self, catalog: ToolCatalog, plan: FaultPlan) -> None:
        super().__init__(catalog)
        self._self_plan = plan

    def _plans(self) -> Sequence[FaultPlan]:
        return (self._self_plan, *self.__wrapped__._plans())

    def resolve(self, name: str) -> Tool:
        tool = copy(self.__wrapped__.resolve(name))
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
    **options: Unpack[FaultOptions],
) -> None:
    """Make the next ``n`` calls of ``tool`` fail (``None``: all of them).

    Plans for one tool are used first in, first out, and the count is exact under threads. The tool
    need not be registered yet. ``"model"`` stands for any watched model.

    :keyword when: A function of a call's arguments, by name, that picks the calls to fail.
    :keyword skip: How many picked calls to let through first.
    :keyword lose_reply: Run the tool, then fail, as when only the reply is lost.
    :keyword after_items: Break a returned stream after this many items.
    :keyword error: An exception, its class, or a function that returns one, to raise instead.
    :keyword required: Whether the test fails if this fault never fires. The default is true.
    """
    if not isinstance(injector, FaultInjector):
        raise TypeError(f"simulate_failure takes a FaultInjector first, not {type(injector).__name__}.")
    injector._plan.add(Fault(tool, error_class, n, **options))


def call_tool(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a tool of the current run's catalog. Await the result if the tool is async."""
    catalog = current_run().catalog
    tool = catalog._tools.get(name) or catalog.resolve(name)
    return tool._call(catalog._plans(), calling_site(1), args, kwargs)
