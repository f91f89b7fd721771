"""Watches LangChain's tools and models, alone or in a chain or a LangGraph graph."""

import functools
import importlib
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .._context.sites import is_user_file
from .._events.shapes import per_class
from .._events.snapshot import ATOMS
from .._tools.interceptor import interceptors, watch_of
from .._tools.signatures import parameters_of
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a

_TOOL, _MODEL = "langchain_core.BaseTool", "langchain_core.BaseLanguageModel"
_ERRORS = {
    "transient": "ModelConnectionError",
    "timeout": "ModelTimeoutError",
    "5xx": "ModelAPIError",
    "permanent": "ModelInvalidRequestError",
}
_MODEL_METHODS = ("_generate", "_agenerate", "_stream", "_astream")
_OPTIONAL_MODEL_METHODS = ("_stream_chat_model_events", "_astream_chat_model_events")
_MODEL_ENTRIES = ("generate", "agenerate", "stream", "astream")

_running_graphs: ContextVar[tuple[Any, ...]] = ContextVar("running_graphs", default=())


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a runnable holds."""
    if not is_a(target, "langchain_core.Runnable", "langgraph.StateGraph"):
        return False
    while is_a(target, "langchain_core.RunnableBindingBase"):
        target = target.bound
    if is_a(target, _TOOL):
        _watch_tool(target, watches, options)
    elif is_a(target, _MODEL):
        _watch_model(target, watches, options, with_namesakes=False)
    else:
        _hooks.refuse_name(target, options)
        parts = list(_Search().parts_of(target))
        if not parts:
            raise _hooks.nothing_to_watch(target)
        for part in parts:
            _watch_part(part, watches, options)
        if is_a(target, "langgraph.Pregel"):
            _adopt_late_parts(target, watches, options)
    return True


def _hook(owner: Any, name: str) -> Any:
    return _hooks.hook(owner, name, "langchain-core")


def _from_core(module: str, name: str) -> Any:
    return _hook(importlib.import_module(f"langchain_core.{module}"), name)


def _watch_part(part: Any, watches: Watches, options: WatchOptions) -> None:
    if is_a(part, _TOOL):
        _watch_tool(part, watches, options)
    else:
        _watch_model(part, watches, options, with_namesakes=True)


def _held_forms(tool: Any) -> list[str]:
    return [name for name in ("func", "coroutine") if callable(vars(tool).get(name))]


def _forms(tool: Any) -> list[Any]:
    return [getattr(tool, name) for name in _held_forms(tool)] or [_hook(tool, "_run"), _hook(tool, "_arun")]


def _watch_tool(tool: Any, watches: Watches, options: WatchOptions) -> None:
    forms = _forms(tool)
    names = {each.name for form in forms for each in parameters_of(form) or ()}
    names.update(getattr(tool.args_schema, "model_fields", ()))
    injected = names.difference(_hook(tool, "_filter_injected_args")(dict.fromkeys(names)))
    injected.update(filter(None, map(_from_core("tools.base", "_get_runnable_config_param"), forms)))
    if held := _held_forms(tool):
        _hooks.watch_held_tool(watches, options, tool.name, tool, *held, hide=injected)
        for entry in ("run", "arun"):
            watches.tap(_hook(tool, entry), around=_hooks.name_the_call)
        return
    if forms[1].__func__ is _from_core("tools", "BaseTool")._arun:  # It only calls _run, whose parameters have names.
        del forms[1]
    options = options._replace(name=options.name or tool.name, hide=(*options.hide, *injected))
    _hooks.watch_methods(watches, options, tool, forms, lambda other: other.name == tool.name)


def _watch_model(model: Any, watches: Watches, options: WatchOptions, *, with_namesakes: bool) -> None:
    """Watch the methods that a provider writes. Every entry point ends in one, inside all retries."""

    def is_like(other: Any) -> bool:
        if with_namesakes:  # An agent that is rebuilt from a model's name has a new instance.
            return all(vars(other).get(key) == vars(model).get(key) for key in ("model", "model_name", "model_id"))
        return model.metadata is not None and other.metadata is model.metadata  # A copy, as bind_tools may make.

    errors = {error_class: _from_core("exceptions", name) for error_class, name in _ERRORS.items()}
    options = _hooks.model_options(options._replace(hide=(*options.hide, "run_manager")), errors)
    methods = [_hook(type(model), name) for name in _MODEL_METHODS]
    methods += filter(None, (getattr(type(model), name, None) for name in _OPTIONAL_MODEL_METHODS))
    for spec in _hooks.watch_methods(watches, options, model, methods, is_like):
        spec.read_result = _message_of


def _message_of(result: Any) -> Any:
    generations = getattr(result, "generations", [result])
    return getattr(generations[0], "message", result) if len(generations) == 1 else result


def _adopt_late_parts(graph: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch the tools and models that a graph's nodes make or choose as they run."""

    def adopt(part: Any, *args: Any, **kwargs: Any) -> None:
        is_ours = any(each is _origin(graph) for each in _running_graphs.get())
        if is_ours and not is_a(_hooks.running_owner(), _MODEL):
            name = part.name if is_a(part, _TOOL) else None
            form = _forms(part)[0] if name else part._generate
            if not _hooks.scoped(_hooks.called_as, name, watch_of, form):
                _watch_part(part, watches, options)

    for entry in ("stream", "astream"):
        watches.tap(_hooks.hook(graph, entry, "langgraph"), around=_note_the_graph)
    for module, name, entries in (
        ("tools", "BaseTool", ("run", "arun")),
        ("language_models", "BaseChatModel", _MODEL_ENTRIES),
    ):
        for entry in entries:
            watches.tap(_hook(_from_core(module, name), entry), before=adopt)


def _origin(graph: Any) -> object:
    """Return what a graph has in common with its copies, such as those that ``with_config`` makes."""
    return getattr(graph, "builder", graph)


def _note_the_graph(proceed: Any, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    running = (*_running_graphs.get(), _origin(graph))
    return _hooks.scoped(_running_graphs, running, proceed, graph, *args, **kwargs)


class _Search:
    """Finds the tools and models that a runnable can reach, without running any of its code.

    It goes through all that the framework's objects hold, and through what the user's code names.
    """

    _STORAGE = frozenset({"checkpointer", "store", "cache"})
    _NEVER = frozenset({*sys.stdlib_module_names, "harbortest", "pydantic", "pydantic_core"})

    def __init__(self) -> None:
        self._own_packages: set[str] = set()

    def parts_of(self, root: object) -> Iterator[Any]:
        seen: dict[object, object] = {}  # It keeps what it has seen alive, so no id is used twice.
        waiting: deque[tuple[Any, frozenset[str] | None]] = deque([(root, None)])
        while waiting:
            value, names = waiting.popleft()
            kind = type(value)
            identity = (id(value.__self__), id(value.__func__)) if kind is MethodType else id(value)
            key = (identity, None if kind in (MethodType, FunctionType) or _is_frameworks(kind) else names)
            if key in seen:
                continue
            seen[key] = value
            if is_a(value, _TOOL, _MODEL):
                yield value
            held, names = self._held_by(value, names)
            waiting.extend((each, names) for each in held if type(each) not in ATOMS)

    def _held_by(self, value: Any, names: frozenset[str] | None) -> tuple[list[Any], frozenset[str] | None]:
        """Return what a value leads to, and the names used by the user's code that led there, if any did."""
        kind = type(value)
        if is_a(value, _TOOL, _MODEL):
            return _forms(value) if is_a(value, _TOOL) else [], None
        if issubclass(kind, dict):
            return list(dict.values(value)), names
        if issubclass(kind, list | tuple | set | frozenset):
            return list(value), names
        if issubclass(kind, functools.partial):
            return [value.func, value.args, value.keywords], _names_in(value.func) or names
        if kind is MethodType:
            held, names = self._held_by(value.__func__, names)
            return [*held, value.__self__], names
        if kind is FunctionType:
            return self._held_by_function(value, names is None)
        return self._held_by_object(value, names)

    def _held_by_function(self, function: Any, is_given: bool) -> tuple[list[Any], frozenset[str] | None]:
        held = [function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                held.append(cell.cell_contents)
        package = _package(function.__globals__.get("__name__"))
        if _is_framework(package):
            return held, None
        if not self._is_own(package, is_given):
            return held[2:3], frozenset()
        names = _names_in(function)
        modules = [sys.modules.get(name) for name in names]  # For an import inside the function.
        return [*held, *modules, *map(function.__globals__.get, names)], names

    def _held_by_object(self, value: Any, names: frozenset[str] | None) -> tuple[list[Any], frozenset[str] | None]:
        kind = type(value)
        if issubclass(kind, ModuleType | type):
            package = _package(value.__name__ if issubclass(kind, ModuleType) else value.__module__)
            is_own = names is not None and self._is_own(package, False)
            return [inspect.getattr_static(value, name, None) for name in names or () if is_own], names
        if kind is staticmethod or kind is classmethod:
            return [value.__func__], names
        state = _state_of(value)
        held = [state.get("__wrapped__")]
        if _is_frameworks(kind) or self._is_own(_package(kind.__module__), names is None) or kind is SimpleNamespace:
            if not is_a(value, "unittest.TestCase"):
                held += [item for name, item in state.items() if name not in self._STORAGE]
            # The framework calls methods that no code of the user's names.
            wanted = {"__call__", "invoke", "ainvoke", *(names or ())}
            for member in (inspect.getattr_static(value, name, None) for name in wanted):
                function: Any = member.fget if type(member) is property else member
                is_method = type(function) is FunctionType and not _is_framework(_package(function.__module__))
                held.append(MethodType(function, value) if is_method else member)
        return held, names

    def _is_own(self, package: str, is_given: bool) -> bool:
        """Tell whether code is the user's. An installed package is, once the framework was given some of it."""
        if package in self._NEVER or _is_framework(package):
            return False
        path = getattr(sys.modules.get(package), "__file__", None)
        if is_given or path is None or is_user_file[path]:
            self._own_packages.add(package)
        return package in self._own_packages


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_framework(package: str) -> bool:
    return package.startswith(("langchain", "langgraph"))


@per_class
def _is_frameworks(kind: type) -> bool:
    return any(_is_framework(_package(base.__module__)) for base in kind.__mro__)


def _state_of(value: object) -> dict[str, Any]:
    state: dict[str, Any] = {}
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    for name in ("__dict__", *slots):
        with suppress(Exception):  # A proxy may refuse in its own way.
            found = object.__getattribute__(value, name)
            state.update(found if name == "__dict__" else {name: found})
    return state


def _names_in(function: Any) -> frozenset[str]:
    """Return the globals and attributes that a function's own code names, even while it is watched."""
    if interceptor := interceptors.get(id(function)):
        function = interceptor.original
    codes = [function.__code__] if type(function) is FunctionType else []
    for code in codes:
        codes.extend(each for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(name for code in codes for name in code.co_names)
