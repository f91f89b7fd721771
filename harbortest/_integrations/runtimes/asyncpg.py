"""Lets virtual time pass while asyncpg's connections are idle.

Its loop listens to every open connection, so a pool would otherwise keep time real. PostgreSQL speaks
only when it is asked, or to a connection that listens for notifications.
"""

import asyncio
import gc
import importlib
import weakref
from collections.abc import Iterator

from ... import _patches
from ..._waiting import sockets

_Protocol: type = importlib.import_module("asyncpg.protocol").Protocol
_Connection: type = importlib.import_module("asyncpg").Connection


def _is_idle(protocol: object) -> bool:
    if not isinstance(protocol, _Protocol):
        return False
    # Its fields are compiled, and only the collector sees them. Finding its connection shows that it does.
    fields = gc.get_referents(protocol)
    targets = (field() for field in fields if isinstance(field, weakref.ref))
    connection = next((each for each in targets if isinstance(each, _Connection)), None)
    awaits_reply = any(isinstance(field, asyncio.Future) for field in fields)
    if connection is None or awaits_reply:
        return False
    return not getattr(connection, "_listeners", True)  # If a release doesn't say, time stays real.


def _install() -> Iterator[_patches.Releasable]:
    yield _patches.Listed(sockets.idle_tests, _is_idle)


patches = _patches.PatchGroup(_install)
