"""Checks of the argument shapes that many public calls share."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from ._errors import did_you_mean


def choice(what: str, value: object, choices: Collection[str]) -> str:
    """Return the one of ``choices`` that ``value`` names, in any letter case."""
    text = str(getattr(value, "value", value)).lower()
    if text not in choices:
        listed = ", ".join(repr(str(option)) for option in choices)
        raise ValueError(f"Unknown {what} {value!r}: use one of {listed}.{did_you_mean(text, choices)}")
    return text


def several(value: Any) -> tuple[Any, ...]:
    """Return the items of a collection, or a lone value (a string is one) as the only item."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | type):
        return tuple(value)
    return (value,)


def whole_number(what: str, value: object, least: float = 0) -> int:
    """Return ``value`` if it is an int of at least ``least``."""
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{what} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{what} must be at least {least}, not {value}.")
    return value


def seconds(what: str, value: object) -> float:
    """Return a time limit in seconds, where ``None`` stands for no limit."""
    if value is None:
        return math.inf
    if not isinstance(value, int | float):
        raise TypeError(f"{what} must be a number of seconds or None, not {value!r}.")
    if not value >= 0:
        raise ValueError(f"{what} must be 0 seconds or more, not {value}. None means no limit.")
    return value
