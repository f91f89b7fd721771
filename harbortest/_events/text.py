"""Turns any recorded value into short text that is safe on a terminal."""

from collections.abc import Callable, Iterator
from typing import Any

from .._snapshot.values import Fields, Items

_PLAIN_CLASSES: dict[type, type] = {Fields: dict, Items: list}
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}


def printable(text: str) -> str:
    """Escape control characters and lone surrogates, line breaks included."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """Escape as :func:`printable` does, but keep the line breaks."""
    return "\n".join(map(printable, text.split("\n")))


def shorten(text: str, width: int) -> str:
    """Cut text to ``width`` characters."""
    if len(text) <= width:
        return text
    return text[: width - 3] + "..."


def brief(value: object, width: int = 120) -> str:
    """Return the start of a snapshot's ``repr``, in time that depends on ``width`` alone."""
    text = ""
    for piece in _pieces(value, width):
        text += piece
        if len(text) > width:
            break
    return shorten(printable(text), width)


def keywords(fields: dict[Any, Any], width: int = 120, show: Callable[[Any, int], str] = brief) -> str:
    """Return fields as ``a=1, b='x'``, giving later ones some room however long the first is."""
    each = max(width // max(len(fields), 1), width // 2)
    shown = []
    for name, item in list(fields.items())[:width]:
        label = printable(name) if isinstance(name, str) else brief(name)
        shown.append(f"{label}={show(item, each)}")
    return shorten(", ".join(shown), width)


def _pieces(value: Any, width: int) -> Iterator[str]:
    """Yield a value's ``repr`` in small pieces, so that the caller can stop early."""
    kind = _PLAIN_CLASSES.get(type(value), type(value))
    if kind is dict:
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            if index:
                yield ", "
            yield from _pieces(key, width)
            yield ": "
            yield from _pieces(item, width)
        yield "}"
    elif kind in _BRACKETS:
        yield _BRACKETS[kind][0]
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _pieces(item, width)
        yield _BRACKETS[kind][1]
    else:
        if kind is str or kind is bytes:
            value = value[:width]
        try:
            text = repr(value)
        except Exception:
            text = f"<{kind.__name__}>"
        yield text
