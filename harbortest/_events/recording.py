"""Records what an agent says for itself: its own events and its log records."""

from typing import Any

from .. import _patches
from .._context import spawning
from .._context.current import current_origin, raise_no_run, scope_of
from .._context.sites import calling_site
from .._snapshot.snapshot import snapshot_fields
from .bus import raise_closed
from .logs import log_patches


def emit(type: str, /, **payload: Any) -> None:
    """Publish an event of your own as the current run."""
    origin = current_origin()
    run = origin.run or raise_no_run()
    if run.bus._types is not None or type.__class__ is not str or not type:
        type = run.bus._check_type(type)
    run.count_event()
    data = snapshot_fields(payload, run)
    site = calling_site(1)
    if run.bus._deliver(type, data, run.identity, run.run_id, origin, site) is None:
        # A worker has outlived its run's bus. Within the same test, its events still count.
        scope = None if origin.is_left_over() else scope_of(origin)
        if not (scope and scope.bus._deliver(type, data, None, None, origin, site)):
            raise_closed()


recording = _patches.PatchGroup(lambda: [*spawning.install(), *log_patches()])
"""The patches that every run and open test needs."""
