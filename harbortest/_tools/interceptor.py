"""Where the calls of a patched callable arrive, for every test, watch and integration that wants them.

A callable has one :class:`Interceptor`, however many are interested in it. A call goes through:

1. the one :class:`Watch` that it belongs to, if any, which records it and may make it fail;
2. every :class:`Tap`, which records nothing, the earliest outermost;
3. ``original``, the callable as it was.

Both are added through a test's ``Watches`` (see ``watch.py``), which removes them when the test ends.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias

import wrapt

from .. import _patches
from .._context.current import current_origin
from .._context.run import TestState
from .._context.sites import calling_site
from .._trampoline import code_calling, copy_of
from .call import Call
from .path import call_async, call_sync
from .signatures import bind_loosely
from .spec import ToolSpec
from .targets import EVERY_INSTANCE, innermost

Args: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Tap:
    """Passes calls to ``before(*args, **kwargs)``, and through ``around(proceed, *args, **kwargs)``."""

    before: Callable[..., None] | None
    around: Callable[..., Any] | None


class Watch:
    """One test's interest in a callable, or in one instance's calls of a method."""

    condition: Callable[[Args], bool] | None = None
    """An integration's own test of a call's arguments, in place of :meth:`is_on_instance`."""
    alias: str = ""
    """The name by which a framework calls the tool, where several tools have one function."""

    def __init__(self, spec: ToolSpec, instance: object, test: TestState, interceptor: "Interceptor") -> None:
        self.spec = spec
        self.instance = instance
        self.test = test
        self.interceptor = interceptor

    def covers(self, args: Args) -> bool:
        """Tell whether a call is one to record."""
        if self.condition is not None:
            return self.condition(args)
        return self.instance is EVERY_INSTANCE or self.is_on_instance(args)

    def is_on_instance(self, args: Args) -> bool:
        """Tell whether a call is on the watched instance or, for a class method, on a subclass."""
        if self.instance is EVERY_INSTANCE:
            return True
        if not args:
            return False
        if isinstance(args[0], type):
            return any(base is self.instance for base in args[0].__mro__)
        return args[0] is self.instance


class Interceptor:
    """The watches and taps of one callable. Both are tuples, so that a call can read them with no lock."""

    def __init__(self, patch: _patches.Patch, target: Any, original: Callable[..., Any]) -> None:
        self.patch = patch
        self.target = target
        """The function or other callable that is patched."""
        self.original = original
        self.watches: tuple[Watch, ...] = ()
        self.taps: tuple[Tap, ...] = ()
        _by_patch[patch] = interceptors[id(target)] = self

    def receive(self, args: Args, kwargs: dict[str, Any]) -> Any:
        """Send a call down the call path, if it is one that a test watches."""
        watch = self.choose(args)
        if watch is None:
            return self.unwatched()(*args, **kwargs)
        spec = watch.spec
        try:
            arguments = spec.bind(*args, **kwargs)
        except TypeError:  # The function itself will say that they don't fit.
            arguments = bind_loosely(*args, **kwargs)
        call = Call(spec, calling_site(2), (), watch.test)
        if spec.is_async:
            return call_async(call, arguments, self.unwatched(), args, kwargs)
        return call_sync(call, arguments, self.unwatched(), args, kwargs)

    def choose(self, args: Args) -> Watch | None:
        """Return the watch that a call belongs to: of its own test, of its instance, and the latest."""
        watches = self.watches
        if len(watches) > 1:
            return self._best_of(watches, args)
        if watches and watches[0].covers(args):
            return watches[0]
        return None

    def _best_of(self, watches: tuple[Watch, ...], args: Args) -> Watch | None:
        scope = current_origin().scope

        def rank(watch: Watch) -> tuple[bool, bool]:
            return scope is not None and watch.test is scope.test, watch.instance is not EVERY_INSTANCE

        latest_first = [watch for watch in reversed(watches) if watch.covers(args)]
        return max(latest_first, key=rank, default=None)

    def unwatched(self) -> Callable[..., Any]:
        """Return the callable with its taps, but with no watch."""
        if self.taps:
            return self._through_taps
        return self.original

    def release(self) -> None:
        """Give up one use. After the last, the callable is as it was."""
        self.patch.release()
        if not self.patch:
            del _by_patch[self.patch]
            if interceptors.get(id(self.target)) is self:  # A C function may be watched by two names.
                del interceptors[id(self.target)]

    def _through_taps(self, /, *args: Any, **kwargs: Any) -> Any:
        proceed = self.original
        for tap in dict.fromkeys(reversed(self.taps)):  # Equal taps act once.
            if tap.before:
                tap.before(*args, **kwargs)
            if tap.around:
                proceed = functools.partial(tap.around, proceed)
        return proceed(*args, **kwargs)


_by_patch: dict[_patches.Patch, Interceptor] = {}
interceptors: dict[int, Interceptor] = {}
"""By the ``id`` of what is patched, so that a catalog that holds it too doesn't record its calls twice."""


def all_interceptors() -> list[Interceptor]:
    """Return every interceptor that is in place. A C function has one for each of its names."""
    return list(_by_patch.values())


def intercept_function(function: FunctionType) -> Interceptor:
    """Take one use of the interceptor of a Python function, however the function is reached."""

    def swap(patch: _patches.Patch) -> Any:
        return code_calling(Interceptor(patch, function, copy_of(function)), function)

    return _by_patch[_patches.replace(function, "__code__", swap)]


def intercept_mock(mock: Any) -> Interceptor:
    """Take one use of the interceptor of a mock, however the mock is reached. Each has a class of its own."""

    def make_method(patch: _patches.Patch) -> Any:
        interceptor = Interceptor(patch, mock, MethodType(patch.original, mock))

        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self is not mock:  # A copy of a mock is of a subclass.
                return patch.original(self, *args, **kwargs)
            return interceptor.receive(args, kwargs)

        return call

    return _by_patch[_patches.replace(type(mock), "__call__", make_method)]


def intercept_attribute(owner: Any, name: str, original: Any, binds: bool) -> Interceptor:
    """Take one use of the interceptor of a callable as it is reached through ``owner.name``."""

    def stand_in(patch: _patches.Patch) -> Any:
        return Intercepted(original, Interceptor(patch, patch.original, original), binds)

    return _by_patch[_patches.replace(owner, name, stand_in)]


class Intercepted(wrapt.CallableObjectProxy):  # type: ignore[type-arg]  # Before wrapt 2 it takes no type.
    """Stands for a callable that has no code to swap."""

    def __init__(self, original: Any, interceptor: Interceptor, binds: bool) -> None:
        super().__init__(original)
        self._self_interceptor = interceptor  # wrapt keeps names that start so off the wrapped object.
        self._self_binds = binds

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make the call."""
        return self._self_interceptor.receive(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """On a class, bind as the original does: a C method takes its instance, and a mock doesn't."""
        if self._self_binds and instance is not None:
            return MethodType(self, instance)
        return self


class Watched(NamedTuple):
    """A callable that is watched."""

    watch: Watch
    unwatched: Callable[..., Any] | None
    """The callable without its watch, or ``None`` if decorators lie between the two."""


def watch_of(function: Any) -> Watched | None:
    """Return the watch that would record a call of ``function`` made now, if any would."""
    if type(function) is Intercepted:
        function = function.__wrapped__
    inner = function
    instance = EVERY_INSTANCE
    if id(function) not in interceptors:
        inner, instance = innermost(function)
    interceptor = interceptors.get(id(inner))
    if interceptor is None:
        return None
    args: Args = ()
    if instance is not EVERY_INSTANCE:
        args = (instance,)
    watch = interceptor.choose(args)
    if watch is None:
        return None
    if function is inner:
        return Watched(watch, interceptor.unwatched())
    if getattr(function, "__func__", None) is inner:
        return Watched(watch, MethodType(interceptor.unwatched(), instance))
    return Watched(watch, None)
