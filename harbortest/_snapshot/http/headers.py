"""Headers as a list of pairs, which keeps their order and their repeats."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

Headers: TypeAlias = list[tuple[str, str]]


def as_headers(pairs: Iterable[tuple[Any, Any]]) -> Headers:
    """Return headers as text, though a client may have been given bytes or numbers."""
    return [(_as_text(name), _as_text(value)) for name, value in pairs]


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return str(value)


def header(headers: Headers, name: str) -> str:
    """Return a header's value, or an empty string. ``name`` is in lower case."""
    return ", ".join(value for each, value in headers if each.lower() == name)


def media_type(headers: Headers) -> str:
    """Return the content type without its parameters."""
    return header(headers, "content-type").partition(";")[0].strip().lower()


def read_headers(headers: Headers) -> dict[str, str]:
    """Return headers by their names in lower case, with the values of one that is repeated joined up."""
    found: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        if name.endswith("authorization") and value.startswith("Basic "):
            with suppress(ValueError):  # Base64 would hide a leak. The redactor masks the whole value.
                value = f"Basic {base64.b64decode(value[6:], validate=True).decode()}"
        if name in found:
            value = f"{found[name]}, {value}"
        found[name] = value
    return found
