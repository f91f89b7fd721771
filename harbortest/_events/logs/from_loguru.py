"""Records what is logged through loguru."""

import importlib
import logging
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._patches import Patch, replace
from .records import handling, is_wanted, record, without_queries

# The fields of a logger's private tuple of options. A version with other fields fails at its first record.
_OPTIONS = ("exception", "depth", "record", "lazy", "colors", "raw", "capture", "patchers", "extra")


def patches() -> Iterator[Patch]:
    """Patch the one method through which every record goes."""
    yield replace(type(importlib.import_module("loguru").logger), "_log", _recording)


def _recording(patch: Patch) -> Any:
    def log(logger: Any, level: Any, from_decorator: bool, given: Any, message: Any, args: Any, kwargs: Any) -> None:
        options = dict(zip(_OPTIONS, given, strict=True))
        options["depth"] += 1  # Or it would take this frame for the one that logged.
        if not is_wanted("loguru"):
            patch.original(logger, level, from_decorator, tuple(options.values()), message, args, kwargs)
            return
        emitted: list[Any] = []
        options["patchers"] = [*options["patchers"], emitted.append]
        with handling("loguru"):
            patch.original(logger, level, from_decorator, tuple(options.values()), message, args, kwargs)
        if emitted:
            made = emitted[0]
            record(made["name"], made["level"].name, lambda: made["message"], made["extra"], made["exception"])
            return
        if isinstance(level, int):
            name = logging.getLevelName(level)
            number = level
        else:
            name, number = logger.level(level)[:2]
        if number >= logging.INFO:
            bound = {**logger._core.extra, **sys.modules[type(logger).__module__].context.get(), **options["extra"]}
            module = sys._getframe(2).f_globals.get("__name__")
            record(module, name, partial(_format, message, args, kwargs), bound | kwargs, options["exception"])

    return log


def _format(message: Any, args: Any, kwargs: Any) -> object:
    try:
        fields = {name: without_queries(value) for name, value in kwargs.items()}
        if args or kwargs:
            return message.format(*map(without_queries, args), **fields)
        return str(message)
    except Exception:
        return [message, args]
