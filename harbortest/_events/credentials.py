"""What credentials look like, as the names of values and inside text."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

MASK = "***"

# The larger patterns are compiled at their first use, since every test pays for imports.
_CREDENTIAL_NAME = (
    r"pass(?:word|wd|phrase)|secret(?!ar)|cookie|authorization|credential|(?:api|private|access|signing)key"
    r"|(?:access|refresh|auth|api|bearer)token|token$|^(?:pwd|auth|jwt)$"
)
_LONGEST_NAME = 200
_MOST_REMEMBERED = 10_000

# Each can fail only within a bounded distance or a single word, which keeps redaction linear.
# A search is many times faster from a rare character, so a name is read backwards from its colon.
_SCHEME = (
    r"([bB](?:(?<!\w.)|(?<=\\[nrt].))"
    r"(?:(?i:earer)\s++(?!(?:of|token|tokens|bonds?|is|was|has|must|may|will|and|or|to|in)\b(?![-_.+/=]\S))"
    r"|(?i:asic)\s++(?!(?:[A-Za-z][a-z]*+|[A-Z\d]{1,5}+)\b(?![+/=]))))[^\s'\"\\,;]++"
)
_SCHEME_HINT = re.compile(r"b(?:earer|asic)\s")
_URL_PASSWORD = r"(://[^\s/:]{0,256}+:)[^\s/]{1,1024}(?=@)"
_DATA_URL = r"(:(?<=\b(?i:data):)[\w/+.;=-]{0,100}+,)([^\s'\"]{32,}+)"
_PEM = r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)[\w\s+/=\\]++"
_NAME_IN_PAIR = r"""\(b?['"]([\w-]++)['"], (?=b?['"])"""
_NAME_BACKWARDS = re.compile(r""":[ \t]*+['"]?\\{0,7}+([\w-]++)""")
_SEPARATOR = r"(?::|==?+)[ \t]*+"
_ASSIGNED_VALUE = (
    r"""b?(\\{0,7}+["'])((?:(?!\1)(?:\\.|.))*+)"""
    r"""|((?i:bearer|basic|token|api-?key|bot)[ ]++)?((?:[^\s'",;&)}]|; (?=[\w-]++=))++)"""
)
_BRACKET_OR_STRING = r"""[\[{(]|[\]})]|(\\{0,7}+["'])(?:(?!\1)(?:\\.|.))*+\1?"""

_harmless_backwards: defaultdict[str, set[str]] = defaultdict(set)
"""By pattern, the words known not to match it. They are from unmasked text, so no pickle may take them along."""


class Credentials:
    """Knows the usual names of credentials, and any that end in one of ``extra_names``."""

    def __init__(self, extra_names: Iterable[str]) -> None:
        extras = [_squash(name) for name in extra_names]
        if not all(extras):
            raise ValueError("Each of extra_keys needs a letter or a digit, or it would mask every value.")
        self._names = "|".join([_CREDENTIAL_NAME, *(f"{name}$" for name in extras)])

    def is_name(self, key: object) -> bool:
        """Tell whether the value under ``key`` is a credential."""
        if isinstance(key, bytes):
            key = key.decode("latin-1")
        return isinstance(key, str) and len(key) < _LONGEST_NAME and _is_among(self._names, str.__str__(key))

    def maskers_for(self, text: str) -> Iterator[Callable[[str], str]]:
        """Yield the steps that mask the credentials in ``text``. With none, no part of it holds any."""
        lowered = text.lower()
        if _SCHEME_HINT.search(lowered):
            yield _keeping_first_group(_SCHEME)
        if "-" in text and "-----begin" in lowered:
            yield _keeping_first_group(_PEM)
        if "@" in text and "://" in text:
            yield _keeping_first_group(_URL_PASSWORD)
        if "," in text and "data:" in lowered:
            yield functools.partial(re.sub, _DATA_URL, lambda url: f"{url[1]}<{len(url[2])} characters>")
        if self._assignments_in(text):
            yield self._mask_assignments

    def _assignments_in(self, text: str) -> list[tuple[int, int]]:
        """Return where each credential's name starts, and where its value does."""
        found = []
        if "(" in text:
            found += [pair.span() for pair in re.finditer(_NAME_IN_PAIR, text) if self.is_name(pair[1])]
        if ":" in text or "=" in text:
            backwards, end, harmless = text.replace("=", ":")[::-1], len(text), _harmless_backwards[self._names]
            if not harmless.issuperset(_NAME_BACKWARDS.findall(backwards)):
                for name in _NAME_BACKWARDS.finditer(backwards):
                    if not self.is_name(name[1][::-1]):
                        remember(harmless, name[1])
                    elif separator := re.compile(_SEPARATOR).match(text, end - name.start() - 1):
                        found.append((end - name.end(), separator.end()))
        return found

    def _mask_assignments(self, text: str) -> str:
        """Mask ``password=x`` and ``"api_key": "x"``, as in a URL, JSON or a printed dict."""
        pieces, done = [], 0
        for name, start in sorted(self._assignments_in(text)):
            if name < done:
                continue
            if text.startswith(("[", "{", "("), start):
                pieces += [text[done:start], MASK]
                done = _end_of_brackets(text, start)
            elif value := re.compile(_ASSIGNED_VALUE).match(text, start):
                pieces += [text[done : value.start(2 if value[1] else 4)], MASK]
                done = value.end()
        return "".join([*pieces, text[done:]])


def remember(harmless: set[str], name: str) -> None:
    """Add to a set that must not grow without end."""
    if len(harmless) > _MOST_REMEMBERED:
        harmless.clear()
    if len(name) < _LONGEST_NAME:
        harmless.add(name)


def _keeping_first_group(pattern: str) -> Callable[[str], str]:
    return functools.partial(re.sub, pattern, rf"\1{MASK}")


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in re.compile(_BRACKET_OR_STRING).finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if not depth:
            return token.end()
    return len(text)


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _is_among(names: str, key: str) -> bool:
    return re.search(names, _squash(key)) is not None


def _squash(key: str) -> str:
    return re.sub(r"[\W_]+", "", key).lower()
