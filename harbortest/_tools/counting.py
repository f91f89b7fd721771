"""Refuses to count a watched tool's calls where some could have been missed, since zero would then mean nothing."""

import inspect
import sys
from collections.abc import Iterator

from .._errors import ToolNotFoundError
from .._events.event import Event
from .interceptor import Watch, interceptors
from .references import user_modules
from .targets import EVERY_INSTANCE, is_mock
from .watch import Watches


def check_countable(watches: Watches, tool: str, events: list[Event]) -> None:
    """Raise if ``tool`` may have had calls that ``events`` don't show."""
    if watches.missed_a_run(tool, events):
        raise ToolNotFoundError(
            f"{tool!r} was watched only after a run had ended, so that run's calls of it can't be counted. "
            "Watch it before the run, or check the result of a later run."
        )
    if any(event._data.get("tool") == tool for event in events):
        return
    for watch in watches.functions():
        if tool not in watch.spec.names:
            continue
        if successor := _watch_that_took_over(watch, tool):
            raise ToolNotFoundError(
                f"{tool!r} was watched again as {successor.spec.name!r}, and its calls are recorded under that name."
            )
        if _is_replaced_by_a_called_mock(watch):
            raise ToolNotFoundError(
                f"A mock has taken the place of {tool!r}, and its calls were not recorded. "
                "Watch the mock, after the patch has started."
            )


def _watch_that_took_over(watch: Watch, tool: str) -> Watch | None:
    """Return the later watch of the same target, if that has another name."""
    rivals = [
        each
        for each in watch.interceptor.watches
        if each.test is watch.test and each.instance is watch.instance and each.condition is None
    ]
    if watch in rivals and tool not in rivals[-1].spec.names:
        return rivals[-1]
    return None


def _is_replaced_by_a_called_mock(watch: Watch) -> bool:
    name = getattr(watch.interceptor.target, "__name__", watch.spec.name)
    for owner in _places_to_patch(watch):
        replacement = inspect.getattr_static(owner, name, None)
        if id(replacement) in interceptors:  # It is the target itself, or is watched too.
            continue
        if inspect.isfunction(replacement) and not is_mock(replacement):
            replacement = vars(replacement).get("mock")  # With autospec, a function stands in front of the mock.
        if is_mock(replacement) and getattr(replacement, "called", False):
            return True
    return False


def _places_to_patch(watch: Watch) -> Iterator[object]:
    """Yield the objects on which a test may have patched a watch's target."""
    target = watch.interceptor.target
    home = sys.modules.get(getattr(target, "__module__", ""))
    class_name, _, _ = getattr(target, "__qualname__", "").rpartition(".")
    if watch.instance is not EVERY_INSTANCE:
        yield watch.instance
    elif class_name:
        yield inspect.getattr_static(home, class_name, None)
    else:
        yield home
        yield from user_modules()  # A function is usually patched where it was imported.
