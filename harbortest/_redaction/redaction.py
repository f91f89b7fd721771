"""Keeps credentials out of everything that the kit shows."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from pathlib import PurePath
from typing import Any, TypeAlias

from .._arguments import several
from .._snapshot.snapshot import as_collection, snapshot, without_marks
from .._snapshot.values import CONTAINERS, MASK, Fields, Secret, Text
from .credentials import Credentials, looks_random
from .returned_credentials import mask_returned, may_be_returned
from .streamed_words import FIELD, chunks_of_text

Redactor: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]

_NUMBERS = frozenset({int, float, bool, type(None)})
_NAME_KEYS = ("name", "key", "header", "field")
_VALUE_KEYS = ("value", "values")
# The same keys and the same short values, such as roles and statuses, come in event after event.
_MOST_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 200


class _Key(Enum):
    """What a mapping's key says of the value under it."""

    ORDINARY = auto()
    CREDENTIAL = auto()
    CREDENTIAL_IF_RANDOM = auto()
    """As ``cache_key`` or ``tokens`` does."""
    VALUE_OF_A_NAME = auto()
    """The ``value`` in ``{"name": "X-Api-Key", "value": ...}``."""
    HOST_OF_A_URL = auto()
    """The ``netloc`` of a parsed URL, which may start with a password."""


_ORDINARY = _Key.ORDINARY  # Looking up an enum's member is slow, and this one is wanted for every key.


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
        self._known_keys: dict[str, _Key] = {}
        self._harmless_texts: set[str] = set()

    def __call__(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """Return a redacted copy of ``payload``."""
        return self._clean_payload(snapshot(payload))

    def _clean_payload(self, data: dict[str, Any]) -> dict[str, Any]:
        if "tool" in data and self._credentials.deals_in_credentials(data["tool"]):
            data = _without_returned(data)
        clean: dict[str, Any] = self._clean(data, {})
        return clean

    def _clean(self, value: Any, cleaned: dict[int, Any]) -> Any:
        kind = type(value)
        if kind is str:
            return self._clean_text(value)
        if id(value) in cleaned:
            return cleaned[id(value)][0]
        clean: Any
        if kind is dict or kind is Fields:
            clean = self._clean_mapping(value, cleaned)
        elif kind in CONTAINERS:
            clean = self._clean_collection(value, cleaned)
        else:
            clean = self._clean_other(value)
        cleaned[id(value)] = clean, value  # The value is kept so that no other object gets its id.
        return clean

    def _clean_mapping(self, mapping: dict[Any, Any], cleaned: dict[int, Any]) -> dict[Any, Any]:
        clean: dict[Any, Any] = {}
        for key, item in mapping.items():
            shown = key
            meaning = self._known_keys.get(key)
            if meaning is None:
                shown, meaning = self._read_key(key)
            while shown in clean:  # Masking made two keys alike.
                shown = f"{shown}#{len(clean)}"
            if meaning is not _ORDINARY:
                item = self._masked_for_its_key(key, item, meaning, mapping)
            if type(item) is str:
                if item not in self._harmless_texts:
                    item = self._clean_text(item)
            elif type(item) not in _NUMBERS:
                item = self._clean(item, cleaned)
            clean[shown] = item
        return clean

    def _read_key(self, key: object) -> tuple[object, _Key]:
        """Return a key as it is shown, since it may itself hold a credential, and what it says of its value."""
        shown = self._clean(snapshot(key), {})
        try:
            hash(shown)
        except TypeError:
            shown = repr(shown)
        if self._credentials.is_name(key):
            meaning = _Key.CREDENTIAL
        elif _ends_with(key, _VALUE_KEYS):
            meaning = _Key.VALUE_OF_A_NAME
        elif self._credentials.may_be_name(key):
            meaning = _Key.CREDENTIAL_IF_RANDOM
        elif key == "netloc":
            meaning = _Key.HOST_OF_A_URL
        else:
            meaning = _Key.ORDINARY
        if type(key) is str and shown == key and _can_be_remembered(key):
            if len(self._known_keys) > _MOST_REMEMBERED:
                self._known_keys.clear()
            self._known_keys[key] = meaning
        return shown, meaning

    def _masked_for_its_key(self, key: object, item: object, meaning: _Key, mapping: dict[Any, Any]) -> object:
        if meaning is _Key.CREDENTIAL:
            return MASK
        if meaning is _Key.CREDENTIAL_IF_RANDOM:
            return _without_random_words(item)
        if meaning is _Key.VALUE_OF_A_NAME:
            names = (name for other_key, name in mapping.items() if _ends_with(other_key, _NAME_KEYS))
            if any(map(self._credentials.is_name, names)):
                return MASK
            if self._credentials.may_be_name(key):  # As token_value is.
                return _without_random_words(item)
        elif isinstance(item, str):
            return self._clean_text(f"://{item}").removeprefix("://")
        return item

    def _clean_collection(self, items: Any, cleaned: dict[int, Any]) -> Any:
        clean = [item if type(item) in _NUMBERS else self._clean(item, cleaned) for item in items]
        if isinstance(items, list | tuple):
            self._show_streamed_words(items, clean)
            self._mask_named_items(clean)
        if isinstance(items, list):
            return clean
        return as_collection(type(items), clean)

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
        if not chunks:
            return
        for index, item in enumerate(items):  # Each is replaced by a copy, since a chunk may be elsewhere too.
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

    def _clean_text(self, text: str) -> str:
        clean = self._credentials.mask(mask_returned(text))
        for pattern in self._patterns:
            clean = pattern.sub(MASK, clean)
        if clean == text and _can_be_remembered(text):
            if len(self._harmless_texts) > _MOST_REMEMBERED:
                self._harmless_texts.clear()
            self._harmless_texts.add(text)
        return clean

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known_keys": {}, "_harmless_texts": set()}  # They are the user's data.


def _ends_with(key: object, endings: tuple[str, ...]) -> bool:
    return isinstance(key, str) and key.lower().endswith(endings)


def _without_random_words(value: Any) -> Any:
    """Mask a value that looks random, or those of its own parts that do."""
    if isinstance(value, dict):
        return {key: _unless_random(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_unless_random, value))
    return _unless_random(value)


def _unless_random(value: object) -> object:
    if looks_random(value):
        return MASK
    return value


def _can_be_remembered(text: str) -> bool:
    """Tell whether a text that has no credential now is short, and can't turn out to hold one later."""
    return len(text) < _LONGEST_REMEMBERED and not may_be_returned(text)


def _without_returned(call: dict[str, Any]) -> dict[str, Any]:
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
