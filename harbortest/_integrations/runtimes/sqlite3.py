"""Stops a run that uses another thread's SQLite connection, and names the remedy.

An agent that catches the error would otherwise pass its checks without having reached its database.
"""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._context.current import current_origin

_ProgrammingError: Any = importlib.import_module("sqlite3").ProgrammingError

_WRONG_THREAD = "SQLite objects created in a thread"  # This error has no code or class of its own.
_REMEDY = (
    "harbortest runs an agent on other threads than the test's. Connect with check_same_thread=False, or let each "
    "run connect to a file. runOnce and assertSurvivesFaults also take inline=True."
)
_FINALIZERS = ("__del__", "_finalize_fairy")  # The second is SQLAlchemy's.


def _naming_the_remedy(patch: _patches.Patch) -> Callable[..., None]:
    def init(error: Exception, *args: object) -> None:
        patch.original(error, *args)
        origin = current_origin()
        is_ours = origin.run is not None or origin.is_test_code
        if is_ours and args and str(args[0]).startswith(_WRONG_THREAD) and not _is_collecting_garbage():
            error.args = (f"{args[0]} {_REMEDY}",)
            if origin.run is not None and not origin.run.is_finished:
                origin.run.fatal = origin.run.fatal or error

    return init


def _is_collecting_garbage() -> bool:
    """Garbage may be anybody's, whichever thread collects it."""
    return any(frame.f_code.co_name in _FINALIZERS for frame, _ in traceback.walk_stack(sys._getframe()))


def _install() -> Iterator[_patches.Patch]:
    yield _patches.replace(_ProgrammingError, "__init__", _naming_the_remedy)


patches = _patches.PatchGroup(_install)
