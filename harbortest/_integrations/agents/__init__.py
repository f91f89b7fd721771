"""The frameworks whose agents, tools, models and servers a test passes to ``watch``.

To add one, write a module with ``watch(target, watches, options) -> bool``, which watches a target that it
understands, and list it in ``_MODULES``. It must recognise a target with ``is_a`` before it touches its
library, so that a release which it can't watch stops only the tests that use that library.
"""

import importlib
import sys

from ..._tools.callables import watch_callable
from ..._tools.targets import locate
from ..._tools.watch import Watches, WatchOptions

_MODULES = {
    "celery": "celery",
    "openai": "openai",
    "langchain_core": "langchain",
    "agents.run_context": "openai_agents",
    "pydantic_ai": "pydantic_ai",
    "mcp.server": "mcp",
    "fastmcp": "fastmcp",
}
"""By a module of the library, the one here that is needed once that has been imported."""


def watch(target: object, watches: Watches, options: WatchOptions) -> None:
    """Watch a function, a method, a mock, a dotted path or a framework's object."""
    place = None
    if isinstance(target, str):
        place = locate(target)
        target = getattr(*place)
    for library, module in _MODULES.items():
        if library in sys.modules and importlib.import_module(f"{__name__}.{module}").watch(target, watches, options):
            return
    watch_callable(target, place, watches, options)
