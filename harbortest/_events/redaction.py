"""Keeps credentials out of everything that the kit shows."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeAlias

from .._arguments import several
from .snapshot import as_set, snapshot

Redactor: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]

MASK = "***"

_CREDENTIAL_KEY = (
    r"pass(?:word|wd|phrase)|secret(?!ar)|cookie|authorization|credential|(?:api|private|access|signing)key"
    r"|(?:access|refresh|auth|api|bearer)token|token$|^(?:pwd|auth|jwt)$"
)
_KEY_HINTS = ("pass", "secret", "cookie", "auth", "credential", "key", "token", "pwd", "jwt")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

# Each can fail only within a bounded distance or a single word, which keeps redaction linear.
_SCHEME = re.compile(
    r"(?:\b|(?<=\\[nrt]))"
    r"((?i:bearer)\s++(?!(?:of|token|tokens|bonds?|is|was|has|must|may|will|and|or|to|in)\b(?![-_.+/=]\S))"
    r"|(?i:basic)\s++(?!(?:[A-Za-z][a-z]*+|[A-Z\d]{1,5}+)\b(?![+/=])))[^\s'\"\\,;]++"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:]{0,256}+:)[^\s/]{1,1024}(?=@)")
_DATA_URL = re.compile(r"\b(data:[\w/+.;=-]{0,100}+,)([^\s'\"]{32,}+)", re.IGNORECASE)
_PEM = re.compile(r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)[\w\s+/=\\]++")
_ASSIGNED_NAME = re.compile(
    r"""(?<![\w-])([\w-]++)\\{0,7}+['"]?[ \t]*+(?::|==?+)[ \t]*+|\(b?['"]([\w-]++)['"], (?=b?['"])"""
)
_ASSIGNED_VALUE = re.compile(
    r"""b?(\\{0,7}+["'])((?:(?!\1)(?:\\.|.))*+)"""
    r"""|((?i:bearer|basic|token|api-?key|bot)[ ]++)?((?:[^\s'",;&)}]|; (?=[\w-]++=))++)"""
)
_BRACKET_OR_STRING = re.compile(r"""[\[{(]|[\]})]|(\\{0,7}+["'])(?:(?!\1)(?:\\.|.))*+\1?""")
_MOST_REMEMBERED_KEYS = 10_000
_NUMBERS = frozenset({int, float, bool, type(None)})


class PatternRedactor:
    """The default redactor, which turns credentials into ``***``.

    It masks the values under credential keys in any spelling (``api_key``, ``accessToken``,
    ``X-Api-Key``; not ``max_tokens``). Inside text it masks Bearer and Basic credentials, URL
    passwords, private keys and ``password=...`` pairs, and shortens ``data:`` URLs.
    ``extra_keys`` are more key names, and ``extra_patterns`` regular expressions to mask in text.
    """

    def __init__(self, extra_keys: Iterable[str] = (), extra_patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        extras = [_squash(key) for key in several(extra_keys)]
        if not all(extras):
            raise ValueError("Each of extra_keys needs a letter or a digit, or it would mask every value.")
        self._key = re.compile("|".join([_CREDENTIAL_KEY, *(f"{key}$" for key in extras)]))
        self._hints = ("",) if extras else _KEY_HINTS
        self._patterns = [re.compile(pattern) for pattern in several(extra_patterns)]
        self._harmless_keys: set[object] = set()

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
        elif kind in (list, tuple, set, frozenset):
            clean = list(value)
            if len(clean) == 2 and kind in (list, tuple) and self._is_credential(clean[0]):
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
            is_credential = self._is_credential(key)
            clean[shown] = MASK if is_credential else item
            if type(key) is str and shown == key and not is_credential:
                if len(self._harmless_keys) > _MOST_REMEMBERED_KEYS:
                    self._harmless_keys = set()
                self._harmless_keys.add(key)
        return clean

    def _is_credential(self, key: object) -> bool:
        if isinstance(key, bytes):
            key = key.decode("latin-1")
        return isinstance(key, str) and len(key) < 200 and self._key.search(_squash(key)) is not None

    def _clean_text(self, text: str) -> str:
        if " " in text or not text.isprintable() or ":" in text or "=" in text:
            lowered = text.lower()
            if "bearer" in lowered or "basic" in lowered:
                text = _SCHEME.sub(rf"\1{MASK}", text)
            if "-----begin" in lowered:
                text = _PEM.sub(rf"\1{MASK}", text)
            if ":" in text or "=" in text or "(" in text:
                if "@" in text:
                    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
                if "data:" in lowered:
                    text = _DATA_URL.sub(lambda url: f"{url[1]}<{len(url[2])} characters>", text)
                if any(map(lowered.__contains__, self._hints)):
                    text = self._clean_assignments(text)
        for pattern in self._patterns:
            text = pattern.sub(MASK, text)
        return text

    def _clean_assignments(self, text: str) -> str:
        """Mask ``password=x`` and ``"api_key": "x"``, as in a URL, JSON or a printed dict."""
        pieces, done = [], 0
        for name in _ASSIGNED_NAME.finditer(text):
            if name.start() < done or not self._is_credential(name[1] or name[2]):
                continue
            if text.startswith(("[", "{", "("), name.end()):
                pieces += [text[done : name.end()], MASK]
                done = _end_of_brackets(text, name.end())
            elif value := _ASSIGNED_VALUE.match(text, name.end()):
                pieces += [text[done : value.start(2 if value[1] else 4)], MASK]
                done = value.end()
        return "".join([*pieces, text[done:]])


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if not depth:
            return token.end()
    return len(text)


def _squash(key: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", key).lower()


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
