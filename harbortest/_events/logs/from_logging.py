"""Records what is logged through the standard library."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._patches import Patch, replace
from .records import as_part_of, handling, interpolate, is_wanted, record

_STANDARD_FIELDS = {*vars(logging.LogRecord("", 0, "", 0, "", (), None)), "message", "asctime"}
_METHODS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR, "critical": logging.CRITICAL}


def patches() -> Iterator[Patch]:
    """Patch the one way that enabled records take, and each method that drops the others."""
    yield replace(logging.Logger, "callHandlers", _recording_handled)
    yield replace(logging.Logger, "log", partial(_recording_dropped, None))
    yield replace(logging.LoggerAdapter, "log", partial(_recording_dropped, None))
    for name, level in _METHODS.items():
        yield replace(logging.Logger, name, partial(_recording_dropped, level))


def _recording_handled(patch: Patch) -> Any:
    def call_handlers(logger: logging.Logger, made: logging.LogRecord) -> None:
        if not is_wanted("logging"):
            patch.original(logger, made)
            return
        with handling("logging"):  # Handlers go first, since their filters add to the record.
            patch.original(logger, made)
        extra = {name: value for name, value in vars(made).items() if name not in _STANDARD_FIELDS}
        record(made.name, logging.getLevelName(made.levelno), partial(_message_of, made), extra, made.exc_info)

    return as_part_of(logging, call_handlers)


def _message_of(made: logging.LogRecord) -> object:
    try:
        return made.getMessage()
    except Exception:
        return [made.msg, made.args]


def _recording_dropped(fixed_level: int | None, patch: Patch) -> Any:
    def log(logger: Any, /, *args: Any, **kwargs: Any) -> None:
        patch.original(logger, *args, **kwargs)
        if fixed_level is None:
            _record_if_dropped(logger, *args, **kwargs)
        else:
            _record_if_dropped(logger, fixed_level, *args, **kwargs)

    return as_part_of(logging, log)


def _record_if_dropped(logger: Any, /, level: int, msg: object, *args: object, **options: Any) -> None:
    if level >= logging.INFO and not logger.isEnabledFor(level) and is_wanted("logging"):
        if isinstance(logger, logging.LoggerAdapter):  # It adds its own fields, then passes the record on.
            msg, passed_on = logger.process(msg, options)
            _record_if_dropped(logger.logger, level, msg, *args, **passed_on)
        else:
            message = partial(interpolate, msg, args)
            extra = dict(options.get("extra") or {})
            record(logger.name, logging.getLevelName(level), message, extra, options.get("exc_info"))
