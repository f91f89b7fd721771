"""Tells a request's own late work from a shared worker that the request merely started.

A thread or task that outlives its run may be either. Here A's run starts one, and it later sends B's data::

    def handle(text):                       def handle(text):
        state.text = text                       start_worker_once()
        Timer(1, send_state_text).start()       jobs.put(text)

On the left A's own job has sent B's text, which is a leak. On the right A's run happened to start the worker that
serves everybody. The two calls look alike, so the thread is taken for a shared worker if any of these holds:

- It also made that call without B's data, so it does more than one job.
- Shared work made that call with A's data, so A's own job was done.
- It is still running when the check is made, as a worker does that waits for its next job.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .._context.run import Origin
from .._events.event import Event
from .._identity import Identity, are_apart
from .._patches.real import real
from .._waiting.outsiders import is_idle
from .attribution import is_shared_work

_ENDING_SECONDS = 1.0  # A test may check as soon as it has seen the call, when the thread is about to end.
_POLL_SECONDS = 0.002


def leaks_of_late_work(
    events: Iterable[Event], owners_in: Mapping[Event, Sequence[Identity]], guarded: int
) -> Iterator[tuple[Event, Identity]]:
    """Yield each event in which a request's own late work holds only others' data, with whose request it was.

    ``owners_in`` says whose data each event of shared work holds. ``guarded`` is how many ids set callers apart.
    """
    by_place: dict[object, list[Event]] = defaultdict(list)
    for event in events:
        if is_shared_work(event):
            by_place[event._type, str(event._data.get("tool")), event._site].append(event)

    is_running: dict[Origin, bool] = {}
    for calls in by_place.values():
        served = {owner for call in calls for owner in owners_in.get(call, ())}
        for thread, own_calls in _by_thread(calls).items():
            assert thread.run is not None
            starter = thread.run.identity
            if not _are_all_for_one_caller(own_calls, owners_in, guarded):
                continue
            if not all(are_apart(owner, starter, guarded) for owner in served):
                continue
            if thread not in is_running:
                is_running[thread] = _is_still_running(thread)
            if not is_running[thread]:
                yield from ((call, starter) for call in own_calls)


def _by_thread(calls: list[Event]) -> dict[Origin, list[Event]]:
    """Group calls by the thread or task that outlived its run, with all that this has started in its turn."""
    groups = defaultdict(list)
    for call in calls:
        outermost = None
        origin: Origin | None = call._origin
        while origin is not None:
            if origin.has_outlived_run:
                outermost = origin
            origin = origin.parent
        if outermost is not None:  # Otherwise no run started it.
            groups[outermost].append(call)
    return groups


def _are_all_for_one_caller(calls: list[Event], owners_in: Mapping[Event, Sequence[Identity]], guarded: int) -> bool:
    if not all(owners_in.get(call) for call in calls):
        return False
    first = owners_in[calls[0]][0]
    return not any(are_apart(owner, first, guarded) for call in calls for owner in owners_in[call])


def _is_still_running(origin: Origin) -> bool:
    assert origin.run is not None
    helpers = [reference() for started, reference in origin.run.background_work if started is origin]
    if not helpers:
        return True  # It began after its run had ended, so nothing says that the request itself started it.
    helper = helpers[0]
    deadline = real.monotonic() + _ENDING_SECONDS
    while _may_be_ending(helper) and real.monotonic() < deadline:
        real.sleep(_POLL_SECONDS)
    if isinstance(helper, threading.Thread):
        return helper.is_alive()
    if isinstance(helper, asyncio.Task):
        return not helper.done() or helper.cancelled()  # A worker's task is cancelled when its service stops.
    return False  # It has ended, and been collected.


def _may_be_ending(helper: object) -> bool:
    if isinstance(helper, threading.Thread):
        return helper.is_alive() and not is_idle(helper.ident or 0)
    if isinstance(helper, asyncio.Task) and helper.get_loop() is not asyncio._get_running_loop():
        return bool(getattr(helper.get_coro(), "cr_running", False))  # It is in the middle of a step.
    return False
