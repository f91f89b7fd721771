"""What a passing walk tried, as a test gets it."""

from dataclasses import dataclass, field

from ..._checks.failure import Table, plural
from .conversation import Conversation

RESULTS = ("checked", "unproven", "refused", "unreached", "skipped")


@dataclass(frozen=True)
class Coverage:
    """Each operation of a walk, as ``METHOD /path`` or a tool's name, under its result. ``str()`` is a summary."""

    checked: tuple[str, ...]
    """A stranger tried it, and a fault would have shown: it shows its owner a canary, or acts on what they can read."""
    unproven: tuple[str, ...]
    """It worked for its owner, but the walk has no evidence that a fault in it would have shown."""
    refused: tuple[str, ...]
    """It answered its owner with 401 or 403, as an administrator's route does."""
    unreached: tuple[str, ...]
    """It never worked for its owner, and ``allow_unreached=`` allows that."""
    skipped: tuple[str, ...]
    """It is in ``skip=``, and was never called."""
    reasons: dict[str, str]
    """Why each operation that is not checked isn't, and what was left out of one that is."""
    requests: int
    """How many requests or calls the walk made."""
    complete: bool
    """False if ``max_seconds`` ran out, a known failure still occurs, or a request went unsent or unanswered."""
    notes: tuple[str, ...]
    """What else is worth knowing."""
    conversation: Conversation = field(repr=False, compare=False)
    """A ``make_input`` for ``assertIsolated`` and ``assertRecovers``. Each turn is the keywords of one request."""

    def __str__(self) -> str:
        extent = "complete" if self.complete else "NOT complete"
        counts = [f"{len(getattr(self, result)):,} {result}" for result in RESULTS if getattr(self, result)]
        lines = [f"Passed, {extent}: {', '.join(counts)}, in {plural(self.requests, 'request')}."]
        for result in ("unproven", "unreached"):
            lines += [f"  {result} {key}: {self.reasons[key]}" for key in getattr(self, result)]
        lines += [f"  note: {note}" for note in self.notes]
        return "\n".join(lines)


def table_of(results: dict[str, str], reasons: dict[str, str]) -> Table:
    """Return the page's table of operations: those that failed, then those that weren't checked, then the rest."""
    keys = sorted(results, key=lambda key: (results[key] != "failed", results[key] == "checked"))
    rows = [(key, results[key], reasons.get(key, "")) for key in keys]
    return Table("Operations", ("Operation", "Result", "Why"), rows)
