"""Compares an expected value with a recorded one as ``==`` would have compared it with the original."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .._snapshot.snapshot import Copier
from .._snapshot.values import Fields, Items, Opaque, Secret, Typed

MISSING = object()


class _ExpectedCopier(Copier):
    """Keeps the expected objects alive, since their own ``==`` may have the last word."""

    def _link(self, copy: Typed, value: object) -> None:
        copy.original = lambda: value


def snapshot_expected(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Snapshot the values that a pattern wants."""
    return _ExpectedCopier().copy_fields(dict(fields), None)


class Comparison:
    """One comparison of two snapshots. It visits a shared reference once.

    If it isn't ``is_strict``, the plain data that a payload shows for an object matches that object,
    and so does another object of its class with the same fields.
    """

    def __init__(self, is_strict: bool) -> None:
        self._is_strict = is_strict
        self._agreed: set[tuple[int, int]] = set()
        self._rebuilt: dict[int, Any] = {}

    def equal(self, want: Any, found: Any) -> bool:
        """Tell whether ``found`` is what was wanted."""
        if found is MISSING:
            return False
        if want is found or (id(want), id(found)) in self._agreed:
            return True
        if isinstance(want, Typed):
            is_equal = self._equals_object(want, found)
        elif isinstance(found, Typed) and self._is_strict:
            is_equal = _is_equal(self._rebuild(want), self._rebuild(found))
        else:
            is_equal = _has_same_contents(want, found, self.equal)
        if is_equal:
            self._agreed.add((id(want), id(found)))
        return is_equal

    def is_unchanged(self, before: Any, after: Any) -> bool:
        """Tell whether two snapshots hold the same data, whatever objects that was read from."""
        if before is after or (id(before), id(after)) in self._agreed:
            return True
        if is_same := before is not MISSING and _has_same_contents(before, after, self.is_unchanged):
            self._agreed.add((id(before), id(after)))
        return is_same

    def _equals_object(self, want: Typed, found: Any) -> bool:
        original = want.original()
        has_own_eq = want.kind.__eq__ is not object.__eq__
        if isinstance(found, Typed) and found.kind is want.kind:
            is_alike = _has_same_contents(want, found, self.equal)
            # An address alone proves nothing, since a new object may have been given that of a dead one.
            is_same_object = found.original() is original or (found.address == id(original) and is_alike)
            if isinstance(want, Opaque):
                return is_same_object or (has_own_eq and _is_equal(original, found.original()))
            if not has_own_eq:
                return is_same_object or (is_alike and not self._is_strict)
            if is_alike:
                return True
        elif has_own_eq and not isinstance(found, Opaque) and _is_equal(original, found):  # A matcher, like mock.ANY.
            return True
        return _is_equal(original, self._rebuild(found))

    def _rebuild(self, copy: Any) -> Any:
        """Return a stand-in for what a snapshot was taken of, as that was at the time."""
        if id(copy) not in self._rebuilt:
            contents = copy
            if isinstance(copy, dict):
                contents = {key: self._rebuild(item) for key, item in copy.items()}
            elif isinstance(copy, list):
                contents = list(map(self._rebuild, copy))
            elif isinstance(copy, tuple):
                contents = tuple(map(self._rebuild, copy))
            if isinstance(copy, Typed):
                self._rebuilt[id(copy)] = _stand_in(copy, contents)
            else:
                self._rebuilt[id(copy)] = contents
        return self._rebuilt[id(copy)]


def _has_same_contents(want: Any, found: Any, equal: Callable[[Any, Any], bool]) -> bool:
    if isinstance(want, Secret):
        return isinstance(found, Secret) and _is_equal(want.value, found.value)
    if isinstance(want, dict):
        is_comparable = isinstance(found, dict) and len(want) == len(found)
        return is_comparable and all(equal(item, found.get(key, MISSING)) for key, item in want.items())
    if isinstance(want, list | tuple):
        is_same_kind = isinstance(found, list | tuple) and isinstance(found, list) == isinstance(want, list)
        is_comparable = is_same_kind and len(want) == len(found)
        return is_comparable and all(map(equal, want, found))
    return _is_equal(want, found)


def _stand_in(copy: Typed, contents: Any) -> object:
    """Return an object on which a class's own ``==`` can be run. If none can be made, it is equal to nothing."""
    kind = copy.kind
    original = copy.original()
    if original is not None and (kind.__eq__ is object.__eq__ or isinstance(copy, Opaque)):
        return original
    with suppress(Exception):
        if isinstance(copy, Fields) and issubclass(kind, tuple):
            return tuple.__new__(kind, contents.values())
        if isinstance(copy, Items) and issubclass(kind, set | frozenset):
            return set(contents)
        for base in (str, list, dict):
            if issubclass(kind, base):
                return base(contents)
        if isinstance(copy, Fields) and not hasattr(kind, "__del__"):
            stand_in = object.__new__(kind)
            for name, item in contents.items():
                if not isinstance(getattr(kind, name, None), property):
                    object.__setattr__(stand_in, name, item)
            return stand_in
    return object()


def _is_equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except Exception:
        return False
