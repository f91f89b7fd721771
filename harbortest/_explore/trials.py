"""The loop that both explorations share: trials, their budget, replay and the frame of a failure."""

import contextvars
import math
import sys
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import TypeAlias
from unittest import SkipTest
from urllib.parse import quote, unquote

from .. import _integrations
from .._arguments import seconds, whole_number
from .._checks.failure import Failure, labelled
from .._context.real import real
from .._context.spawning import Escort, escorted
from .._errors import RunTimeoutError
from .._events.event import AUDIT, Event
from .._events.redaction import redact_text
from .._events.text import printable_lines, shorten
from .._run import virtual_time as virtual
from .._run.clock import Clock
from .._run.deadline import format_frames, stack_of, whereabouts
from .._run.lifecycle import abandon, check_call
from .._run.once import describe_hang
from .._run.worker import SLICES, Work, Worker, drive, framework_escorts
from .options import Exploration, Setting
from .progress import Progress

_LONGEST_ERROR = 3000
_DEADLOCK_SECONDS = 2.0
_TRIES_AFTER_CHANCE = 100
_LOOKS = (0.002, 0.0005)  # Most trials have ended before the first.


OpenSetting: TypeAlias = Callable[[], AbstractContextManager[Setting]]


class Trial:
    """One scenario's surroundings while it runs."""

    def __init__(self, setting: Setting, clock: Clock | None, timeout: float) -> None:
        self.scope, self.catalog, self._log, self.limits = setting
        self.clock = clock
        self._timeout = timeout

    def play(self, work: Work, escorts: Iterable[Escort] = (), watch: Callable[[], object] | None = None) -> str | None:
        """Run ``work`` on a worker thread, until it ends or ``watch``, asked often, is true. Describe a hang."""
        context, everyone = contextvars.copy_context(), [*self._escorts(), *escorts]
        worker = Worker(lambda: drive(work, context), everyone)
        stuck_since = math.inf

        def is_stuck() -> bool:
            nonlocal stuck_since
            is_still = self.clock is not None and self.clock.is_deadlocked()
            stuck_since = min(stuck_since, real.monotonic()) if is_still else math.inf
            return real.monotonic() - stuck_since > _DEADLOCK_SECONDS

        try:
            if worker.wait(self._timeout, lambda: (watch and watch()) or is_stuck(), _LOOKS if watch else SLICES):
                return None
            if is_stuck():
                places = (whereabouts(run) for run in self.scope.runs if not run.is_finished)
                where = "\nand at:\n".join(places) or stack_of(worker.thread)
                return self.safe(f"Every thread waits, and nothing is left to wake one. It is at:\n{where}")
            hangs = [describe_hang(run, self._timeout) for run in self.scope.runs if not run.is_finished]
            return "\n\n".join(hangs) or self.safe(
                f"It didn't finish within {self._timeout:g} s. If it is only slow, raise timeout=. "
                f"It is at:\n{stack_of(worker.thread)}"
            )
        finally:
            if not worker.is_done:
                self.scope.fatal = RunTimeoutError("The trial was given up.")
                for run in self.scope.runs:
                    abandon(run, self.scope.fatal)

    def play_inline(self, work: Work) -> None:
        """Run ``work`` on the calling thread, where nothing can end a hang."""
        with escorted(self._escorts()):
            drive(work, contextvars.copy_context())

    def _escorts(self) -> list[Escort]:
        return [*framework_escorts(), *filter(None, [self.clock])]

    def events(self) -> list[Event]:
        """Return what happened, without the kit's own subscriptions."""
        return [event for event in self._log if event._type != AUDIT]

    def safe(self, text: str) -> str:
        """Make text that quotes the user's code or data fit for a message."""
        return printable_lines(redact_text(text, self.scope.bus._redactor))

    def describe_error(self, error: BaseException) -> str:
        """Return an exception with the user's part of its traceback."""
        frames = [entry for entry in traceback.walk_tb(error.__traceback__) if "__unittest" not in entry[0].f_globals]
        words = traceback.TracebackException(type(error), error, None, compact=True)
        words.__notes__ = None  # The timeline follows anyway.
        message = shorten(self.safe("".join(words.format_exception_only()).rstrip()), _LONGEST_ERROR)
        return f"{self.safe(format_frames(frames))}\n{message}".lstrip("\n")


def raise_if_it_ends_the_test(error: BaseException) -> None:
    """Let a skip, Ctrl-C or an exit through, as ``run_once`` does. ``Skipped`` is pytest's."""
    if isinstance(error, SkipTest | KeyboardInterrupt | SystemExit) or type(error).__name__ == "Skipped":
        raise error


class Scenario:
    """One thing to try."""

    family: str
    is_chance = False
    """Whether it failed while threads raced freely, so that its replay might pass."""

    def tokens(self) -> list[str]:
        """Return the parts of its replay string."""
        raise NotImplementedError

    def run(self, trial: Trial) -> Failure | None:
        """Try it."""
        raise NotImplementedError

    def has_happened(self) -> bool:
        """Tell whether the code, as it ran, reached every pause and fault that the scenario names."""
        raise NotImplementedError


def failure_of(headline: str, scenario: str, detail: str, lanes: str, events: list[Event]) -> Failure:
    """Lay out a failure that is not a leak."""
    return Failure("\n\n".join(filter(None, [headline, labelled([("scenario", scenario)]), detail, lanes])), events)


class Explorer:
    """Runs scenarios until one fails or the budget is spent."""

    def __init__(
        self,
        open_setting: OpenSetting,
        *,
        around: Callable[[], AbstractContextManager[object]] | None = None,
        max_scenarios: int = 1000,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        replay: str | None = None,
    ) -> None:
        if around is not None and (hasattr(around, "__enter__") or not callable(around)):
            raise TypeError("around makes a new context manager for each trial: pass the function, not its result.")
        if around is not None:
            check_call(around, "around takes no arguments", "lambda: fresh_database(url)")
        if replay is not None and not isinstance(replay, str):
            raise TypeError(f"replay is the string that a failure gives, not {replay!r}.")
        self._open_setting = open_setting
        self._arounds = [around] if around else _integrations.provided("around_trial")
        self.budget = whole_number("max_scenarios", max_scenarios, 1)
        self._timeout = seconds("timeout", timeout)
        self._replay = replay
        self.is_virtual = virtual_time
        self.skipped: dict[str, str] = {}
        self.has_left_out = False

    @property
    def is_replaying(self) -> bool:
        """Whether only one scenario is to run."""
        return self._replay is not None

    def explore(
        self, sources: list[Iterator[Scenario]], parse: Callable[[list[str]], Scenario]
    ) -> Exploration | Failure:
        """Take scenarios from each source in turn. A source may read the outcome of what it yielded.

        A failure by chance is reported only if no scenario soon after it fails for sure.
        """
        queue = deque(sources if self._replay is None else [self._replayed(self._replay, parse)])
        counts: Counter[str] = Counter()
        by_chance, last = None, self.budget
        with ExitStack() as stack:
            progress = stack.enter_context(Progress(sys.stderr, self.budget))
            if self.is_virtual:
                stack.enter_context(virtual.patches)  # Once, rather than for each trial.
            while queue:
                source = queue.popleft()
                scenario = next(source, None)
                if scenario is None:
                    continue
                if counts.total() == last:
                    return by_chance or Exploration(counts.total(), dict(counts), self.skipped, complete=False)
                failure = contextvars.copy_context().run(self._try, scenario)
                if failure is not None:
                    replay = "/".join(quote(token, safe=":#<>", errors="surrogatepass") for token in scenario.tokens())
                    text = f'{failure.text}\n\nTo run only this scenario, pass replay="{replay}"'
                    if self.is_replaying or not scenario.is_chance:
                        return failure._replace(text=text)
                    by_chance = by_chance or failure._replace(text=text)
                    last = min(last, counts.total() + _TRIES_AFTER_CHANCE)
                counts[scenario.family] += 1
                progress.show(counts.total(), scenario.family)
                queue.append(source)
        return by_chance or Exploration(counts.total(), dict(counts), self.skipped, complete=not self.has_left_out)

    def _try(self, scenario: Scenario) -> Failure | None:
        with self._open_setting() as setting, ExitStack() as stack:
            for around in self._arounds:
                stack.enter_context(around())
            clock = stack.enter_context(virtual.new_clock(setting[0])) if self.is_virtual else None
            return scenario.run(Trial(setting, clock, self._timeout))

    @staticmethod
    def _replayed(replay: str, parse: Callable[[list[str]], Scenario]) -> Iterator[Scenario]:
        advice = "Remove replay= to explore afresh."
        try:
            scenario = parse([unquote(token, errors="surrogatepass") for token in replay.strip().split("/")])
        except (ValueError, LookupError, TypeError):
            raise ValueError(
                f"replay={replay!r} names no scenario of this check with these options. {advice}"
            ) from None
        yield scenario
        if not scenario.has_happened():
            raise ValueError(f"replay={replay!r} no longer fits the code, which never got to where it says. {advice}")
