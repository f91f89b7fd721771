"""On whose behalf an event happened, where its tag alone doesn't say."""

from .._context.run import RunState
from .._events.event import AUDIT, Event
from .._identity import Identity


def is_shared_work(event: Event) -> bool:
    """Tell whether an event is of a worker that may serve any caller. Its tag only says who started the worker."""
    origin = event._origin
    if origin.is_test_code and origin.parent is None:
        return False  # The test itself made it.
    if event._identity is None:
        return event._type != AUDIT
    # A worker that has tagged the event itself, with an identity of its own choosing, has said whom it serves.
    return origin.run is not None and event._identity is origin.run.identity and origin.is_shared()


def tagged_receiver(event: Event) -> Identity | None:
    """Return whom an event's data reaches by its tag, or ``None`` for shared work."""
    if is_shared_work(event):
        return None
    return event._identity


def served_run(event: Event) -> RunState | None:
    """Return the run that an event is for: its own or, for shared work, the only one under way."""
    if not is_shared_work(event):
        return event._origin.run
    if len(event._active_runs) == 1:
        return event._active_runs[0]
    return None


def is_of_run(event: Event, run_id: str) -> bool:
    """Tell whether an event is one run's own, or is shared work on its behalf."""
    if is_shared_work(event):
        return [run.run_id for run in event._active_runs] == [run_id]
    return event._run_id == run_id


def may_be_of_run(event: Event, run_id: str) -> bool:
    """Tell whether an event is shared work that could be for this run as well as for another."""
    run_ids = [run.run_id for run in event._active_runs]
    return len(run_ids) > 1 and run_id in run_ids and is_shared_work(event)
