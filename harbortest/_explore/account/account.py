"""The record of one check: its budget, what it did, and everything that it did not do.

Code that drops a scenario, a stop, a rule or an error says so here, and ``complete`` and ``skipped``
follow from that. There are five ways to say it, from the mildest to the gravest:

=================== ================================================== ===================
Method              Example                                            What a user sees
=================== ================================================== ===================
``note``            A loop's middle rounds get no scenario by design.  ``notes``
``does_not_apply``  A sync agent can't be cancelled.                   ``skipped``
``narrowed``        No pause is possible inside a transaction.         ``skipped``
``missed``          A fault's call was never made.                     not ``complete``
``never_tried``     No fault of a tool was ever reached.               the check fails
=================== ================================================== ===================
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from ..._arguments import seconds, whole_number
from ..._checks.failure import Failure, Table
from ..._context.sites import calling_site, describe_site
from ..._events.text import printable
from ..._patches.real import real
from ..._results.pass_page import write_pass
from .excuses import Excuse
from .exploration import Exploration
from .progress import Progress


class Account:
    """One check's record. ``check`` is its name as the user wrote it. Only the director writes to it."""

    def __init__(self, check: str, max_scenarios: int | None = None, max_seconds: float | None = None) -> None:
        self.check = check
        self.runs = 0
        self.calls = 0
        self.by_family: Counter[str] = Counter()
        self.progress = Progress(check)
        self.max_scenarios = math.inf if max_scenarios is None else whole_number("max_scenarios", max_scenarios, 1)
        self._max_seconds = seconds("max_seconds", max_seconds)
        self._site = calling_site(1)
        self._began = real.monotonic()
        self._excuses: Counter[Excuse] = Counter()
        self._notes: list[str] = []
        self._left_out_whole: dict[str, str] = {}
        self._left_out_in_part: defaultdict[str, list[str]] = defaultdict(list)
        self._never_tried: list[str] = []
        self._is_complete = True
        self.has_run_out = False
        """Whether the budget has ended the search."""

    @property
    def has_budget(self) -> bool:
        """Whether the search may be cut short, so that the likeliest scenarios must come first."""
        return self.max_scenarios < math.inf or self._max_seconds < math.inf

    @property
    def seconds_taken(self) -> float:
        """The real time since the check began."""
        return real.monotonic() - self._began

    def may_try(self, subject: str) -> bool:
        """Tell whether the budget allows one more scenario of ``subject``. If it doesn't, that is recorded."""
        if self.by_family.total() >= self.max_scenarios:
            self._run_out(subject, f"max_scenarios={self.max_scenarios}")
            return False
        return self.has_time_for(subject)

    def has_time_for(self, subject: str) -> bool:
        """Tell whether ``max_seconds`` allows more work on ``subject``. If it doesn't, that is recorded."""
        if self.seconds_taken >= self._max_seconds:
            self._run_out(subject, f"max_seconds={self._max_seconds:g}")
            return False
        return True

    def _run_out(self, subject: str, budget: str) -> None:
        self.has_run_out = True
        self.missed(subject, f"{budget} ran out", wholly=not self.by_family[subject])

    def count_scenario(self, family: str) -> None:
        """Count a scenario that has been played."""
        self.by_family[family] += 1
        self.show_progress(family)

    def show_progress(self, doing: str) -> None:
        """Tell whoever waits for a long check how far it has got. It is cheap to call often."""
        if self.progress.is_due():
            counts = f"{self.by_family.total():,} scenarios and {self.runs:,} runs"
            self.progress.show(f"{counts} in {self.seconds_taken:.0f} s, now {printable(doing)}")

    def excuse(self, excuse: Excuse, times: int = 1) -> None:
        """Count something that looked wrong and is allowed."""
        if times:
            self._excuses[excuse] += times

    def note(self, sentence: str) -> None:
        """Record what is left out by design or on request, or is otherwise worth knowing."""
        if sentence not in self._notes:
            self._notes.append(sentence)

    def does_not_apply(self, subject: str, reason: str) -> None:
        """Record that the agent gives a family or a rule nothing to act on."""
        self._left_out_whole[subject] = reason

    def narrowed(self, subject: str, reason: str) -> None:
        """Record that a part of something can't be tried in this set-up, though the rest of it is."""
        if reason not in self._left_out_in_part[subject]:
            self._left_out_in_part[subject].append(reason)

    def missed(self, subject: str, reason: str, *, wholly: bool = False) -> None:
        """Record that something which applies was not tried as planned. The pass is then not complete."""
        self._is_complete = False
        if wholly:
            self._left_out_whole[subject] = reason
        else:
            self.narrowed(subject, reason)

    def never_tried(self, sentences: str) -> None:
        """Record that the check can't pass, since a whole part of it went untried. Give the remedy too."""
        self._never_tried.append(sentences)

    def is_left_out(self, subject: str) -> bool:
        """Tell whether something has been recorded as left out altogether."""
        return subject in self._left_out_whole

    def failure(self) -> Failure | None:
        """Return why the check can't pass though it found nothing, if it can't."""
        if not self._never_tried:
            return None
        headline = "the check found nothing wrong, but a part of it was never tried"
        return Failure("\n\n".join([headline, *map(printable, self._never_tried)]), [])

    def exploration(self) -> Exploration:
        """Return the account so far."""
        in_part = {subject: f"in part: {'; '.join(why)}" for subject, why in self._left_out_in_part.items()}
        skipped = in_part | self._left_out_whole
        return Exploration(
            scenarios=self.by_family.total(),
            by_family=dict(self.by_family),
            skipped={printable(subject): printable(reason) for subject, reason in skipped.items()},
            complete=self._is_complete,
            runs=self.runs,
            calls=self.calls,
            excused=sum(times for excuse, times in self._excuses.items() if excuse.is_about_a_run),
            excuses={excuse.value: times for excuse, times in self._excuses.items()},
            notes=tuple(map(printable, self._notes)),
        )

    def write_pass(self, summary: str = "", tables: Sequence[Table] = ()) -> None:
        """Write the page and the JSON of a pass, if a folder is set. A check may add tables of its own."""
        exploration = self.exploration()
        where = "" if self._site is None else describe_site(self._site)
        facts = {"check": self.check, "test": where, "seconds": round(self.seconds_taken, 2), **asdict(exploration)}
        families = Table("Scenarios", ("Family", "Count"), [(name, str(n)) for name, n in self.by_family.items()])
        write_pass(f"{self.check} at {where}", summary or str(exploration), tables or [families], facts)
