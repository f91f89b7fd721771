"""Leaks as a user asks for them and gets them."""

from dataclasses import dataclass, field
from typing import Any

from .._events.event import Event
from .._identity import Identity
from .scanning import Hit

RUN_ID = "run-id cross-talk"
PAYLOAD = "payload cross-talk"
FORGED = "forged tag"
CONTENT = "content"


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
    _hit: Hit | None = field(default=None, repr=False, compare=False)

    _is_mix: bool = field(default=False, repr=False, compare=False)
    """Whether it is in work that serves nobody in particular, which held two callers' data."""
    _is_late: bool = field(default=False, repr=False, compare=False)
    """Whether it is in a thread or task that the receiver's run left behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Leak, (self.kind, self.event, self.path, self.owner, self.receiver)  # The rest is unredacted.
