"""What is known of the outsiders: the threads that no run has started or given work to.

An outsider keeps real time and waits as it always would. It may be about to answer a run, as a reader
of a pipe is, or have nothing to do with it. It is *idle* if it only waits to be given work:

- it is in a wait with no timeout, and has not been woken;
- it is a pool's worker with no job;
- it is a server's, such as a test's mock server, and waits for a connection or for the next request.

In any other state, known or not, it *may answer*.
"""

import selectors
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Set
from concurrent.futures import thread as pools
from types import FrameType
from typing import Any, NamedTuple

from .._context.sites import KIT
from .lock import locked
from .sockets import is_readable, local_servers, may_hear_from_outside
from .threads import is_any_thread_starting

_CONDITION_WAIT = threading.Condition.wait.__code__
_POOL_WORKER = pools._worker.__code__
_SOCKET_READ = socket.SocketIO.readinto.__code__
_SELECTORS = selectors.__file__


class Blocked(NamedTuple):
    """The wait that an outsider is in. As a context manager, it lists the calling thread as in it."""

    is_ready: Callable[[], bool]
    has_timeout: bool

    def __enter__(self) -> None:
        _blocked[threading.get_ident()] = self

    def __exit__(self, *exc_info: object) -> None:
        _blocked.pop(threading.get_ident(), None)


_blocked: dict[int, Blocked] = {}
"""By thread. Each thread writes only its own entry."""

_disregarded: weakref.WeakValueDictionary[int, threading.Thread] = weakref.WeakValueDictionary()


def disregard(thread: threading.Thread) -> None:
    """Never wait for a thread as an outsider that may answer. It is for the threads that old runs have left ticking."""
    if thread.ident is not None:
        _disregarded[thread.ident] = thread


@locked
def may_any_answer(members: Set[int]) -> bool:
    """Tell whether a thread other than ``members`` is running, in I/O, or due to wake by itself."""
    if is_any_thread_starting():  # First, since by the time that it no longer is, it has a frame.
        return True
    for thread, frame in sys._current_frames().items():
        if thread not in members and not _is_idle(thread, frame) and not _is_disregarded(thread):
            return True
    return False


@locked
def is_idle(thread: int) -> bool:
    """Tell whether a thread is known to wait until another wakes it."""
    frame = sys._current_frames().get(thread)
    return frame is not None and _is_idle(thread, frame)


@locked
def thread_waiting_on(lock: object) -> int | None:
    """Return the thread that a ``Condition`` will wake by releasing ``lock``, if its wait is older than the patches."""
    for thread, frame in sys._current_frames().items():
        if frame.f_code is _CONDITION_WAIT and frame.f_locals.get("waiter") is lock:
            return thread
    return None


def _is_disregarded(ident: int) -> bool:
    thread = _disregarded.get(ident)
    # The system gives an ended thread's number to a new one.
    return thread is not None and threading._active.get(ident) is thread  # type: ignore[attr-defined]


def _is_idle(thread: int, innermost: FrameType) -> bool:
    if innermost.f_code is _POOL_WORKER:
        return True
    listed = _blocked.get(thread)
    frame = _outside_the_kit(innermost)
    # Ask a Condition itself. Its wait may be older than the patches, and from Python 3.14 a lock may pass
    # straight to its waiter and never look free.
    if frame.f_code is _CONDITION_WAIT and (frame is innermost or listed is not None):
        names = frame.f_locals
        if "waiter" in names:
            return names["timeout"] is None and names["waiter"] in names["self"]._waiters
    if listed is not None:
        return not listed.has_timeout and not listed.is_ready()
    return _awaits_a_request(frame)


def _outside_the_kit(frame: FrameType) -> FrameType:
    """Return the frame that has called one of the kit's patches, or else this one."""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(KIT):
        frame = frame.f_back
    return frame


def _awaits_a_request(frame: FrameType) -> bool:
    """Recognize the servers of the standard library, which most mock servers are built on, and asyncio's."""
    if frame.f_back is None:
        return False
    caller = _outside_the_kit(frame.f_back)
    name = caller.f_code.co_qualname
    if frame.f_code is _SOCKET_READ and name == "BaseHTTPRequestHandler.handle_one_request":
        return not is_readable(caller.f_locals["self"].connection)
    if frame.f_code.co_filename != _SELECTORS or frame.f_code.co_name != "select":
        return False
    if name == "BaseServer.serve_forever":
        return not is_readable(caller.f_locals["self"].socket)
    if caller.f_code.co_name == "_run_once":
        return _is_loop_idle(caller.f_locals["self"])
    return False


def _is_loop_idle(loop: Any) -> bool:
    selector = loop._selector
    if loop._ready or selector is None or isinstance(selector, getattr(selectors, "PollSelector", ())):
        return False  # Only one thread at a time may ask a poll object.
    # A server always has timers, for its keep-alives. Any other loop may answer when one fires.
    if loop._scheduled and loop not in local_servers.values():
        return False
    try:
        return not may_hear_from_outside(loop) and not selector.select(0)
    except (AttributeError, OSError, ValueError):  # It is closing.
        return False
