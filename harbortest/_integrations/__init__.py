"""Support for frameworks: one module each, imported only when its library is in use.

To add one, write its module and list it in ``_INTEGRATIONS``. It may provide any of these:

- ``watch(target, watches, options) -> bool`` watches a target that it understands.
- ``thread_setup() -> ThreadSetup | None`` is called on the test's thread, and goes with a run's threads.
- ``following`` is a ``PatchGroup`` that is in place during each run and each trial.
- ``around_trial()`` returns the context manager that each trial runs in by default.
- ``may_pause() -> bool`` says whether a caller may be paused at this point.
- ``after_test()`` is called once a test's workers have ended.
"""

import functools
import importlib
import sys
from typing import Any, NamedTuple

from .._tools.callables import watch_callable
from .._tools.targets import locate
from .._tools.watch import Watches, WatchOptions


class _Integration(NamedTuple):
    module: str
    """Its module in this package."""
    library: str
    """The module whose import makes it needed."""
    provides: tuple[str, ...]
    """The functions that it defines. They are listed so that a run doesn't import a module only to look."""


_INTEGRATIONS = (
    _Integration("django", "django.db", ("thread_setup", "around_trial", "may_pause")),
    _Integration("django_closing", "django.db", ("following", "after_test")),
    _Integration("django_client", "django.test.client", ("following",)),
    _Integration("asgiref", "asgiref.sync", ("following",)),
    _Integration("sqlalchemy", "sqlalchemy.engine", ("following",)),
    _Integration("asyncpg", "asyncpg", ("following",)),
    _Integration("sqlite3", "sqlite3", ("following",)),
    _Integration("celery", "celery", ("watch", "thread_setup")),
    _Integration("anyio", "anyio", ("following",)),
    _Integration("uvicorn", "uvicorn", ("following",)),
    _Integration("aiohttp", "aiohttp.web_protocol", ("following",)),
    _Integration("openai", "openai", ("watch",)),
    _Integration("langchain", "langchain_core", ("watch",)),
    _Integration("openai_agents", "agents.run_context", ("watch",)),
    _Integration("pydantic_ai", "pydantic_ai", ("watch",)),
    _Integration("mcp", "mcp.server", ("watch",)),
    _Integration("fastmcp", "fastmcp", ("watch",)),
)


@functools.cache
def _load(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module}")


def provided(name: str) -> list[Any]:
    """Return what has that name in the integrations whose library is in use."""
    in_use = (each for each in _INTEGRATIONS if name in each.provides and each.library in sys.modules)
    return [getattr(_load(each.module), name) for each in in_use]


def watch(target: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch a function, a method, a dotted path or a framework's object."""
    place = locate(target) if isinstance(target, str) else None
    if place:
        target = getattr(*place)
    if any(understands(target, watches, options) for understands in provided("watch")):
        return
    watch_callable(target, place, watches, options)
