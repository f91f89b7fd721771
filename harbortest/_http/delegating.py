"""Hands the fault of a watched model or function to its requests, so that its own library raises the error."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any

from .. import _patches
from .._context.current import current_origin
from .._tools.call import Call, delegating_call
from .._tools.failures import ErrorClass
from .._tools.watch import Watches
from .calls import DelegatingCall
from .watching import tap_clients_in_use


class HandedDownCall(DelegatingCall):
    """One call of a watched model or function. Nothing is asked or patched unless the call has a fault."""

    def __init__(self, watches: Watches, speaks_http: Callable[[], bool], overridden: Collection[ErrorClass]) -> None:
        """``overridden`` are the classes for which the test has given an exception of its own."""
        self.watches = watches
        self._speaks_http = speaks_http
        self._overridden = overridden
        self._sleep: _patches.Patch | None = None

    def delegates(self, error_class: ErrorClass) -> bool:
        if error_class in self._overridden or not self._speaks_http():
            return False
        tap_clients_in_use(self.watches)
        run = current_origin().run
        if run is None or not run.is_virtual:  # On virtual time the SDK's backoff costs nothing.
            self.watches.tap(asyncio.tasks.sleep, around=_sleep_async)
            self._sleep = _patches.wrap_on_top(time, "sleep", _sleep)
        return True

    def can_be_halved(self, reply: Any) -> bool:
        """Text here is only the record of a raw response, which the caller gets whole."""
        return False

    def follow(self, reply: Any, call: Call) -> None:
        """Fail a call that made no request after all, as when a test has mocked a part of its SDK."""
        active_fault = call.active_fault
        is_missed = active_fault is not None and active_fault.is_delegated and not active_fault.has_fired
        if (
            active_fault is not None
            and is_missed
            and active_fault.fault.raises
            and active_fault.fault.after_items is None
        ):
            raise active_fault.error(active_fault.fault.error_class, is_midway=False)

    def end(self) -> None:
        self._speaks_http = lambda: False  # An exploration keeps its calls, which must not keep the model alive.
        if self._sleep is not None:
            self._sleep.release()


def _is_backing_off() -> bool:
    """Tell whether an SDK is waiting to retry a request that is bound to fail again."""
    call = delegating_call()
    return call is not None and call.active_fault is not None and call.active_fault.has_fired


def _sleep(sleep: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _is_backing_off():
        return sleep(0)
    return sleep(*args, **kwargs)


def _sleep_async(sleep: Any, delay: float, /, *args: Any, **kwargs: Any) -> Any:
    if _is_backing_off():
        delay = 0
    return sleep(delay, *args, **kwargs)
