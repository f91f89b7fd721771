"""The credentials that tools have returned, so that each is masked wherever it goes next.

They are kept for the whole process, since a payload is redacted only when somebody reads it.
"""

import re
import threading
from collections.abc import Iterator

from .._snapshot.values import MASK, Secret
from .credentials import Credentials, has_hint, looks_random

_MOST_KEPT = 10_000
_MOST_LEVELS = 3  # A reply's body, its "data", and the token in that.
_WORD = re.compile(r"[A-Za-z0-9_.~+/-]{16,}+")
_USUAL_CREDENTIALS = Credentials(())

_returned: dict[str, None] = {}
_lock = threading.Lock()


def may_return_credentials(tool: str) -> bool:
    """Tell whether a tool is named for a credential."""
    return _USUAL_CREDENTIALS.deals_in_credentials(tool) or has_hint(tool)


def note_returned_credentials(result: object) -> None:
    """Keep what such a tool has returned, if it is too random to be anything else."""
    texts = list(_texts_in(result, _MOST_LEVELS))
    with _lock:
        _returned.update((word, None) for text in texts for word in _words_in(text) if looks_random(word))
        while len(_returned) > _MOST_KEPT:
            del _returned[next(iter(_returned))]


def _texts_in(result: object, levels: int) -> Iterator[str]:
    """Yield the texts that may be credentials. A field with any other name may be an id."""
    if isinstance(result, Secret):
        result = result.value
    if isinstance(result, str | bytes):
        yield result if isinstance(result, str) else result.decode("latin-1")
    elif levels and isinstance(result, dict):
        for key, item in result.items():
            if key == "value" or isinstance(item, dict) or _USUAL_CREDENTIALS.is_name(key):
                yield from _texts_in(item, levels - 1)
    elif levels and isinstance(result, list | tuple):
        for item in result:
            yield from _texts_in(item, levels - 1)


def _words_in(text: str) -> list[str]:
    return [word.rstrip(".") for word in _WORD.findall(text)]


def mask_returned(text: str) -> str:
    """Return ``text`` without the credentials that tools have returned."""
    if not _returned:
        return text
    return _WORD.sub(lambda word: MASK if word[0].rstrip(".") in _returned else word[0], text)


def may_be_returned(text: str) -> bool:
    """Tell whether a tool could yet return a part of ``text`` as a credential."""
    return _WORD.search(text) is not None and any(map(looks_random, _words_in(text)))
