"""The account of a pass, as a test gets it."""

from dataclasses import dataclass

from ..._checks.failure import plural


@dataclass(frozen=True)
class Exploration:
    """What a passing check tried, and what it left out. ``str()`` of it is a short summary."""

    scenarios: int
    """How many scenarios ran."""
    by_family: dict[str, int]
    """How many of them each family had."""
    skipped: dict[str, str]
    """What was left out, such as a family or a route, with the reason. After ``in part:``, some of it was tried."""
    complete: bool
    """False if a budget cut the search short, or if anything that applies to this agent wasn't tried as planned."""
    runs: int
    """How many times the agent ran."""
    calls: int
    """How many recorded calls those runs made."""
    excused: int
    """How many runs failed in a way that is allowed, such as after an injected fault."""
    excuses: dict[str, int]
    """Each reason for which a failed run, or data in another's run, was allowed, with how often."""
    notes: tuple[str, ...]
    """What else is worth knowing: what is left out by design or on request, and threads that pile up."""

    def __str__(self) -> str:
        extent = "complete" if self.complete else "NOT complete"
        counts = [plural(self.scenarios, "scenario"), plural(self.runs, "run"), plural(self.calls, "recorded call")]
        lines = [f"Passed, {extent}: {', '.join(counts)}."]
        lines += [f"  left out {subject}: {reason}" for subject, reason in self.skipped.items()]
        lines += [f"  allowed {plural(count, 'time')}: {reason}" for reason, count in self.excuses.items()]
        lines += [f"  note: {note}" for note in self.notes]
        return "\n".join(lines)
