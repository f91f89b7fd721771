"""Turns the records of logging, structlog and loguru into ``log.record`` events.

A record is kept if the library lets it through, or if its level is INFO or above: production may log
more than a test does. What the user's handlers emit stays as it is.
"""

import functools
import importlib.util
from collections.abc import Iterator

from ..._patches import Patch
from . import from_logging, from_loguru, from_structlog


@functools.cache
def _is_installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def log_patches() -> Iterator[Patch]:
    """Patch each library that is installed. It is imported now, since the agent may import it only as it runs."""
    yield from from_logging.patches()
    if _is_installed("structlog"):
        yield from from_structlog.patches()
    if _is_installed("loguru"):
        yield from from_loguru.patches()
