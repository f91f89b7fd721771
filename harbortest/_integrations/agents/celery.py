"""Watches Celery tasks."""

from typing import Any

from ..._snapshot.classes import class_names
from ..._tools.watch import Watches, WatchOptions
from .tool_watches import is_a


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a task's body, beneath ``autoretry_for``, so that the task's own retry sees a fault."""
    # The task that a decorator returns is a proxy, which passes its __class__ on.
    is_proxy = is_a(target, "celery.Proxy")
    if not is_a(target, "celery.Task") and not (is_proxy and "celery.Task" in class_names(target.__class__)):
        return False
    if options.name is None and target.run.__name__ == "run":  # It is written as a class.
        options = options._replace(name=target.__class__.__name__)
    watches.add_function(target.run, options)
    return True
