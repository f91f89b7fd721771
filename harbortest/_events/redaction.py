"""Keeps credentials out of everything that the kit shows."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import chain
from pathlib import PurePath
from typing import Any, TypeAlias

from .._arguments import several
from .credentials import MASK, Credentials, remember
from .snapshot import as_set, copy_flat_rows, snapshot, values_in

Redactor: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]

_FEW_ROWS = 3
_NUMBERS = frozenset({int, float, bool, type(None)})


class PatternRedactor:
    """The default redactor, which turns credentials into ``***``.

    It masks the values under credential keys in any spelling (``api_key``, ``accessToken``,
    ``X-Api-Key``; not ``max_tokens``). Inside text it masks Bearer and Basic credentials, URL
    passwords, private keys and ``password=...`` pairs, and shortens ``data:`` URLs.
    ``extra_keys`` are more key names, and ``extra_patterns`` regular expressions to mask in text.
    """

    def __init__(self, extra_keys: Iterable[str] = (), extra_patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._credentials = Credentials(several(extra_keys))
        self._patterns = [re.compile(pattern) for pattern in several(extra_patterns)]
        self._harmless_keys: set[str] = set()

    def __call__(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """Return a redacted copy of ``payload``."""
        redacted: dict[str, Any] = self._clean(snapshot(payload), {})
        return redacted

    def _clean(self, value: Any, cleaned: dict[int, Any]) -> Any:
        kind = type(value)
        if kind is str:
            return self._clean_text(value)
        if id(value) in cleaned:
            return cleaned[id(value)]
        if kind is dict:
            clean: Any = value.copy()
            if not self._harmless_keys.issuperset(clean):
                clean = self._clean_keys(clean)
            for key, item in clean.items():
                kind = type(item)
                if kind is str:
                    clean[key] = self._clean_text(item)
                elif kind not in _NUMBERS:
                    clean[key] = self._clean(item, cleaned)
        elif kind is list and len(value) > _FEW_ROWS and (rows := copy_flat_rows(value)) and self._are_harmless(rows):
            clean = rows
        elif kind in (list, tuple, set, frozenset):
            clean = list(value)
            if len(clean) == 2 and kind in (list, tuple) and self._credentials.is_name(clean[0]):
                clean[1] = MASK  # A header, as a pair.
            for index, item in enumerate(clean):
                if type(item) not in _NUMBERS:
                    clean[index] = self._clean(item, cleaned)
            clean = as_set(kind, clean)
        elif kind is bytes:
            clean = self._clean_text(value.decode("latin-1")).encode("latin-1")
        elif isinstance(value, Enum | PurePath):  # Kept as they are by a snapshot, yet they hold text.
            text = value.value if isinstance(value, Enum) else str(value)
            clean = self._clean_text(text) if isinstance(text, str) else text
            clean = value if clean is text or clean == text else clean
        else:
            return value
        cleaned[id(value)] = clean
        return clean

    def _clean_keys(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        clean: dict[Any, Any] = {}
        for key, item in mapping.items():
            shown = self._clean(snapshot(key), {})
            try:
                hash(shown)
            except TypeError:
                shown = repr(shown)
            while shown in clean:  # Masking made two keys alike.
                shown = f"{shown}#{len(clean)}"
            is_credential = self._credentials.is_name(key)
            clean[shown] = MASK if is_credential else item
            if type(key) is str and shown == key and not is_credential:
                remember(self._harmless_keys, key)
        return clean

    def _are_harmless(self, rows: list[dict[Any, Any]]) -> bool:
        """Tell with one search whether flat dicts, such as a prompt's messages, have nothing to mask."""
        if self._patterns or not self._harmless_keys.issuperset(chain.from_iterable(rows)):
            return False
        texts = [value for value in set(values_in(rows)) if type(value) not in _NUMBERS]
        return bytes not in map(type, texts) and not any(self._credentials.maskers_for("\0".join(texts)))

    def _clean_text(self, text: str) -> str:
        if " " in text or not text.isprintable() or ":" in text or "=" in text:
            for mask in self._credentials.maskers_for(text):
                text = mask(text)
        for pattern in self._patterns:
            text = pattern.sub(MASK, text)
        return text


DEFAULT_REDACTOR = PatternRedactor()


def redact(data: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Return a redacted copy of a snapshot, or a notice in its place if the redactor fails."""
    try:
        if type(redactor) is PatternRedactor:
            clean: dict[str, Any] = redactor._clean(data, {})
            return clean
        return dict(redactor(snapshot(data)))
    except Exception as error:
        return {"withheld": f"the redactor failed with {type(error).__name__}"}


def redact_text(text: str, redactor: Redactor) -> str:
    """Redact the kit's own prose, which may quote the user's values, errors and source lines."""
    text = DEFAULT_REDACTOR._clean_text(text)
    if redactor is not DEFAULT_REDACTOR:
        with suppress(KeyError):  # A redactor that keeps only the keys it knows has no view on prose.
            text = str(redact({"text": text}, redactor)["text"])
    return text
