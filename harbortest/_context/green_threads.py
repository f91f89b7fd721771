"""Refuses to work under gevent's or eventlet's monkey patches, before anything of the kit's is patched.

They turn threads into greenlets, which never run side by side. The thread that keeps a deadline would
then get no turn while an agent computes, and the clock could not tell who is waiting.
"""

import sys

from .._errors import HarborError


def refuse_green_threads() -> None:
    """Raise if threads are greenlets. Every run needs real ones."""
    _refuse("run an agent", gevent_modules=("threading", "_thread"), eventlet_modules=("thread",))


def refuse_green_waits() -> None:
    """Raise if sleeps, queues or sockets wait on a library's own event loop, which a clock can't see into."""
    _refuse(
        "keep virtual time or pause callers",
        gevent_modules=("time", "queue", "selectors", "socket"),
        eventlet_modules=("time", "select", "socket"),
    )


def _refuse(purpose: str, gevent_modules: tuple[str, ...], eventlet_modules: tuple[str, ...]) -> None:
    gevent = sys.modules.get("gevent.monkey")
    if gevent is not None and any(map(gevent.is_module_patched, gevent_modules)):
        raise _refusal(purpose, "gevent", "gevent.monkey.patch_all()")
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet is not None and any(map(eventlet.is_monkey_patched, eventlet_modules)):
        raise _refusal(purpose, "eventlet", "eventlet.monkey_patch()")


def _refusal(purpose: str, library: str, call: str) -> HarborError:
    return HarborError(
        f"harbortest can't {purpose} in a process that {library} has monkey-patched. Run these tests in a process "
        f"that doesn't call {call}: move that call to your server's entry point, and run any tests that need it apart."
    )
