"""What one test intercepts. An integration is given the test's :class:`Watches`, and may:

- ``add_function`` or ``add_attribute``: record a callable's calls, and let them fail. Each returns the
  ``ToolSpec``, whose ``bind``, ``read_result`` and ``make_exchange`` the integration may replace.
- ``narrow``: choose which of a function's calls a watch records. ``of(spec)`` gives the ``Watch`` itself.
- ``tap``: see or go around a function's calls, recording nothing.
- ``declare`` and ``record``: name a tool that has no function, and make its calls from within a tap::

      spec = watches.declare("payments")

      def around(proceed, transport, request):
          send = functools.partial(proceed, transport, request)
          return watches.record(spec, {"url": request.url}, send, HttpExchange(request))

      watches.tap(Transport.handle_request, around=around)

All of it lasts until the test ends, or the trial in which it was added. ``interceptor.py`` gives the order
in which a call meets them, ``exchange.py`` has replies and faults, and ``call.py`` has a call's parent.
"""

import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from .._context.current import current_origin
from .._context.run import TestState
from .._context.sites import calling_site
from .._events.event import Event
from .._patches import Releasable
from .._patches.real import real
from .call import Call
from .exchange import Exchange
from .failures import ErrorSource
from .interceptor import (
    Args,
    Intercepted,
    Interceptor,
    Tap,
    Watch,
    intercept_attribute,
    intercept_function,
    intercept_mock,
)
from .path import call_async, call_sync
from .spec import ToolSpec
from .targets import EVERY_INSTANCE, dispatcher_in, innermost, python_function

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_lock = threading.RLock()


class WatchOptions(NamedTuple):
    """The keyword arguments of ``watch``."""

    name: str | None = None
    kind: str = "tool"
    errors: Mapping[Any, ErrorSource] | None = None
    hide: Iterable[str] = ()


class _Moment(NamedTuple):
    """A point in time, and in the events of the test's bus."""

    time: float
    bus: Any
    sequence: int

    def is_after(self, event: Event) -> bool:
        if getattr(event._origin.run, "bus", None) is self.bus:
            return event.sequence <= self.sequence
        return event._time < self.time  # Only the clock orders the events of another bus.


class _Entry(NamedTuple):
    """A watch, a tap or a declared tool."""

    spec: ToolSpec | None
    interceptor: Interceptor | None
    interest: Watch | Tap | None
    added: _Moment | None
    """When the test added it. What a run adds, an integration has found just before its first call."""
    patch: Releasable | None = None


class Watches:
    """The watches and taps of one test."""

    def __init__(self, test: TestState) -> None:
        self.test = test
        self._entries: list[_Entry] = []

    def add_function(
        self, target: Any, options: WatchOptions, *, instance: object = EVERY_INSTANCE, shares_name: bool = False
    ) -> ToolSpec:
        """Watch the innermost Python function under ``target``, and return its spec.

        With ``instance``, only calls whose first argument it is are recorded. ``shares_name`` lets
        several functions stand for one tool, such as its sync and async forms.
        """
        function = python_function(target)
        dispatcher = None
        _, bound_to = innermost(target)
        if found := dispatcher_in(target):
            dispatcher, bound_to = found
        if instance is EVERY_INSTANCE:
            instance = bound_to
        spec = _spec(function, options, instance is not EVERY_INSTANCE)
        with _lock:
            is_watched_again = any(each.spec.name == spec.name for each in self._watches_on(function))
            shares_name = shares_name or (dispatcher is not None and is_watched_again)
            self._add_watch(spec, instance, intercept_function(function), shares_name)
            if dispatcher is not None:
                self._add_implementations(dispatcher, function, options._replace(name=spec.name), instance)
        return spec

    def add_mock(self, mock: Any, options: WatchOptions) -> ToolSpec:
        """Watch a mock. It may have the name of another tool, which it then stands in for."""
        spec = _spec(mock, options._replace(name=options.name or mock._mock_name or ""), is_method=False)
        with _lock:
            self._add_watch(spec, EVERY_INSTANCE, intercept_mock(mock), shares_name=True)
        return spec

    def add_attribute(self, owner: Any, name: str, options: WatchOptions, *, shares_name: bool = False) -> ToolSpec:
        """Watch a callable that has no code to swap, as it is reached through ``owner.name``."""
        if not hasattr(owner, "__dict__") or (isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE):
            raise TypeError(
                f"Can't watch {name!r} of {owner!r}, whose attributes are fixed. Watch your own function that calls it."
            )
        target = getattr(owner, name)
        held = inspect.getattr_static(owner, name, None)
        binds = held is target and hasattr(type(target), "__get__")
        if type(target) is Intercepted:  # Watched already, here or on a base class.
            binds = target._self_binds
            target = target.__wrapped__
        spec = _spec(target, options._replace(name=options.name or name), binds and isinstance(owner, type))
        with _lock:
            self._add_watch(spec, EVERY_INSTANCE, intercept_attribute(owner, name, target, binds), shares_name)
        return spec

    def narrow(self, spec: ToolSpec, covers: Callable[[Args], bool]) -> None:
        """Let ``covers(args)`` say which calls belong to the watch that has ``spec``."""
        self.of(spec).condition = covers

    def tap(
        self,
        function: Any,
        *,
        before: Callable[..., None] | None = None,
        around: Callable[..., Any] | None = None,
        unwrap: bool = True,
    ) -> None:
        """Pass a function's calls to ``before(...)`` and through ``around(proceed, ...)``, recording nothing.

        Equal taps act once, whichever tests add them. For an async function, ``around`` returns an awaitable.
        Without ``unwrap`` it is this very function, not the one under its decorators, which a mock may never call.
        """
        tap = Tap(before, around)
        if unwrap:
            function = python_function(function)
        with _lock:
            if any(
                each.interceptor and each.interceptor.target is function and each.interest == tap
                for each in self._entries
            ):
                return
            interceptor = intercept_function(function)
            interceptor.taps += (tap,)
            self._add(None, interceptor, tap)

    def keep(self, patch: Releasable) -> None:
        """Release a patch when the watches that are added with it are removed."""
        self._entries.append(_Entry(None, None, None, None, patch))

    def declare(self, name: str, kind: str = "tool", *, argument_names: list[str] | None = None) -> ToolSpec:
        """Make known a tool whose calls will be made through :meth:`record`."""
        spec = ToolSpec(_takes_anything, name, kind)
        spec.argument_names = argument_names
        self._add(spec, None, None)
        return spec

    def record(
        self,
        spec: ToolSpec,
        arguments: dict[str, Any],
        make: Callable[[], Any],
        exchange: Exchange,
        *,
        is_async: bool = False,
        is_recorded: bool = True,
    ) -> Any:
        """Call ``make()`` as a call of a declared tool. With ``is_async``, await the result.

        A call that isn't recorded has no events, stops or faults of its own, but can suffer a delegated fault.
        """
        call = Call(spec, calling_site(1), (), self.test)
        call.exchange = exchange
        if not is_recorded:
            call.leave_unrecorded()
        if is_async:
            return call_async(call, arguments, make, (), {})
        return call_sync(call, arguments, make, (), {})

    def of(self, spec: ToolSpec) -> Watch:
        """Return the watch that has ``spec``."""
        return next(each for each in reversed(self.functions()) if each.spec is spec)

    def functions(self) -> list[Watch]:
        """Return the watches, the earliest first."""
        return [entry.interest for entry in self._entries if isinstance(entry.interest, Watch)]

    def specs(self, since: int = 0) -> list[ToolSpec]:
        """Return the tools that are watched or declared, or only those added since a checkpoint."""
        return [entry.spec for entry in self._entries[since:] if entry.spec is not None]

    def missed_a_run(self, tool: str, events: Iterable[Event]) -> bool:
        """Tell whether one of the events ends a run that was over before ``tool`` was first watched."""
        added = next((entry.added for entry in self._entries if entry.spec and tool in entry.spec.names), None)
        ends = (event for event in events if event.type in ("run.completed", "run.failed"))
        return added is not None and any(map(added.is_after, ends))

    def checkpoint(self) -> int:
        """Return a mark to which :meth:`undo` can go back."""
        return len(self._entries)

    def undo(self, checkpoint: int = 0) -> None:
        """Remove all that was added since a checkpoint."""
        with _lock:
            while len(self._entries) > checkpoint:
                _, interceptor, interest, _, patch = self._entries.pop()
                if patch is not None:
                    patch.release()
                if interceptor is not None:
                    interceptor.watches = tuple(each for each in interceptor.watches if each is not interest)
                    interceptor.taps = tuple(each for each in interceptor.taps if each is not interest)
                    interceptor.release()

    def _watches_on(self, function: FunctionType) -> list[Watch]:
        return [each for each in self.functions() if each.interceptor.target is function]

    def _add_implementations(
        self, dispatcher: Any, default: FunctionType, options: WatchOptions, instance: object
    ) -> None:
        """Watch all that a ``singledispatch`` function may call, and what is registered with it later."""
        watched = {default}

        def add_new() -> None:
            for kind, implementation in list(dispatcher.registry.items()):
                function = innermost(implementation)[0]
                if type(function) is not FunctionType:
                    raise TypeError(
                        f"Can't watch {options.name} for {kind.__name__}, since {implementation!r} is not a Python "
                        "function. Register a function that calls it."
                    )
                if function not in watched:
                    watched.add(function)
                    spec = _spec(function, options, instance is not EVERY_INSTANCE)
                    self._add_watch(spec, instance, intercept_function(function), shares_name=True)

        def register(proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
            registered = proceed(*args, **kwargs)
            with _lock:
                add_new()
            return registered

        add_new()
        self.tap(dispatcher.register, around=register)

    def _add_watch(self, spec: ToolSpec, instance: object, interceptor: Interceptor, shares_name: bool) -> None:
        """Add a watch. A later watch of the same target takes over from an earlier one."""
        if not shares_name and any(
            other.spec.name == spec.name and not (other.instance is instance and _is_same_place(other, interceptor))
            for other in self.functions()
        ):
            interceptor.release()
            raise ValueError(f"Two watched tools are both named {spec.name!r}. Give one of them name=.")
        watch = Watch(spec, instance, self.test, interceptor)
        interceptor.watches += (watch,)
        self._add(spec, interceptor, watch)

    def _add(self, spec: ToolSpec | None, interceptor: Interceptor | None, interest: Watch | Tap | None) -> None:
        added = None
        if current_origin().run is None:
            bus = self.test.current.bus
            added = _Moment(real.time(), bus, bus._sequence)
        self._entries.append(_Entry(spec, interceptor, interest, added))


def _is_same_place(watch: Watch, interceptor: Interceptor) -> bool:
    """Compare slots, since a mock that comes and goes gives one slot a new interceptor."""
    earlier = watch.interceptor.patch
    return earlier.owner is interceptor.patch.owner and earlier.name == interceptor.patch.name


def _spec(function: Any, options: WatchOptions, is_method: bool) -> ToolSpec:
    return ToolSpec(function, options.name, options.kind, options.errors, options.hide, is_method=is_method)


def _takes_anything(*args: Any, **kwargs: Any) -> None:
    """Stand for the function of a tool that has none."""
