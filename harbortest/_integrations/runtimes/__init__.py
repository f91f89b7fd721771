"""The servers, thread pools and database layers that a run passes through.

To add one, write its module and list it in ``_RUNTIMES``. It may define any of these:

- ``patches``, a ``PatchGroup`` that is in place during each run and each trial.
- ``thread_setup() -> ThreadSetup | None``, which is called on the test's thread, and goes with a run's threads.
- ``around_trial()``, the context manager that each trial runs in by default.
- ``may_pause() -> bool``, which says whether a caller may be paused at this point.
- ``after_test()``, which is called once a test's workers have ended.

A library is often imported by something else and never used. So a release that the kit can't patch stops
nothing until a run calls the library's ``entry_point``. For that to work, a module must fetch every private
name that it needs when it is imported, or when its ``patches`` are installed.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from ... import _patches
from ..._context.current import current_origin
from ..._context.setups import ThreadSetup
from ..._libraries import UnsupportedRelease
from ..._tools.targets import locate


class _Runtime(NamedTuple):
    module: str
    """Its module in this package."""
    library: str
    """The module whose import switches it on."""
    entry_point: str | None = None
    """A public function that is called by whoever uses the library.

    A server has none. If it can't be patched, its calls have no identity, like those of any unknown server.
    """


_DJANGO_CURSOR = "django.db.backends.base.base.BaseDatabaseWrapper.cursor"
_RUNTIMES = (
    _Runtime("django", "django.db", _DJANGO_CURSOR),
    _Runtime("django_closing", "django.db", _DJANGO_CURSOR),
    _Runtime("django_client", "django.test.client", "django.test.client.RequestFactory.generic"),
    _Runtime("asgiref", "asgiref.sync", "asgiref.sync.SyncToAsync.__call__"),
    _Runtime("sqlalchemy", "sqlalchemy.engine", "sqlalchemy.engine.Engine.connect"),
    _Runtime("asyncpg", "asyncpg"),
    _Runtime("sqlite3", "sqlite3"),
    _Runtime("celery", "celery", "celery.Task.apply"),
    _Runtime("anyio", "anyio", "anyio.to_thread.run_sync"),
    _Runtime("starlette", "starlette.background"),
    _Runtime("uvicorn", "uvicorn"),
    _Runtime("aiohttp", "aiohttp.web_protocol"),
)


@contextmanager
def patches_in_place() -> Iterator[None]:
    """Follow work into the servers and thread pools of the libraries that are imported, for a block."""
    with ExitStack() as stack:
        for runtime in _switched_on():
            try:
                if patches := getattr(_load(runtime.module), "patches", None):
                    stack.enter_context(patches)
            except Exception as error:  # An unknown release can fail in any way.
                _refuse_when_used(runtime, error, stack)
        yield


def thread_setups() -> tuple[ThreadSetup, ...]:
    """Return what the libraries need on a run's threads, such as the test's database connections."""
    setups = [make() for make in _functions_named("thread_setup")]
    return tuple(setup for setup in setups if setup is not None)


def trial_fixtures() -> list[Callable[[], AbstractContextManager[object]]]:
    """Return what makes the context managers that each trial runs in, unless the test gives its own."""
    return _functions_named("around_trial")


def pause_conditions() -> list[Callable[[], bool]]:
    """Return the functions that must all be true where a caller is to be paused."""
    return _functions_named("may_pause")


def after_test() -> None:
    """Let the libraries clean up after a test whose workers have ended."""
    for clean_up in _functions_named("after_test"):
        clean_up()


def _functions_named(name: str) -> list[Any]:
    """Return the functions of that name in the modules that are switched on."""
    functions = []
    for runtime in _switched_on():
        try:
            module = _load(runtime.module)
        except Exception:
            continue  # patches_in_place() stops a run that uses this library.
        if hasattr(module, name):
            functions.append(getattr(module, name))
    return functions


def _switched_on() -> list[_Runtime]:
    return [runtime for runtime in _RUNTIMES if runtime.library in sys.modules]


@functools.cache
def _load(module: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{module}")


def _refuse_when_used(runtime: _Runtime, cause: Exception, stack: ExitStack) -> None:
    """Stop any run that calls a library which the kit has failed to patch, until ``stack`` closes."""
    if runtime.entry_point is None:
        return
    package = runtime.library.partition(".")[0]
    message = f"harbortest can't work with this release of {package}: {cause}. Install another version."
    if isinstance(cause, UnsupportedRelease):
        message = str(cause)

    def refuse(proceed: Callable[..., object], instance: object, args: Any, kwargs: Any) -> object:
        run = current_origin().run
        if run is not None and not run.is_finished:
            run.abort(UnsupportedRelease(message))  # An agent could catch an exception, and then seem to work.
        return proceed(*args, **kwargs)

    try:
        owner, name = locate(runtime.entry_point)
    except ValueError:
        return  # It is not that library, but a test's stub or another module of the same name.
    stack.callback(_patches.wrap(owner, name, refuse).release)
