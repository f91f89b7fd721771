"""Keeps credentials out of everything that the kit shows."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeAlias

from .._arguments import several
from .credentials import Credentials, looks_random
from .issued import mask_issued, may_be_issued
from .marks import CONTAINERS, MASK, Fields, Items, Secret, Text
from .snapshot import as_collection, snapshot, without_marks
from .streamed_words import FIELD, chunks_of_text

Redactor: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]

_NUMBERS = frozenset({int, float, bool, type(None)})
_NAME_KEYS = ("name", "key", "header", "field")
_VALUE_KEYS = ("value", "values")
# The same keys and the same short values, such as roles and statuses, come in event after event.
_MOST_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 200


class PatternRedactor:
    """The default redactor, which turns credentials into ``***``.

    It masks the values under credential keys in any spelling (``api_key``, ``accessToken``,
    ``DB_PASS``; not ``max_tokens``), and what a tool such as ``get_access_token`` returns. Inside text
    it masks providers' keys, JWTs, Bearer and Basic credentials, passwords and signatures in URLs,
    private keys and ``password=...`` pairs, and shortens ``data:`` URLs.
    ``extra_keys`` are more key names, and ``extra_patterns`` regular expressions to mask in text.
    """

    def __init__(self, extra_keys: Iterable[str] = (), extra_patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._credentials = Credentials(several(extra_keys))
        self._patterns = [re.compile(pattern) for pattern in several(extra_patterns)]
        self._harmless_keys: set[str] = set()
        self._harmless_texts: set[str] = set()

    def __call__(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """Return a redacted copy of ``payload``."""
        return self._clean_payload(snapshot(payload))

    def _clean_payload(self, data: dict[str, Any]) -> dict[str, Any]:
        if "tool" in data and self._credentials.is_issuer(data["tool"]):
            data = _without_issued(data)
        clean: dict[str, Any] = self._clean(data, {})
        return clean

    def _clean(self, value: Any, cleaned: dict[int, Any]) -> Any:
        kind = type(value)
        if kind is str:
            return self._clean_text(value)
        if id(value) in cleaned:
            return cleaned[id(value)][0]
        if kind is dict or kind is Fields:
            clean: Any = dict(value) if self._harmless_keys.issuperset(value) else self._clean_keys(value)
            for key, item in clean.items():
                if type(item) is str:
                    if item not in self._harmless_texts:
                        clean[key] = self._clean_text(item)
                elif type(item) not in _NUMBERS:
                    clean[key] = self._clean(item, cleaned)
        elif kind in CONTAINERS:
            clean = [item if type(item) in _NUMBERS else self._clean(item, cleaned) for item in value]
            if kind is not set and kind is not frozenset:
                self._show_streamed_words(value, clean)
                self._mask_named_items(clean)
            clean = as_collection(list if kind is Items else kind, clean)
        else:
            clean = self._clean_other(value)
        cleaned[id(value)] = clean, value  # The value is kept so that no other object gets its id.
        return clean

    def _clean_other(self, value: object) -> object:
        if isinstance(value, Secret):
            return MASK
        if isinstance(value, Text):
            return self._clean_text(str.__str__(value))
        if type(value) is bytes:
            return self._clean_text(value.decode("latin-1")).encode("latin-1")
        if isinstance(value, Enum | PurePath):  # Kept as they are by a snapshot, yet they hold text.
            text = value.value if isinstance(value, Enum) else str(value)
            if isinstance(text, str) and (clean := self._clean_text(text)) != text:
                return clean
        return value

    def _show_streamed_words(self, items: Any, clean: list[Any]) -> None:
        """Put back a model's words that were masked because a stream calls each a token."""
        if not clean or type(clean[0]) is not dict or not self._credentials.shows_streamed_words:
            return
        chunks = {id(chunk) for chunk in chunks_of_text(items)}
        for index, item in enumerate(items if chunks else ()):  # Copies, since a chunk may be elsewhere too.
            if id(item) in chunks:
                clean[index] = {**clean[index], FIELD: self._clean_text(item[FIELD])}
            elif isinstance(item, dict) and id(item.get("data")) in chunks:
                data = {**clean[index]["data"], FIELD: self._clean_text(item["data"][FIELD])}
                clean[index] = {**clean[index], "data": data}

    def _mask_named_items(self, items: list[Any]) -> None:
        """Mask the value in a header's pair, and that after an option such as ``--password``."""
        if len(items) == 2 and self._credentials.is_name(items[0]):
            items[1] = MASK
        elif items and type(items[0]) is str:
            for index, item in enumerate(items[:-1]):
                if type(item) is str and item.startswith("--") and "=" not in item and self._credentials.is_name(item):
                    items[index + 1] = MASK
                elif type(item) is str and item in ("-u", "--user") and type(user := items[index + 1]) is str:
                    items[index + 1] = self._clean_text(f"-u {user}").removeprefix("-u ")

    def _clean_keys(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        clean: dict[Any, Any] = {}
        names_a_credential = any(  # As {"name": "X-Api-Key", "value": ...} does.
            _ends_with(key, _NAME_KEYS) and self._credentials.is_name(item) for key, item in mapping.items()
        )
        for key, item in mapping.items():
            shown = self._clean(snapshot(key), {})
            try:
                hash(shown)
            except TypeError:
                shown = repr(shown)
            while shown in clean:  # Masking made two keys alike.
                shown = f"{shown}#{len(clean)}"
            if self._credentials.is_name(key) or (names_a_credential and _ends_with(key, _VALUE_KEYS)):
                item = MASK
            elif self._credentials.may_be_name(key):
                item = _without_random_words(item)
            elif key == "netloc" and isinstance(item, str):  # A part of a parsed URL.
                item = self._clean_text(f"://{item}").removeprefix("://")
            elif type(key) is str and shown == key and not _ends_with(key, _VALUE_KEYS):
                _remember(self._harmless_keys, key)
            clean[shown] = item
        return clean

    def _clean_text(self, text: str) -> str:
        clean = self._credentials.mask(mask_issued(text))
        for pattern in self._patterns:
            clean = pattern.sub(MASK, clean)
        if len(text) < _LONGEST_REMEMBERED and clean == text and not may_be_issued(text):
            _remember(self._harmless_texts, text)
        return clean

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_harmless_keys": set(), "_harmless_texts": set()}  # They are the user's data.


def _ends_with(key: object, endings: tuple[str, ...]) -> bool:
    return isinstance(key, str) and key.lower().endswith(endings)


def _without_random_words(value: Any) -> Any:
    """Mask a value that looks random, or those of its own parts that do."""
    if isinstance(value, dict):
        return {key: MASK if looks_random(item) else item for key, item in value.items()}
    if isinstance(value, list):
        return [MASK if looks_random(item) else item for item in value]
    return MASK if looks_random(value) else value


def _remember(harmless: set[str], text: str) -> None:
    if len(harmless) > _MOST_REMEMBERED:
        harmless.clear()
    if len(text) < _LONGEST_REMEMBERED:
        harmless.add(text)


def _without_issued(call: dict[str, Any]) -> dict[str, Any]:
    """Mask what a tool that deals in credentials returns, and those of its arguments that may be one."""
    shown = dict(call)
    if type(call.get("result")) not in _NUMBERS:
        shown["result"] = MASK
    if isinstance(args := call.get("args"), dict):
        shown["args"] = {
            key: MASK if _ends_with(key, _VALUE_KEYS) or looks_random(arg) else arg for key, arg in args.items()
        }
    return shown


DEFAULT_REDACTOR = PatternRedactor()


def redact(data: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Return a redacted copy of a snapshot, or a notice in its place if the redactor fails."""
    try:
        if type(redactor) is PatternRedactor:
            return redactor._clean_payload(data)
        return dict(redactor(without_marks(data)))
    except Exception as error:
        return {"withheld": f"the redactor failed with {type(error).__name__}"}


def redact_text(text: str, redactor: Redactor) -> str:
    """Redact the kit's own prose, which may quote the user's values, errors and source lines."""
    text = DEFAULT_REDACTOR._clean_text(text)
    if redactor is not DEFAULT_REDACTOR:
        with suppress(KeyError):  # A redactor that keeps only the keys it knows has no view on prose.
            text = str(redact({"text": text}, redactor)["text"])
    return text
