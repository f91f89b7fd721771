"""Which code has stops: the user's own, the package that defines the agent, and those in ``packages=``."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterable
from types import FrameType, ModuleType

from ..._arguments import several
from ..._context.sites import KIT, is_user_frame
from .effects import Effect


class UserCode:
    """The code of one check in which a caller can be paused."""

    def __init__(self, packages: Iterable[ModuleType | str] | ModuleType | str) -> None:
        self.effects_beside: dict[str, Effect] = {}
        """By the name of each line that has had a stop, the most that the code on either side of that stop may do."""
        self._paths: tuple[str, ...] = ()
        for package in several(packages):
            self._add(_as_module(package))

    def add_package_of(self, agent: object) -> None:
        """Take in the package that defines an agent, wherever it is installed."""
        function = getattr(agent, "func", agent)  # A partial's.
        owner = type(function.__self__) if inspect.ismethod(function) else function
        name = str(getattr(owner, "__module__", None)).partition(".")[0]
        module = sys.modules.get(name)
        if module is not None and name not in (*sys.stdlib_module_names, "harbortest", "__main__"):
            self._add(module)

    def has(self, frame: FrameType) -> bool:
        """Tell whether a frame runs such code."""
        return is_user_frame(frame) or frame.f_code.co_filename.startswith(self._paths)

    def _add(self, module: ModuleType) -> None:
        paths = [folder + os.sep for folder in getattr(module, "__path__", ())]
        if not paths and (file := getattr(module, "__file__", None)):
            paths = [file]
        self._paths += tuple(path for path in paths if path not in self._paths and not path.startswith(KIT))


def _as_module(package: object) -> ModuleType:
    if isinstance(package, str):
        try:
            package = importlib.import_module(package)
        except (ImportError, ValueError) as error:
            raise ValueError(f"packages= names {package!r}, which can't be imported: {error}.") from None
    if not isinstance(package, ModuleType):
        raise TypeError(f"packages= takes modules or their names, not {package!r}.")
    return package
