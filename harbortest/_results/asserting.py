"""The checks as assertions. Test runners hide these frames, so a failure points at the user's line."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from .._checks.failure import Failure, Log
from .._checks.leak_report import check_no_leaks
from .._checks.sequence import check_count, check_sequence
from .._events.patterns import Entry, PatternLike
from .page import REPORT_DIR, write_page

__unittest = True
__tracebackhide__ = True


def raise_assertion(text: str, msg: object) -> NoReturn:
    """Fail as a plain ``TestCase`` would."""
    if msg is not None:
        text = f"{text} : {msg}"
    raise AssertionError(text)


def report(failure: Failure | None, msg: object, fail: Callable[[str, object], NoReturn] = raise_assertion) -> None:
    """Raise a failure, if there is one."""
    if failure is not None:
        fail(failure.text + _write_page(failure), msg)


def _write_page(failure: Failure) -> str:
    folder = os.environ.get(REPORT_DIR)
    if not folder:
        return ""
    try:
        return f"\n\nReport: {write_page(folder, failure)}"
    except OSError as error:
        return f"\n\nNo report could be written in {REPORT_DIR}: {error}"


def assert_sequence(log: Log, want: Iterable[Entry], msg: object = None) -> None:
    """Fail unless ``want`` is an ordered subsequence of ``log``: other events may come between.

    An entry is an event type, :func:`match`, :func:`called` or :func:`any_order`. Of a
    :class:`RunResult`, only that run's own events count.
    """
    report(check_sequence(log, want), msg)


def assert_event_count(log: Log, pattern: PatternLike, count: int, msg: object = None) -> None:
    """Fail unless exactly ``count`` events match. Of a :class:`RunResult`, only its own events count."""
    report(check_count(log, pattern, count), msg)


def assert_no_leaks(
    log: Log,
    *,
    scope: str = "session",
    private: Mapping[Any, Iterable[object]] | None = None,
    ignore: Iterable[PatternLike] | PatternLike = (),
    msg: object = None,
) -> None:
    """Fail, listing every leak, if :func:`find_leaks` finds any. It takes the same options.

    It also fails if it had nothing to look at: no event has an identity, or canaries were made for the
    callers and none shows outside an input.
    """
    report(check_no_leaks(log, scope=scope, private=private, ignore=ignore), msg)
