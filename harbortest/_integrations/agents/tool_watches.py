"""How the frameworks' modules watch a tool, or the methods of a tool or a model."""

import copy
import functools
import weakref
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from ..._snapshot.classes import class_names
from ..._tools.interceptor import Args, Watch
from ..._tools.spec import ToolSpec
from ..._tools.targets import innermost
from ..._tools.watch import Watches, WatchOptions
from .running import called_as, innermost_running, recorded_elsewhere, track, watch_when_called_as

_originals: dict[int, object] = {}
"""By the ``id`` of a live copy, what it was copied from."""


def is_a(target: object, *classes: str) -> bool:
    """Recognise an object by ``"package.Class"``, so that no release of a library can break other targets."""
    return not {*classes}.isdisjoint(class_names(type(target)))


def tool_options(options: WatchOptions, name: str, hide: Iterable[str] = ()) -> WatchOptions:
    """Return a tool's options: the name that the model sees unless the test gave one, and more arguments to hide."""
    return options._replace(name=options.name or name, hide=(*options.hide, *hide))


def watch_dispatcher(
    watches: Watches,
    options: WatchOptions,
    name: str,
    dispatcher: object,
    *,
    bind: Callable[..., dict[str, Any]],
    covers: Callable[[Args], bool],
) -> None:
    """Watch a tool that has no function of its own, such as a remote one, in the function that runs all such tools.

    ``covers(args)`` tells which of the dispatcher's calls are of this tool, and ``bind`` finds the tool's arguments.
    """
    spec = watches.add_function(dispatcher, tool_options(options, name), shares_name=True)
    spec.record_arguments_with(bind)
    watches.narrow(spec, covers)


def watch_tool_functions(
    watches: Watches, options: WatchOptions, name: str, holder: object, *attributes: str, hide: Iterable[str] = ()
) -> list[ToolSpec]:
    """Watch the functions that ``holder`` keeps for one tool, such as a sync one and an async one."""
    options = tool_options(options, name, hide)
    functions = [innermost(getattr(holder, attribute))[0] for attribute in attributes]
    specs = []
    for attribute, function in zip(attributes, functions, strict=True):
        if type(function) is not FunctionType:  # The framework reaches it only through the holder.
            specs.append(watches.add_attribute(holder, attribute, options, shares_name=True))
            continue
        spec = watches.add_function(getattr(holder, attribute), options, shares_name=True)
        siblings = [other for other in functions if other is not function]
        watch = watches.of(spec)
        watch.alias = name
        watches.narrow(spec, functools.partial(_is_call_of_tool, watch, siblings))
        if siblings:
            track(watches, function)
        specs.append(spec)
    return specs


def _is_call_of_tool(watch: Watch, siblings: list[object], args: Args) -> bool:
    name_in_use = called_as.get()
    if name_in_use != watch.alias and any(other.alias == name_in_use for other in watch.interceptor.watches):
        return False  # Another watched tool has the same function, and that is the one being called.
    if recorded_elsewhere.get() == watch.alias:
        return False
    if innermost_running.get().function in siblings:
        return False  # The tool's async function is calling its sync one, say. That is one call.
    return watch.is_on_instance(args)


def needs_a_watch(name: str, function: object, own_specs: Container[ToolSpec]) -> bool:
    """Tell whether a tool that is about to run is unwatched, or is watched by the integration under another name."""
    found = watch_when_called_as(name, function)
    if not found:
        return recorded_elsewhere.get() != name
    return found.watch.spec in own_specs and found.watch.spec.name != name


def watch_methods(
    watches: Watches, options: WatchOptions, owner: object, methods: Iterable[object], is_like: Callable[[Any], bool]
) -> list[ToolSpec]:
    """Watch methods for ``owner``, and for each instance of its class for which ``is_like`` is true."""
    functions = [innermost(method)[0] for method in methods]
    specs = [watches.add_function(function, options, instance=owner, shares_name=True) for function in functions]
    for spec, function in zip(specs, functions, strict=True):
        watches.narrow(spec, functools.partial(_is_call_of_method, watches.of(spec), is_like))
        track(watches, function)
    return specs


def _is_call_of_method(watch: Watch, is_like: Callable[[Any], bool], args: Args) -> bool:
    if not args or type(args[0]) is not type(watch.instance):
        return False
    instance = args[0]
    running = innermost_running.get()
    if running.instance is instance and running.function is not watch.interceptor.target:
        return False  # Another of its watched methods is calling this one. That is one call.
    instance = _originals.get(id(instance), instance)
    if instance is watch.instance:
        return True
    has_own_watch = any(other.instance is instance for other in watch.interceptor.watches)
    return not has_own_watch and is_like(instance)


def include_copies(watches: Watches, base: str) -> None:
    """Have ``watch_methods`` take a shallow copy of a ``base``, given as ``"package.Class"``, for its original."""
    watches.tap(copy.copy, around=_AroundCopy(base))


@dataclass(frozen=True)  # Equal taps act once, however many objects are watched.
class _AroundCopy:
    base: str

    def __call__(self, proceed: Callable[[object], object], original: object) -> object:
        duplicate = proceed(original)
        if duplicate is not original and is_a(original, self.base):
            _originals[id(duplicate)] = _originals.get(id(original), original)
            weakref.finalize(duplicate, _originals.pop, id(duplicate))
        return duplicate


def refuse_name(target: object, options: WatchOptions) -> None:
    """Refuse ``name=`` for an object that has several tools, which would all get it."""
    if options.name is not None:
        raise ValueError(f"name= names one tool or model, not a whole {type(target).__name__}. Watch that one alone.")


def nothing_to_watch(target: object) -> ValueError:
    """Return the error for a framework's object in which no tool or model was found."""
    return ValueError(
        f"watch() found no tool or model in this {type(target).__name__}, so nothing would be recorded. "
        "Pass the tools, models or functions that it calls."
    )
