"""Shows canaries by their owners' names."""

import re
from collections.abc import Iterable, Mapping

from .._events.event import Event
from .._events.timeline import name_of
from .._identity import SCOPES, Identity
from .canaries import CANDIDATE, Owners, is_whole

_ANY_CASE = re.compile(CANDIDATE, re.IGNORECASE)


class CanaryNames:
    """Rewrites each canary in a text as ``<A's canary>``."""

    def __init__(self, events: Iterable[Event], letters: Mapping[Identity, str]) -> None:
        self._owners = Owners({*letters, *filter(None, (event.identity for event in events))}, len(SCOPES))
        self._letters = letters

    def __call__(self, text: str) -> str:
        """Return ``text`` with the canaries of known callers named."""
        return _ANY_CASE.sub(self._name, text)

    def _name(self, found: re.Match[str]) -> str:
        text = found[0].lower()
        if not is_whole(text):  # One that is cut short may fit several callers.
            return found[0]
        owner = self._owners.owner(text)
        if owner is None:
            return found[0]
        return f"<{self._letters.get(owner) or name_of(owner)}'s canary>"
