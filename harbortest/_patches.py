"""The owner of every process-wide patch.

A slot is patched once however many users it has, and restored only while it still holds ours.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import wrapt

Wrapper: TypeAlias = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

_INHERITED = object()
lock = threading.RLock()
_live: dict[tuple[int, str], "Patch"] = {}
_covered: list["Patch"] = []


class Releasable(Protocol):
    """A change to the process that can be undone."""

    def release(self) -> None:
        """Undo it."""


class Patch:
    """One replaced attribute. It is true while anyone uses it."""

    __slots__ = ("_own", "_users", "name", "original", "owner", "replacement")

    def __init__(self, owner: Any, name: str, make: Callable[["Patch"], Any]) -> None:
        self.owner, self.name, self._users = owner, name, 0
        self._own = self._held()
        self.original = getattr(owner, name) if self._own is _INHERITED else self._own
        self.replacement = make(self)
        setattr(owner, name, self.replacement)

    def __bool__(self) -> bool:
        return self._users > 0

    def release(self) -> None:
        """Give up one use, and restore the slot after the last."""
        with lock:
            self._users -= 1
            if not self._users:
                if _live.get(key := (id(self.owner), self.name)) is self:
                    del _live[key]
                if not self._restore():
                    _covered.append(self)

    def _held(self) -> Any:
        return self.owner.__code__ if self.name == "__code__" else self.owner.__dict__.get(self.name, _INHERITED)

    def _restore(self) -> bool:
        if self._held() is not self.replacement:
            return False
        if self._own is _INHERITED:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self._own)
        self.replacement = None  # It refers back to this patch.
        return True


def replace(owner: Any, name: str, make: Callable[[Patch], Any]) -> Patch:
    """Put ``make(patch)`` in a slot, or join the patch that is there."""
    key = id(owner), name
    with lock:
        patch = _live.get(key)
        if patch is None or patch._held() is not patch.replacement:  # A mock may have come or gone since.
            if _covered:
                restore_uncovered()
            patch = _live[key] = Patch(owner, name, make)
        patch._users += 1
    return patch


def wrap(owner: Any, name: str, wrapper: Wrapper) -> Patch:
    """Route a callable through ``wrapper(wrapped, instance, args, kwargs)`` while the patch is used."""
    return replace(owner, name, lambda patch: wrapt.FunctionWrapper(patch.original, wrapper, patch.__bool__))


def wrap_on_top(owner: Any, name: str, wrapper: Wrapper) -> Patch:
    """Do as :func:`wrap` does for a moment, over any patch that is there rather than joining it."""
    with lock:
        patch = Patch(owner, name, lambda patch: wrapt.FunctionWrapper(patch.original, wrapper, patch.__bool__))
        patch._users += 1
    return patch


def restore_uncovered() -> None:
    """Remove the released patches that lay under another library's, which has since put ours back."""
    with lock:
        _covered[:] = [patch for patch in reversed(_covered) if not patch._restore()][::-1]
        del _covered[:-100]  # One that was overwritten for good never comes back.


class PatchGroup:
    """Patches that are in place while any thread is inside a ``with`` block on the group."""

    def __init__(self, install: Callable[[], Iterable[Releasable]], after: Callable[[], None] | None = None) -> None:
        self._install, self._after = install, after
        self._patches: list[Releasable] = []
        self._users = 0

    def __enter__(self) -> None:
        with lock:
            if not self._users:
                self._patches.extend(self._install())
            self._users += 1

    def __exit__(self, *exc_info: object) -> None:
        with lock:
            self._users -= 1
            if not self._users:
                while self._patches:
                    self._patches.pop().release()
                if self._after:
                    self._after()
