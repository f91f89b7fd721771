"""Records a future that a tool returns: the call lasts until the future is done."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .call import Call
from .failures import ErrorClass


def record_outcome(future: Any, call: Call) -> None:
    """End a call as its finished future did."""
    if not call.is_open:
        return
    try:
        call.conclude(future.result())
    except BaseException as error:
        call.fail(error)


class _Waiter:
    """Hears of a future's outcome before ``result()`` returns, as ``concurrent.futures.wait`` does.

    A callback comes only afterwards, when the run may have ended with the call still open.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def add_result(self, future: Future[Any]) -> None:
        record_outcome(future, self._call)

    add_exception = add_cancelled = add_result


def record_future(future: Future[Any], call: Call) -> Future[Any]:
    """Return a ``concurrent.futures.Future`` as it is, or one that gives its outcome as the call's fault leaves it."""
    if call.active_fault is not None and (call.active_fault.is_due_after_body or call.active_fault.cuts):
        return _faulted(call, lambda: future, future)
    waiter = _Waiter(call)
    with future._condition:
        future._waiters.append(waiter)  # type: ignore[arg-type]
    future.add_done_callback(waiter.add_result)  # For one that is done already, or is cancelled in its queue.
    return future


def fault_before_future(call: Call, submit: Callable[[], Future[Any]]) -> Future[Any]:
    """Return a future that suffers the call's fault before ``submit`` is called, if it ever is."""
    return _faulted(call, submit, None)


def _faulted(call: Call, submit: Callable[[], Future[Any]], submitted: Future[Any] | None) -> Future[Any]:
    active_fault = call.active_fault
    assert active_fault is not None
    outer: Future[Any] = Future()
    outer.set_running_or_notify_cancel()

    def settle(_: object = None) -> None:
        try:
            if active_fault.is_due_before_body:
                active_fault.apply()
            result = submit().result()
            if active_fault.is_due_after_body:
                active_fault.apply()
            outer.set_result(call.conclude(result))
        except BaseException as error:
            call.fail(error)
            outer.set_exception(error)

    if submitted is None and active_fault.fault.raises:
        settle()
    elif submitted is None or active_fault.fault.error_class is ErrorClass.SLOW:
        threading.Thread(target=settle, daemon=True).start()  # The wait must not be the caller's, or the pool's.
    else:
        submitted.add_done_callback(settle)
    return outer
