"""Records what is logged through structlog, with the fields that its processors add."""

import importlib
import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._patches import Patch, replace
from .records import as_part_of, handling, interpolate, is_wanted, record

_LEVELS = {
    **logging.getLevelNamesMapping(),
    "ERR": logging.ERROR,
    "EXCEPTION": logging.ERROR,
    "FAILURE": logging.ERROR,
}


def patches() -> Iterator[Patch]:
    """Patch the one way that records take to the processors, and the methods that drop them before that."""
    structlog = importlib.import_module("structlog")
    yield replace(structlog.BoundLoggerBase, "_proxy_to_logger", partial(_recording_processed, structlog))
    for least in (logging.WARNING, logging.ERROR, logging.CRITICAL):
        filtering = structlog.make_filtering_bound_logger(least)
        for name in ("info", "msg", "warning", "warn", "error", "log"):
            if _level_of(name) < least:
                for method in (name, f"a{name}"):
                    yield replace(filtering, method, partial(_recording_dropped, structlog, name, least))


def _level_of(method: str) -> int:
    return _LEVELS.get(method.upper(), logging.INFO)


def _recording_processed(structlog: Any, patch: Patch) -> Any:
    def proxy_to_logger(logger: Any, method_name: str, /, *args: Any, **fields: Any) -> Any:
        if not is_wanted("structlog"):
            return patch.original(logger, method_name, *args, **fields)
        processed: dict[str, Any] = {}
        with handling("structlog"):
            result = patch.original(_reporting_to(processed, logger), method_name, *args, **fields)
        if processed:
            _record(logger, _level_of(method_name), processed)
        elif _level_of(method_name) >= logging.INFO:
            _record_unprocessed(structlog, logger, _level_of(method_name), *args, **fields)
        return result

    return as_part_of(structlog, proxy_to_logger)


def _reporting_to(processed: dict[str, Any], logger: Any) -> Any:
    """Return a copy of ``logger`` that puts into ``processed`` the fields that reach its renderer."""

    def report(_logger: object, _method: str, fields: Any) -> Any:
        if isinstance(fields, dict):
            processed.update(fields)
        return fields

    processors = list(logger._processors)
    twin = object.__new__(type(logger))
    vars(twin).update(vars(logger), _processors=[*processors[:-1], report, *processors[-1:]])
    return twin


def _recording_dropped(structlog: Any, name: str, least: int, patch: Patch) -> Any:
    def log(logger: Any, /, *args: Any, **fields: Any) -> Any:
        if name == "log" and args:
            level = args[0]
            rest = args[1:]
        else:
            level = _level_of(name)
            rest = args
        if logging.INFO <= level < least and is_wanted("structlog"):
            _record_unprocessed(structlog, logger, level, *rest, **fields)
        return patch.original(logger, *args, **fields)

    return as_part_of(structlog, log)


def _record_unprocessed(structlog: Any, logger: Any, level: int, /, *args: Any, **fields: Any) -> None:
    given = {"event": args[0], "positional_args": args[1:]} if args else {}
    _record(logger, level, {**structlog.contextvars.get_contextvars(), **logger._context, **given, **fields})


def _record(logger: Any, level: int, fields: dict[str, Any]) -> None:
    message = partial(interpolate, fields.pop("event", ""), fields.pop("positional_args", ()))
    exc_info = fields.pop("exc_info", None)
    record(getattr(logger._logger, "name", "structlog"), logging.getLevelName(level), message, fields, exc_info)
