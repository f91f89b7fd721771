"""Records what an agent says for itself: its own events and its log records."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import _patches
from .._context import spawning
from .._context.current import current_origin, raise_no_run, scope_of
from .._context.sites import calling_site
from .._errors import BusClosedError
from .bus import raise_closed
from .snapshot import snapshot_fields

_STANDARD_FIELDS = {*vars(logging.LogRecord("", 0, "", 0, "", (), None)), "message", "asctime"}


def emit(type: str, /, **payload: Any) -> None:
    """Publish an event of your own as the current run."""
    origin = current_origin()
    run = origin.run or raise_no_run()
    if run.bus._types is not None or type.__class__ is not str or not type:
        type = run.bus._check_type(type)
    run.count_event()
    data, site = snapshot_fields(payload, run), calling_site(1)
    if run.bus._deliver(type, data, run.identity, run.run_id, origin, site) is None:
        # A worker has outlived its run's bus. Within the same test, its events still count.
        scope = None if origin.is_left_over() else scope_of(origin)
        if not (scope and scope.bus._deliver(type, data, None, None, origin, site)):
            raise_closed()


def _call_handlers(call_handlers: Callable[..., None], logger: logging.Logger, args: Any, kwargs: Any) -> None:
    [record] = args
    # Handlers go first, since their filters add to the record.
    call_handlers(record)
    if current_origin().run is not None:
        with suppress(BusClosedError):
            emit("log.record", **_describe(record))


def _describe(record: logging.LogRecord) -> dict[str, Any]:
    extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
    if record.exc_info and record.exc_info[1] is not None:
        extra["exc_info"] = record.exc_info[1]
    try:
        message: object = record.getMessage()
    except Exception:
        message = [record.msg, record.args]
    return {"logger": record.name, "level": record.levelname, "message": message, "extra": extra}


recording = _patches.PatchGroup(
    lambda: [*spawning.install(), _patches.wrap(logging.Logger, "callHandlers", _call_handlers)]
)
"""The patches that every run and open test needs."""
