"""Makes the user's own functions recorded, faultable tools for the length of a test."""

import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import wrapt

from .. import _patches
from .._context.current import current_strand
from .._context.run import Stage
from .._context.sites import calling_site
from .._errors import did_you_mean
from .call import Call
from .failures import ErrorSource
from .path import call_async, call_sync
from .signatures import bind_loosely
from .spec import ToolSpec
from .trampoline import code_calling, copy_of

EVERY_INSTANCE = object()

_lock = threading.RLock()


@dataclass(frozen=True)
class WatchOptions:
    """The keyword arguments of ``watch``."""

    name: str | None = None
    kind: str = "tool"
    errors: Mapping[Any, ErrorSource] | None = None
    hide: Iterable[str] = ()


@dataclass(frozen=True, eq=False)
class Watch:
    """One test's interest in a callable, or in one instance's calls of a method."""

    spec: ToolSpec
    instance: object
    test: Stage
    junction: "Junction"
    patch: _patches.Patch


class Junction:
    """Where the calls of one patched callable arrive, whichever tests watch it."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original
        self.watches: tuple[Watch, ...] = ()

    def receive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Send a call down the call path, if it is one that a test watches."""
        watches = self.watches
        watch = watches[0] if len(watches) == 1 and watches[0].instance is EVERY_INSTANCE else self._choose(args)
        if watch is None:
            return self.original(*args, **kwargs)
        spec = watch.spec
        try:
            arguments = spec.bind(*args, **kwargs)
        except TypeError:
            arguments = bind_loosely(*args, **kwargs)
        run = current_strand().run
        call = Call(spec, calling_site(2), run.catalog._plans() if run else (), watch.test)
        return (call_async if spec.is_async else call_sync)(call, arguments, self.original, args, kwargs)

    def _choose(self, args: tuple[Any, ...]) -> Watch | None:
        stage = current_strand().stage
        fitting = [
            each for each in self.watches if each.instance is EVERY_INSTANCE or (args and each.instance is args[0])
        ]
        return max(
            reversed(fitting),
            key=lambda each: (stage is not None and each.test is stage.test, each.instance is not EVERY_INSTANCE),
            default=None,
        )


_junctions: dict[_patches.Patch, Junction] = {}
unwatched: dict[int, Callable[..., Any]] = {}
"""By ``id``, each watched function as it was, so that a catalog doesn't record its call twice."""


class Watches:
    """The watches of one test."""

    def __init__(self, test: Stage) -> None:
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
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"watch() doesn't understand {type(target).__name__} objects. Pass a Python function or method, "
                "a supported framework's object, or, for a mock or a C function, the dotted path by which "
                "your code reaches it, like 'shop.backend.refund'."
            )
        if instance is EVERY_INSTANCE:
            instance = bound_to
        spec = self._spec(function, options, instance is not EVERY_INSTANCE)

        def swap(patch: _patches.Patch) -> Any:
            junction = _junctions[patch] = Junction(copy_of(function))
            unwatched[id(function)] = junction.original
            return code_calling(junction, function)

        with _lock:
            return self._add(spec, instance, _patches.replace(function, "__code__", swap), shares_name)

    def add_attribute(self, owner: Any, name: str, options: WatchOptions, *, shares_name: bool = False) -> ToolSpec:
        """Watch a callable that has no code to swap, as it is reached through ``owner.name``."""
        spec = self._spec(getattr(owner, name), replace(options, name=options.name or name), False)

        def proxy(patch: _patches.Patch) -> Any:
            _junctions[patch] = Junction(patch.original)
            return _Intercepted(patch.original, _junctions[patch])

        with _lock:
            return self._add(spec, EVERY_INSTANCE, _patches.replace(owner, name, proxy), shares_name)

    def undo(self, keep: int = 0) -> None:
        """Remove all but the first ``keep`` watches."""
        with _lock:
            while len(self.all) > keep:
                watch = self.all.pop()
                watch.junction.watches = tuple(each for each in watch.junction.watches if each is not watch)
                _release(watch.patch)

    @staticmethod
    def _spec(function: Any, options: WatchOptions, is_method: bool) -> ToolSpec:
        return ToolSpec(function, options.name, options.kind, options.errors, options.hide, is_method=is_method)

    def _add(self, spec: ToolSpec, instance: object, patch: _patches.Patch, shares_name: bool) -> ToolSpec:
        """Add a watch. A later watch of the same target takes over from an earlier one."""
        namesakes = (other for other in self.all if other.spec.name == spec.name)
        if not shares_name and any(other.patch is not patch or other.instance is not instance for other in namesakes):
            _release(patch)
            raise ValueError(f"Two watched tools are both named {spec.name!r}. Give one of them name=.")
        watch = Watch(spec, instance, self._test, _junctions[patch], patch)
        watch.junction.watches += (watch,)
        self.all.append(watch)
        return spec


def _release(patch: _patches.Patch) -> None:
    patch.release()
    if not patch:
        del _junctions[patch]
        unwatched.pop(id(patch.owner), None)


class _Intercepted(wrapt.CallableObjectProxy[Any]):
    def __init__(self, original: Any, junction: Junction) -> None:
        super().__init__(original)
        self._self_junction = junction

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._self_junction.receive(args, kwargs)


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
        raise ValueError(
            f"Can't find {path!r} ({error}). Give a whole dotted path, like 'shop.backend.refund'."
        ) from error
    if not hasattr(owner, name):
        raise ValueError(f"Can't find {path!r}: {where} has no {name!r}.{did_you_mean(name, dir(owner))}")
    return owner, name
