"""Failures that a team has listed in ``known=``, so that the gate can be on before they are fixed.

Each failure has a *key*, such as ``leak/in_turn/tenant/output`` or ``GET /notes/{id}``, that holds no
line number and no id. A listed key passes while its failure occurs, and fails once it no longer does.
"""

import re
from collections.abc import Iterable

from ..._arguments import several
from ..._checks.failure import Failure, plural
from ..._events.text import printable
from .account import Account


class KnownFailures:
    """The ``known=`` of one check. In an entry, ``*`` stands for any text."""

    def __init__(self, known: Iterable[str] | str | None) -> None:
        self.is_given = known is not None
        """Whether the check is to go on after a failure, and report each distinct one."""
        entries = () if known is None else several(known)
        for entry in entries:
            if not isinstance(entry, str):
                raise TypeError(f"known= takes the keys that a failure lists, as strings, not {entry!r}.")
        self._patterns = {entry: re.compile(".*".join(map(re.escape, entry.split("*")))) for entry in entries}
        self._unseen = list(self._patterns)
        self._seen_keys: list[str] = []

    def has(self, key: str) -> bool:
        """Tell whether a failure that has just occurred is listed, and remember that it did."""
        entries = [entry for entry, pattern in self._patterns.items() if pattern.fullmatch(key)]
        self._unseen = [entry for entry in self._unseen if entry not in entries]
        if entries and key not in self._seen_keys:
            self._seen_keys.append(key)
        return bool(entries)

    def close(self, account: Account, *, has_tried_all: bool) -> Failure | None:
        """Enter the known failures in the account, and fail for entries that no longer occur."""
        if self._seen_keys:
            account.missed("known failures", f"these still occur: {', '.join(self._seen_keys)}", wholly=True)
        if not self._unseen:
            return None
        if not has_tried_all:
            account.note(f"The search ended before these known failures were seen: {', '.join(self._unseen)}.")
            return None
        lines = [f"  {printable(entry)}" for entry in self._unseen]
        headline = f"known= lists {plural(len(lines), 'failure')} that did not occur. Remove from it:"
        return Failure("\n".join([headline, "", *lines]), [])


def offer_to_list(keys: Iterable[str]) -> str:
    """Return the lines to paste, for a team that will fix these failures later."""
    lines = [f"    {key!r}," for key in dict.fromkeys(keys)]
    return "\n".join(["To let these pass until they are fixed, add to known=:", "", *lines])
