"""Finds where the user's code keeps a callable that has no Python code to swap, such as a C function.

Such a callable can be watched only by replacing the names that refer to it. A module's name can be
replaced. An entry of a dict, a default argument or an agent's attribute is the user's own object, which
the kit doesn't change, so a call through one of those would go unrecorded.
"""

import gc
import sys
import traceback
from collections.abc import Iterator
from types import BuiltinMethodType, FrameType, FunctionType, ModuleType

from .._context.sites import is_user_file, is_user_frame
from .._snapshot.classes import is_users, package_of

# Deep enough for a test's agent, its registry, a tool in that and the tool's partial, with their dicts.
_DEEPEST_REFERENCE = 8
_MOST_OBJECTS = 200_000  # A fraction of a second. The nearest objects are looked at first.
# These lead to the whole process, or only keep a note of what was patched.
_PACKAGES_NOT_SEARCHED = frozenset({"harbortest", "unittest", "_pytest", "logging"})


def user_modules() -> Iterator[ModuleType]:
    """Yield the imported modules that are the user's own."""
    for module in sys.modules.copy().values():
        if type(module) is ModuleType:  # Any other kind may load itself when it is looked at.
            file = vars(module).get("__file__")
            if isinstance(file, str) and is_user_file[file]:
                yield module


def global_names_of(target: object) -> list[tuple[ModuleType, str]]:
    """Return each of the user's modules that has ``target`` as a global, with its name there."""
    found = []
    for module in user_modules():
        for name, value in vars(module).copy().items():
            if _is_same(value, target):
                found.append((module, name))
    return found


def object_that_keeps(target: object, owner: object) -> str | None:
    """Return the name of a variable of the user's that has ``target`` inside it, other than through ``owner``."""
    seen = {id(target), id(owner)}
    level = [(name, value) for name, value in _user_variables() if not _is_same(value, target)]
    for _ in range(_DEEPEST_REFERENCE):
        next_level = []
        for variable, value in level:
            if id(value) in seen or len(seen) > _MOST_OBJECTS:
                continue
            seen.add(id(value))
            for part in _parts_of(value):
                if _is_same(part, target):
                    return variable
                if gc.is_tracked(part):
                    next_level.append((variable, part))
        level = next_level
    return None


def _user_variables() -> Iterator[tuple[str, object]]:
    """Yield the globals of the user's modules, and the locals of the test that is calling."""
    for module in user_modules():
        for name, value in vars(module).copy().items():
            if not name.startswith("__"):
                yield f"{module.__name__}.{name}", value
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_user_frame(frame):
            yield from list(frame.f_locals.items())


def _parts_of(value: object) -> list[object]:
    """Return what an object refers to, without running any of its code."""
    kind = type(value)
    if type(value) is FunctionType:
        if not is_user_file[value.__code__.co_filename]:
            return []
        return [value.__defaults__, value.__kwdefaults__, value.__closure__]
    if issubclass(kind, type):
        assert isinstance(value, type)
        if not is_users(value):
            return []
        return list(vars(value).values())
    if issubclass(kind, ModuleType) or package_of(kind) in _PACKAGES_NOT_SEARCHED or kind is FrameType:
        return []
    return [part for part in gc.get_referents(value) if part is not kind]


def _is_same(value: object, target: object) -> bool:
    if type(value) is BuiltinMethodType and type(target) is BuiltinMethodType:
        return value == target  # Each look-up of a C method makes a new object, which is equal to the others.
    return value is target
