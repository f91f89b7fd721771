"""The owner of every process-wide patch.

Other libraries patch the same things, before the kit and after it, and undo their patches in any
order. Three rules keep the kit and them from harming each other:

- A place is patched once, however many users the patch has.
- A place is restored only while it still holds the kit's replacement. If another library's patch lies
  on top, the kit's is *buried*: it passes every call through, and is removed once it is on top again.
- A group of patches is installed wholly or not at all.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Protocol, TypeAlias

import wrapt

from .places import MISSING, Attribute, Place
from .real import RealLock

Wrapper: TypeAlias = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

_MOST_BURIED = 100  # One that was overwritten for good never comes back, so the oldest are forgotten.

lock = RealLock()
_shared: dict[tuple[int, str], "Patch"] = {}
"""By the ``id`` of an owner and the name of its attribute, the patch that a further user would join."""
_buried: list["Patch"] = []
_journals: list[list["Patch"]] = []
"""For each group that is being installed, the patches that it has taken so far."""


class Releasable(Protocol):
    """A change to the process that can be undone."""

    def release(self) -> None:
        """Undo it."""


class Patch:
    """One replaced object. It is true while anyone uses it."""

    __slots__ = ("_key", "_place", "_previous", "_users", "original", "replacement")

    def __init__(self, place: Place, make: Callable[["Patch"], Any], key: tuple[int, str] | None = None) -> None:
        self._place = place
        self._key = key
        self._users = 0
        self._previous = place.read()
        self.original: Any = self._previous
        """What the replacement stands for."""
        if self._previous is MISSING and isinstance(place, Attribute):
            self.original = getattr(place.owner, place.name)  # It is inherited.
        self.replacement = make(self)

    def __bool__(self) -> bool:
        return self._users > 0

    @property
    def owner(self) -> Any:
        """The object whose attribute is patched."""
        return getattr(self._place, "owner", None)

    @property
    def name(self) -> str | None:
        """The name of that attribute."""
        return getattr(self._place, "name", None)

    def release(self) -> None:
        """Give up one use, and restore the place after the last."""
        with lock:
            if not self._users:  # A group that failed has released it already.
                return
            self._users -= 1
            if self._users:
                return
            if self._key is not None and _shared.get(self._key) is self:
                del _shared[self._key]
            if not self._restore():
                _buried.append(self)

    def _use(self) -> "Patch":
        self._users += 1
        if _journals:
            _journals[-1].append(self)
        if self._users == 1:
            self._place.write(self.replacement)
        return self

    def _is_on_top(self) -> bool:
        return self._place.read() is self.replacement

    def _restore(self) -> bool:
        if self._is_on_top():
            self._place.write(self._previous)
            self.replacement = None  # It refers back to this patch.
            return True
        return False

    def _put_back_if_removed(self) -> None:
        """A library that undoes its own patch by unwrapping what is on top, as OpenTelemetry does, removes ours."""
        if self._place.read() is self._previous:
            self._place.write(self.replacement)


def put(place: Place, replacement: object) -> Patch:
    """Put ``replacement`` in a place, over whatever is there."""
    with lock:
        return Patch(place, lambda _: replacement)._use()


def replace(owner: Any, name: str, make: Callable[[Patch], Any]) -> Patch:
    """Put ``make(patch)`` in an attribute, or join the patch that is there."""
    key = id(owner), name
    with lock:
        patch = _shared.get(key)
        if patch is None or not patch._is_on_top():  # A mock may have come or gone since.
            restore_buried()
            patch = _shared[key] = Patch(Attribute(owner, name), make, key)
        return patch._use()


def wrap(owner: Any, name: str, wrapper: Wrapper) -> Patch:
    """Route a callable through ``wrapper(wrapped, instance, args, kwargs)`` while the patch is used."""
    return replace(owner, name, _wrapping(wrapper))


def wrap_on_top(owner: Any, name: str, wrapper: Wrapper) -> Patch:
    """Do as :func:`wrap` does for a moment, over any patch that is there rather than joining it."""
    with lock:
        return Patch(Attribute(owner, name), _wrapping(wrapper))._use()


def _wrapping(wrapper: Wrapper) -> Callable[[Patch], Any]:
    return lambda patch: wrapt.FunctionWrapper(patch.original, wrapper, patch.__bool__)


def restore_buried() -> None:
    """Remove the buried patches that are on top again."""
    with lock:
        for patch in _buried[::-1]:
            if patch._restore():
                _buried.remove(patch)
        del _buried[:-_MOST_BURIED]


class Listed:
    """An item that is in a process-wide list, such as ``sys.meta_path``, until it is released."""

    def __init__(self, items: list[Any], item: object) -> None:
        self._items = items
        self._item = item
        items.insert(0, item)

    def release(self) -> None:
        """Take it out."""
        if self._item in self._items:
            self._items.remove(self._item)


class PatchGroup:
    """Patches that are in place while any thread is inside a ``with`` block on the group."""

    def __init__(self, install: Callable[[], Iterable[Releasable]]) -> None:
        self._install = install
        self._changes: list[Releasable] = []
        self._users = 0

    def __enter__(self) -> None:
        with lock:
            if self._users:
                for change in self._changes:
                    if isinstance(change, Patch):
                        change._put_back_if_removed()
            else:
                self._changes = self._install_all_or_none()
            self._users += 1

    def __exit__(self, *exc_info: object) -> None:
        with lock:
            self._users -= 1
            if not self._users:
                changes = self._changes
                self._changes = []
                release_all(changes)

    def _install_all_or_none(self) -> list[Releasable]:
        changes: list[Releasable] = []
        journal: list[Patch] = []
        try:
            _journals.append(journal)
            for change in self._install():
                changes.append(change)  # Those before a failure are needed too.
        except BaseException:
            # The journal also has the patches that were made but never handed over, as in a list that was being built.
            release_all([*journal, *(change for change in changes if not isinstance(change, Patch))])
            raise
        finally:
            _journals.pop()
        return changes


def release_all(changes: Iterable[Releasable]) -> None:
    """Undo changes, the last first. An error or Ctrl-C in one doesn't leave the others in place."""
    with ExitStack() as stack:
        for change in changes:
            stack.callback(change.release)
