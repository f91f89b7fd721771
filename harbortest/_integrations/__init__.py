"""Support for frameworks: one module each, imported only when its library is in use.

A module may define any of these:

- ``watch(target, watches, options) -> bool`` watches a target that it understands.
- ``escort() -> Escort | None`` is called on the test's thread, and goes with a run's threads.
- ``around_trial()`` returns the context manager that each trial runs in by default.
- ``may_pause() -> bool`` says whether a caller may be paused at this point.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from .._tools.targets import innermost, locate
from .._tools.watch import Watches, WatchOptions

_LIBRARIES = {
    "django": "django.db",
    "celery": "celery",
    "openai": "openai",
    "langchain": "langchain_core",
    "openai_agents": "agents.run_context",
    "pydantic_ai": "pydantic_ai",
    "mcp": "mcp.server",
}
"""For each module of this package, the library whose import makes it needed."""


@functools.cache
def _load(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module}")


def provided(name: str) -> list[Callable[..., Any]]:
    """Return the functions of that name from the integrations whose library is in use."""
    # Only these two need more than watch(), and a run shouldn't pay to import the others.
    found = []
    for module in _LIBRARIES if name == "watch" else ("django", "celery"):
        if _LIBRARIES[module] in sys.modules and hasattr(_load(module), name):
            found.append(getattr(_load(module), name))
    return found


def watch(target: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch a function, a method, a dotted path or a framework's object."""
    place = locate(target) if isinstance(target, str) else None
    if place:
        target = getattr(*place)
    if any(understands(target, watches, options) for understands in provided("watch")):
        return
    if place and callable(target) and not hasattr(type(innermost(target)[0]), "__code__"):
        watches.add_attribute(*place, options)
    else:
        watches.add_function(target, options)
