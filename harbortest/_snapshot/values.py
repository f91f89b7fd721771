"""The values that a snapshot holds beside plain data. Redaction turns them all into plain data.

Code that walks a snapshot tests for containers with ``isinstance`` or :data:`CONTAINERS`.
"""

from collections.abc import Callable
from typing import Any, Self

MASK = "***"
CANARY_PREFIX = "cnryz"


def _gone() -> None:
    return None


class Typed:
    """What was read of an object, with what a pattern needs to compare it as ``==`` would."""

    kind: Any = object
    original: Callable[[], Any] = staticmethod(_gone)
    """Gives the object itself, or ``None``. A log doesn't keep the object alive."""
    address = 0
    """The ``id`` of an object that can't be referred to weakly."""


class Fields(Typed, dict[Any, Any]):
    """An object that is recorded as a dict."""


class Items(Typed, list[Any]):
    """An object that is recorded as a list."""


class Text(Typed, str):
    """An object that is recorded as text."""


class Opaque(Text):
    """An object that is recorded as ``<TypeName>``, since it is no data: a connection, say."""

    def __new__(cls, kind: type) -> Self:
        return super().__new__(cls, f"<{kind.__name__}>")


class Unread(Opaque):
    """An object whose data could not be read. In a run's output, it fails the leak check."""

    unread_class: type
    remedy: str
    is_kits_fault: bool
    """Whether the kit should have been able to read it. That fails a leak check wherever the object is."""

    def __new__(cls, kind: type, remedy: str, is_kits_fault: bool = False) -> Self:
        unread = super().__new__(cls, kind)
        unread.unread_class = kind
        unread.remedy = remedy
        unread.is_kits_fault = is_kits_fault
        return unread


class Secret(Typed):
    """A value that its own class hides, as ``SecretStr`` does. Checks read it, and no view shows it."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(MASK)


CONTAINERS = frozenset({dict, Fields, list, Items, tuple, set, frozenset})
