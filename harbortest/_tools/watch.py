"""Makes the user's own functions recorded, faultable tools for the length of a test."""

import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import wrapt

from .. import _patches
from .._context.current import current_origin
from .._context.run import TestScope
from .._context.sites import calling_site
from .._errors import did_you_mean
from .._trampoline import code_calling, copy_of
from .call import Call
from .failures import ErrorSource
from .path import call_async, call_sync
from .signatures import bind_loosely
from .spec import ToolSpec

EVERY_INSTANCE = object()

_IMMUTABLE_TYPE = 1 << 8
_lock = threading.RLock()


class WatchOptions(NamedTuple):
    """The keyword arguments of ``watch``."""

    name: str | None = None
    kind: str = "tool"
    errors: Mapping[Any, ErrorSource] | None = None
    hide: Iterable[str] = ()


class Watch:
    """One test's interest in a callable, or in one instance's calls of a method."""

    picks: Callable[[tuple[Any, ...]], bool] | None = None
    """An integration's own test of a call's arguments, in place of :meth:`is_on_instance`."""
    alias: str = ""
    """The name by which a framework calls the tool, where several tools have one function."""

    def __init__(self, spec: ToolSpec, instance: object, test: TestScope, patch: _patches.Patch) -> None:
        self.spec, self.instance, self.test, self.patch = spec, instance, test, patch
        self.interceptor = _by_patch[patch]

    def covers(self, args: tuple[Any, ...]) -> bool:
        """Tell whether a call is one to record."""
        return (self.picks or self.is_on_instance)(args)

    def is_on_instance(self, args: tuple[Any, ...]) -> bool:
        """Tell whether a call is on the watched instance or, for a class method, a subclass."""
        instance = self.instance
        if instance is EVERY_INSTANCE or not args:
            return instance is EVERY_INSTANCE
        return instance is args[0] or (isinstance(args[0], type) and any(instance is base for base in args[0].__mro__))


class Interceptor:
    """Where the calls of one patched callable arrive, whichever tests watch it."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original
        self.watches: tuple[Watch, ...] = ()

    def receive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Send a call down the call path, if it is one that a test watches."""
        watches = self.watches
        is_simple = len(watches) == 1 and watches[0].instance is EVERY_INSTANCE and watches[0].picks is None
        watch = watches[0] if is_simple else self.choose(args)
        if watch is None:
            return self.original(*args, **kwargs)
        spec = watch.spec
        try:
            arguments = spec.bind(*args, **kwargs)
        except TypeError:
            arguments = bind_loosely(*args, **kwargs)
        call = Call(spec, calling_site(2), (), watch.test)
        return (call_async if spec.is_async else call_sync)(call, arguments, self.original, args, kwargs)

    def choose(self, args: tuple[Any, ...]) -> Watch | None:
        """Return the watch that a call belongs to: of its own test, of its instance, and the latest."""
        fitting = [each for each in self.watches if each.covers(args)]
        if len(fitting) == 1:
            return fitting[0]
        scope = current_origin().scope
        return max(
            reversed(fitting),
            key=lambda each: (scope is not None and each.test is scope.test, each.instance is not EVERY_INSTANCE),
            default=None,
        )


_by_patch: dict[_patches.Patch, Interceptor] = {}
interceptors: dict[int, Interceptor] = {}
"""By the ``id`` of what is watched, so that a catalog that holds it too doesn't record its calls twice."""


def watch_of(function: Any) -> tuple[Watch, Callable[..., Any] | None] | None:
    """Return a callable's watch, if it has one, and the callable as it was, unless decorators lie between."""
    if type(function) is _Intercepted:
        function = function.__wrapped__
    inner, instance = (function, EVERY_INSTANCE) if id(function) in interceptors else innermost(function)
    interceptor = interceptors.get(id(inner))
    watch = interceptor.choose(() if instance is EVERY_INSTANCE else (instance,)) if interceptor else None
    if interceptor is None or watch is None:
        return None
    if getattr(function, "__func__", None) is inner:
        return watch, MethodType(interceptor.original, instance)
    return watch, interceptor.original if function is inner else None


class Watches:
    """The watches of one test."""

    def __init__(self, test: TestScope) -> None:
        self._test = test
        self.all: list[Watch] = []

    def add_function(
        self, target: Any, options: WatchOptions, *, instance: object = EVERY_INSTANCE, shares_name: bool = False
    ) -> ToolSpec:
        """Watch the innermost Python function under ``target``, and return its spec.

        With ``instance``, only calls whose first argument it is are recorded. ``shares_name`` lets
        several functions stand for one tool, such as its sync and async forms.
        """
        function, bound_to = innermost(target)
        if type(function) is not FunctionType:
            raise TypeError(_why_not(target))
        if instance is EVERY_INSTANCE:
            instance = bound_to
        spec = self._spec(function, options, instance is not EVERY_INSTANCE)

        def swap(patch: _patches.Patch) -> Any:
            interceptor = _by_patch[patch] = interceptors[id(function)] = Interceptor(copy_of(function))
            return code_calling(interceptor, function)

        with _lock:
            return self._add(spec, instance, _patches.replace(function, "__code__", swap), shares_name)

    def add_attribute(self, owner: Any, name: str, options: WatchOptions, *, shares_name: bool = False) -> ToolSpec:
        """Watch a callable that has no code to swap, as it is reached through ``owner.name``."""
        if not hasattr(owner, "__dict__") or (isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE):
            raise TypeError(
                f"Can't watch {name!r} of {owner!r}, whose attributes are fixed. Watch your own function that calls it."
            )
        target = getattr(owner, name)
        held = inspect.getattr_static(owner, name, None)
        binds = held is target and hasattr(type(target), "__get__")
        if type(target) is _Intercepted:  # Watched already, here or on a base class.
            target, binds = target.__wrapped__, target._self_binds
        spec = self._spec(target, options._replace(name=options.name or name), binds and isinstance(owner, type))

        def proxy(patch: _patches.Patch) -> Any:
            interceptor = _by_patch[patch] = interceptors[id(patch.original)] = Interceptor(target)
            return _Intercepted(target, interceptor, binds)

        with _lock:
            return self._add(spec, EVERY_INSTANCE, _patches.replace(owner, name, proxy), shares_name)

    def undo(self, keep: int = 0) -> None:
        """Remove all but the first ``keep`` watches."""
        with _lock:
            while len(self.all) > keep:
                watch = self.all.pop()
                watch.interceptor.watches = tuple(each for each in watch.interceptor.watches if each is not watch)
                _release(watch.patch)

    @staticmethod
    def _spec(function: Any, options: WatchOptions, is_method: bool) -> ToolSpec:
        return ToolSpec(function, options.name, options.kind, options.errors, options.hide, is_method=is_method)

    def _add(self, spec: ToolSpec, instance: object, patch: _patches.Patch, shares_name: bool) -> ToolSpec:
        """Add a watch. A later watch of the same target takes over from an earlier one."""
        place = (id(patch.owner), patch.name, id(instance))
        namesakes = (other for other in self.all if other.spec.name == spec.name)
        if not shares_name and any((id(o.patch.owner), o.patch.name, id(o.instance)) != place for o in namesakes):
            _release(patch)
            raise ValueError(f"Two watched tools are both named {spec.name!r}. Give one of them name=.")
        watch = Watch(spec, instance, self._test, patch)
        watch.interceptor.watches += (watch,)
        self.all.append(watch)
        return spec


def _why_not(target: object) -> str:
    if isinstance(target, type | ModuleType):
        name = target.__name__.rpartition(".")[2]
        own = (key for key, member in vars(target).items() if type(member) is FunctionType and key[0] != "_")
        return f"watch() takes functions, not all of {name}. Pass each one, like {name}.{next(own, 'refund')}."
    return (
        f"watch() doesn't understand {type(target).__name__} objects. Pass a Python function or method, "
        "a supported framework's object, or, for a mock or a C function, the dotted path by which "
        "your code reaches it, like 'shop.backend.refund'."
    )


def _release(patch: _patches.Patch) -> None:
    patch.release()
    if not patch:
        interceptor, key = _by_patch.pop(patch), id(patch.owner if patch.name == "__code__" else patch.original)
        if interceptors.get(key) is interceptor:  # One mock may be watched by two paths.
            del interceptors[key]


class _Intercepted(wrapt.CallableObjectProxy[Any]):
    def __init__(self, original: Any, interceptor: Interceptor, binds: bool) -> None:
        super().__init__(original)
        self._self_interceptor, self._self_binds = interceptor, binds

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._self_interceptor.receive(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """On a class, bind as the original does: a C method takes its instance, and a mock doesn't."""
        return MethodType(self, instance) if self._self_binds and instance is not None else self


def innermost(target: Any) -> tuple[Any, object]:
    """Return the function under a target's decorators, and the instance that it is bound to."""
    instance = EVERY_INSTANCE
    for _ in range(100):
        if inspect.ismethod(target):
            instance, target = target.__self__, target.__func__
        elif isinstance(target, functools.partial):
            target = target.func
        elif not isinstance(target, type) and hasattr(target, "__wrapped__"):
            target = target.__wrapped__
        else:
            break
    return target, instance


def locate(path: str) -> tuple[Any, str]:
    """Return the object that holds what a dotted path names, and the name of that attribute."""
    where, _, name = path.replace(":", ".").rpartition(".")
    try:
        owner = pkgutil.resolve_name(where)
    except (ValueError, ImportError, AttributeError) as error:
        why = f" ({error})" if where else ""
        raise ValueError(f"Can't find {path!r}{why}. Give a whole dotted path, like 'shop.backend.refund'.") from error
    if not hasattr(owner, name):
        raise ValueError(f"Can't find {path!r}: {where} has no {name!r}.{did_you_mean(name, dir(owner))}")
    return owner, name
