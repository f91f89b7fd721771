"""What the three logging libraries share: whose a record is, and that it is recorded once."""

import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ..._context.current import current_origin, scope_of
from ..._context.sites import calling_site
from ..._errors import LimitExceededError
from ..._snapshot.classes import class_names
from ..._snapshot.snapshot import snapshot, snapshot_fields


class _ThisThread(threading.local):
    handling: str | None = None
    """The library whose record this thread is handing to the user's handlers."""
    is_recording = False


_this_thread = _ThisThread()


def is_wanted(library: str) -> bool:
    """Tell whether a record that is made now is to be recorded. One that another library forwards already is."""
    if _this_thread.handling not in (None, library) or _this_thread.is_recording:
        return False
    origin = current_origin()
    return origin.run is not None or bool((scope := scope_of(origin)) and scope.active_runs)


@contextmanager
def handling(library: str) -> Iterator[None]:
    """Mark the time in which a library's handlers may forward its record to another library."""
    before = _this_thread.handling
    _this_thread.handling = library
    try:
        yield
    finally:
        _this_thread.handling = before


def record(logger: object, level: str, message: Callable[[], object], extra: dict[str, Any], exc_info: object) -> None:
    """Publish a log record. Making its ``message`` runs the user's code, whose own records are left out."""
    origin = current_origin()
    run = origin.run
    scope = scope_of(origin)
    if run is not None:
        run.count_event()
    _this_thread.is_recording = True
    try:
        errors = _errors(exc_info)
        data = {"logger": logger, "level": level.upper(), "message": message(), "extra": extra | errors}
        with suppress(LimitExceededError):  # With no run to stop, it would reach the code that logs.
            snapshot_fields(data, run)
            site = calling_site(1)
            event = None
            if run is not None:
                event = run.bus._deliver("log.record", data, run.identity, run.run_id, origin, site)
            if event is None and scope is not None and (scope.active_runs or not origin.is_left_over()):
                event = scope.bus._deliver("log.record", data, None, None, origin, site)
            error = errors.get("exc_info")
            if isinstance(error, BaseException) and scope is not None and scope is not scope.test:
                scope.logged_errors[event] = error
    finally:
        _this_thread.is_recording = False


def _errors(exc_info: object) -> dict[str, object]:
    """Return the logged exception, and those during whose handling it was raised, as a traceback shows them."""
    if isinstance(exc_info, tuple):
        error = exc_info[1]
    elif exc_info and not isinstance(exc_info, BaseException):  # As exc_info=True asks.
        error = sys.exception()
    else:
        error = exc_info
    if not isinstance(error, BaseException):
        return {}
    contexts = []
    chain = [error]
    seen = {id(error)}
    for each in chain:
        earlier = [each.__cause__]
        if isinstance(each, BaseExceptionGroup):
            earlier += each.exceptions
        if not each.__suppress_context__ and each.__context__ is not None and id(each.__context__) not in seen:
            contexts.append(each.__context__)
            earlier.append(each.__context__)
        chain += [link for link in earlier if link is not None and id(link) not in seen]
        seen.update(map(id, earlier))
    if contexts:
        return {"exc_info": error, "exc_context": contexts}
    return {"exc_info": error}


def without_queries(argument: object) -> object:
    """Return an argument of a message that nobody else will format. Printing Django's objects can run a query."""
    is_djangos = any(name.startswith("django.") for name in class_names(type(argument)))
    if is_djangos:
        return snapshot(argument)
    return argument


def interpolate(template: object, args: Any) -> object:
    """Return ``template % args``, or both if they don't fit."""
    try:
        if not args:
            if isinstance(template, dict):
                return template
            return str(template)
        if len(args) == 1 and isinstance(args[0], Mapping) and args[0]:
            return str(template) % args[0]
        return str(template) % tuple(map(without_queries, args))
    except Exception:
        return [template, args]


def as_part_of(module: types.ModuleType, function: Any) -> Any:
    """Return ``function`` with frames that pass for a library's own.

    Loggers and handlers find the line that logged by skipping those, and would otherwise name the kit.
    """
    code = _moved(function.__code__, module.__file__)
    return types.FunctionType(code, _globals_as(function.__module__, module.__name__), closure=function.__closure__)


@functools.cache
def _moved(code: types.CodeType, filename: str) -> types.CodeType:
    return code.replace(co_filename=filename)


@functools.cache
def _globals_as(module: str, name: str) -> dict[str, Any]:
    return {**vars(sys.modules[module]), "__name__": name}
