"""Support for other libraries: one module each, imported only when its library is.

- ``agents`` has the frameworks whose objects a test passes to ``watch``.
- ``runtimes`` has the servers, thread pools and database layers that a run passes through. A test never names
  these: they are switched on because the library has been imported.
"""

from .agents import watch
from .runtimes import after_test, patches_in_place, pause_conditions, thread_setups, trial_fixtures

__all__ = ["after_test", "patches_in_place", "pause_conditions", "thread_setups", "trial_fixtures", "watch"]
