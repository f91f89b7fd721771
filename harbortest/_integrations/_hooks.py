"""What the modules for agent frameworks share."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Generator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from .._events.shapes import lineage
from .._http.models import ModelCall
from .._tools.failures import ErrorSource, as_error_table
from .._tools.interceptor import Args, Interceptor, Watch, watch_of
from .._tools.spec import ToolSpec
from .._tools.targets import EVERY_INSTANCE, innermost
from .._tools.watch import Watches, WatchOptions

called_as: ContextVar[str | None] = ContextVar("called_as", default=None)
"""The name by which the framework is calling a tool. Several tools may have one function."""
recorded_elsewhere: ContextVar[str | None] = ContextVar("recorded_elsewhere", default=None)
"""The name of a tool whose call has been recorded already, at its other end."""
_inside: ContextVar[tuple[Any, Any]] = ContextVar("inside", default=(None, None))
"""The innermost running form of a tool or model, and its first argument."""


def is_a(target: object, *classes: str) -> bool:
    """Recognise an object by ``"package.Class"``, so that no version of a library can break other targets."""
    return not {*classes}.isdisjoint(lineage(type(target)))


def watch_tool(
    watches: Watches,
    options: WatchOptions,
    name: str,
    *functions: Any,
    instance: object = EVERY_INSTANCE,
    hide: Iterable[str] = (),
) -> list[ToolSpec]:
    """Watch the functions of one tool, such as its sync and async forms, under the name that the model sees."""
    options = options._replace(name=options.name or name, hide=(*options.hide, *hide))
    return [watches.add_function(each, options, instance=instance, shares_name=True) for each in functions]


def model_options(options: WatchOptions, scripted_errors: Mapping[Any, ErrorSource]) -> WatchOptions:
    """Return a model's options: the shared name, and for a scripted one its framework's errors under the user's."""
    table = as_error_table(scripted_errors) | as_error_table(options.errors)
    return options._replace(name=options.name or "model", kind="model", errors=table)


def fail_at_the_wire(
    watches: Watches, options: WatchOptions, spec: ToolSpec, speaks_http: Callable[[Any], bool]
) -> None:
    """Give a model's faults to its requests if ``speaks_http(model)``, unless ``options`` has the user's own error."""
    overridden = as_error_table(options.errors)
    spec.make_exchange = lambda model, /, *args, **kwargs: ModelCall(watches, lambda: speaks_http(model), overridden)


def needs_a_watch(name: str, function: Any, own_specs: Container[ToolSpec]) -> bool:
    """Tell whether a tool that is about to run is unwatched, or is watched by the integration under another name."""
    found = scoped(called_as, name, watch_of, function)
    if not found:
        return recorded_elsewhere.get() != name
    return found[0].spec in own_specs and found[0].spec.name != name


def watch_held_tool(
    watches: Watches, options: WatchOptions, name: str, holder: Any, *attributes: str, hide: Iterable[str] = ()
) -> list[ToolSpec]:
    """Watch the forms of one tool that are ``holder``'s attributes. One that calls another makes one call."""
    forms = [innermost(getattr(holder, each))[0] for each in attributes]

    def covers(watch: Watch, siblings: list[Any], args: Args) -> bool:
        caller = called_as.get()
        is_anothers = caller != name and any(each.alias == caller for each in watch.interceptor.watches)
        is_recorded = recorded_elsewhere.get() == name or is_called_by(siblings)
        return watch.is_on_instance(args) and not is_anothers and not is_recorded

    specs = []
    options = options._replace(name=options.name or name, hide=(*options.hide, *hide))
    for attribute, form in zip(attributes, forms, strict=True):
        if type(form) is FunctionType:
            spec = watches.add_function(getattr(holder, attribute), options, shares_name=True)
            watch = watches.of(spec)
            siblings = [each for each in forms if each is not form]
            watch.alias, watch.picks = name, functools.partial(covers, watch, siblings)
            if siblings:
                mark(watches, form)
        else:
            spec = watches.add_attribute(holder, attribute, options, shares_name=True)
        specs.append(spec)
    return specs


def watch_methods(
    watches: Watches, options: WatchOptions, owner: Any, methods: Iterable[Any], is_like: Callable[[Any], bool]
) -> list[ToolSpec]:
    """Watch methods for ``owner`` and the instances like it. One that calls another makes one call."""
    forms = [innermost(each)[0] for each in methods]

    def covers(interceptor: Interceptor, form: Any, args: Args) -> bool:
        if not args or type(args[0]) is not type(owner) or (_inside.get()[1] is args[0] and not is_called_by([form])):
            return False
        return args[0] is owner or (
            is_like(args[0]) and all(each.instance is not args[0] for each in interceptor.watches)
        )

    specs = [watches.add_function(form, options, instance=owner, shares_name=True) for form in forms]
    for spec, form in zip(specs, forms, strict=True):
        watches.narrow(spec, functools.partial(covers, watches.of(spec).interceptor, form))
        mark(watches, form)
    return specs


def mark(watches: Watches, function: Any) -> None:
    """Let what ``function`` calls know that it is running."""
    watches.tap(function, around=_Marker(function))


def is_called_by(functions: list[Any]) -> bool:
    """Tell whether the innermost marked function that is running is one of these."""
    return _inside.get()[0] in functions


def running_owner() -> object:
    """Return the first argument of the innermost marked function that is running."""
    return _inside.get()[1]


@dataclass(frozen=True)
class _Marker:
    function: Any

    def __call__(self, proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
        return scoped(_inside, (self.function, args[0] if args else None), proceed, *args, **kwargs)


def name_the_call(proceed: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Go around the method that runs a tool, to set :data:`called_as`."""
    return scoped(called_as, tool.name, proceed, tool, *args, **kwargs)


@contextmanager
def _set(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector closes a coroutine in some other context.
            variable.reset(token)


def scoped(variable: ContextVar[Any], value: object, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of any kind with a variable set while its code runs, but not between a stream's items."""

    async def finish(awaitable: Awaitable[Any]) -> Any:
        with _set(variable, value):
            return await awaitable

    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _set(variable, value):
            return function(*args, **kwargs)

    def read(source: Generator[Any, Any, Any]) -> Iterator[Any]:
        with closing(source):
            while (item := call(next, source, source)) is not source:
                yield item

    async def read_async(source: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        async with aclosing(source):
            while (item := await finish(anext(source, source))) is not source:
                yield item

    result = call(function, *args, **kwargs)
    if inspect.iscoroutine(result):
        return finish(result)
    if inspect.isasyncgen(result):
        return read_async(result)
    return read(result) if inspect.isgenerator(result) else result


def refuse_name(target: object, options: WatchOptions) -> None:
    """Refuse ``name=`` for an object that stands for several tools, which would all get it."""
    if options.name is not None:
        raise ValueError(f"name= names one tool or model, not a whole {type(target).__name__}. Watch that one alone.")


def nothing_to_watch(target: object) -> ValueError:
    """Return the error for a framework's object in which no tool or model was found."""
    return ValueError(
        f"watch() found no tool or model in this {type(target).__name__}, so nothing would be recorded. "
        "Pass the tools, models or functions that it calls."
    )
