"""The ids that the kit makes up, and how an id is found in a text."""

import itertools
import re

NAMES = ("acme", "ann", "chat")
"""The first caller's tenant, user and session, each before its serial number."""
OTHER_NAMES = ("globex", "bob", "talk")

WORD_START = r"(?:(?<![a-zA-Z0-9])|(?<=%[0-9a-fA-F]{2})|(?<=\\[nrt]))"
"""A word also starts after an escape, as in a URL or in JSON."""
WORD_END = "(?![a-zA-Z0-9])"

_serials = itertools.count(1)


def new_serial() -> str:
    """Return a number that no id in this process has had."""
    return f"{next(_serials):04}"  # A fixed width, or one id would start with another.


def has_word(text: str, word: str) -> bool:
    """Tell whether ``word`` stands in ``text``, and not as a part of a longer one."""
    if not word or word not in text:
        return False
    return re.search(f"{WORD_START}{re.escape(word)}{WORD_END}", text) is not None
