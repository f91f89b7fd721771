"""Leaks as a user asks for them and gets them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from .._events.event import Event
from .._events.patterns import PatternLike
from .._identity import Identity
from .failure import Log, all_events

if TYPE_CHECKING:
    from .scanning import Hit

RUN_ID, PAYLOAD, FORGED, CONTENT = "run-id cross-talk", "payload cross-talk", "forged tag", "content"


class LeakOptions(TypedDict, total=False):
    """The keyword arguments of :func:`find_leaks`."""

    scope: str
    private: Mapping[Any, Iterable[object]] | None
    ignore: Iterable[PatternLike] | PatternLike


@dataclass(frozen=True)
class Leak:
    """One place where a caller's data reached another."""

    kind: str
    """``"run-id cross-talk"``, ``"payload cross-talk"``, ``"forged tag"`` or ``"content"``."""
    event: Event
    """The event that shows it."""
    path: str
    """Where in the payload, like ``args.prompt[2].content``; or ``run_id`` or ``identity``, for a tag."""
    owner: Identity | None
    """Whose data it is. ``None`` for a canary of an unknown caller."""
    receiver: Identity | None
    """Whom it reached. ``None`` where a shared worker mixed it with an unknown caller's."""
    _steps: list[object] = field(default_factory=list, repr=False, compare=False)
    _hit: "Hit | None" = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Leak, (self.kind, self.event, self.path, self.owner, self.receiver)  # The rest is unredacted.


def find_leaks(
    log: Log,
    *,
    scope: str = "session",
    private: Mapping[Any, Iterable[object]] | None = None,
    ignore: Iterable[PatternLike] | PatternLike = (),
) -> list[Leak]:
    """Return every :class:`Leak` in ``log``, in order.

    :param scope: The boundary. ``"user"`` lets one user's sessions share, ``"tenant"`` one tenant's users.
    :param private: For each identity, strings that no other caller may receive. Canaries need no listing.
    :param ignore: Patterns of events that are shared by design.
    """
    from .leak_search import LeakSearch  # Its patterns are slow to compile, and every test pays for imports.

    return LeakSearch(all_events(log), scope=scope, private=private, ignore=ignore).leaks()
