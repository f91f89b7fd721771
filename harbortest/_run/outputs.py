"""Reads what a run gives back: its output, lazy parts included, and what it wrote into its input."""

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from .._context.run import RunState
from .._events.equality import MISSING, Comparison
from .._snapshot.classes import attributes
from .._snapshot.readers import reading_for
from .._snapshot.rereadable import items_read_from
from .._snapshot.snapshot import ATOMS, snapshot, snapshot_output
from .lazy_parts import LazyParts

_OWN_REFERENCES = 3  # From the part's holder, from the copy of the holder's parts, and to count them.


def record_input(run: RunState, input: object) -> object:
    """Return a snapshot of a run's input, and keep both so that a change to it shows at the end."""
    run.given = input, snapshot(input)
    return run.given[1]


async def drain_output(run: RunState, enter_loop: Callable[[], Awaitable[None]] | None) -> None:
    """Read the lazy parts of ``run.output``, and leave each so that the test can still read it.

    ``enter_loop`` is awaited before the first async part. Without it, those are left unread.
    """
    if type(run.output) not in ATOMS:
        # The caller has the output in a variable too.
        replaced = await _Walk(LazyParts(run, enter_loop)).drain({"": run.output}, run.limits.depth, spare=1)
        run.output = replaced.get("", run.output)


def drain_output_here(run: RunState) -> None:
    """Read those lazy parts of ``run.handle.output`` that need no event loop."""
    with suppress(StopIteration):
        drain_output(run, None).send(None)
    run.handle.output = run.output


def record_outcome(run: RunState, error: BaseException | None) -> dict[str, Any]:
    """Return the payload of a run's last event."""
    data = {}
    if error is None or run.output is not None:
        data["output"] = snapshot_output(run.output, run)
    if error is not None:
        data["error"] = snapshot(error, run)
    (input, before) = run.given
    run.given = (None, None)
    if type(input) not in ATOMS and (input is not run.output or error is not None):
        changes = _new_in(snapshot(input, run), before, Comparison(is_strict=False))
        if changes is not MISSING:
            data["changed_input"] = changes
    return data


def _new_in(after: Any, before: Any, comparison: Comparison) -> Any:
    """Return the parts of a snapshot that are new. What the caller sent is theirs, whoever it is about."""
    if comparison.is_unchanged(before, after):
        return MISSING
    if isinstance(after, dict) and isinstance(before, dict):
        fields = {key: _new_in(item, before.get(key, MISSING), comparison) for key, item in after.items()}
        return {key: item for key, item in fields.items() if item is not MISSING} or MISSING
    if isinstance(after, list | tuple) and isinstance(before, list | tuple):
        earlier = iter(before)
        items = [_new_in(item, next(earlier, MISSING), comparison) for item in after]
        return [item for item in items if item is not MISSING] or MISSING
    return after


class _Walk:
    """Goes through an output's containers and objects, and makes each stream rereadable."""

    def __init__(self, lazy: LazyParts) -> None:
        self._lazy = lazy
        self._seen: dict[int, object] = {}

    async def drain(self, parts: dict[Any, Any], levels: int, spare: int = 0) -> dict[Any, Any]:
        """Return the replacements for some of ``parts``, which is a copy of what one holder has."""
        replaced: dict[Any, Any] = {}
        if not levels:
            return replaced  # The snapshot refuses what lies this deep, so nothing goes unseen.
        for key in parts:
            if type(parts[key]) in ATOMS or id(parts[key]) in self._seen:
                continue
            # Whoever else holds an iterator would find it used up, since only this holder gets the rereadable one.
            is_shared = sys.getrefcount(parts[key]) > _OWN_REFERENCES + spare
            self._seen[id(parts[key])] = part = parts[key]
            if type(part) not in (dict, list, tuple):
                part = await self._lazy.read(part, is_shared)
            part = await self._drain_inside(part, levels - 1)
            if part is not parts[key]:
                replaced[key] = part
        return replaced

    async def _drain_inside(self, holder: Any, levels: int) -> Any:
        kind: Any = type(holder)
        if items_read := items_read_from(holder):
            await self._drain_inside(items_read.items, levels)
        elif issubclass(kind, dict):
            dict.update(holder, await self.drain(dict(dict.items(holder)), levels))
        elif issubclass(kind, list | deque):
            for index, rereadable in (await self.drain(dict(enumerate(list(holder))), levels)).items():
                holder[index] = rereadable
        elif issubclass(kind, tuple):
            if replaced := await self.drain(dict(enumerate(holder)), levels):
                return tuple.__new__(kind, (replaced.get(index, item) for index, item in enumerate(holder)))
        elif (private := reading_for(kind, True).reads_private) is not None:
            for name, rereadable in (await self.drain(attributes(holder, private), levels)).items():
                object.__setattr__(holder, name, rereadable)
        return holder
