"""Finds what a leak check could not read, since that is never clean."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._arguments import several
from .._events.event import Event
from .._events.patterns import PatternLike, as_pattern
from .._events.text import printable
from .._events.timeline import timeline
from .._snapshot.compression import expand
from .._snapshot.values import CONTAINERS, Unread
from .._tools.inputs import is_stream
from .contents import Path, entries_of, format_path, steps_of
from .encodings import packed_in
from .failure import Failure, labelled
from .naming import CanaryNames

_ENDS_OF_RUNS = ("run.completed", "run.failed")
_MOST_SHOWN = 3
_MOST_LOOKED_AT = 10  # Showing a path costs a redaction of its whole event.


class UnreadablePart(NamedTuple):
    """An object in an event whose data is unknown."""

    event: Event
    path: str
    type: str
    remedy: str


def unreadable_parts(
    events: Iterable[Event], ignore: Iterable[PatternLike] | PatternLike = ()
) -> Iterator[UnreadablePart]:
    """Yield the unread parts of outputs, the iterators inside arguments, and what the kit itself failed to read."""
    ignored = [as_pattern(pattern) for pattern in several(ignore)]
    for event in events:
        for path, unread in _unread_in(event._data, None, set(), unpacks=event._type in _ENDS_OF_RUNS):
            steps = steps_of(path)
            remedy = _remedy_for(unread, event, steps)
            if remedy is not None and not any(pattern.matches(event) for pattern in ignored):
                yield UnreadablePart(event, format_path(steps, event.payload), unread.strip("<>"), remedy)


def _remedy_for(unread: Unread, event: Event, steps: list[object]) -> str | None:
    """Return what to do about an unread object, or ``None`` if it is in a place where that is allowed."""
    is_output = event._type in _ENDS_OF_RUNS and steps[0] in ("output", "changed_input")
    if is_output or unread.is_kits_fault:
        return unread.remedy
    is_argument = event._type.endswith(".invoked") and steps[0] == "args" and len(steps) > 1
    # A counter, which many objects have for making ids, gives only numbers.
    if is_argument and is_stream(unread.unread_class) and unread.unread_class is not itertools.count:
        return (
            "An iterator is recorded only where it is an argument itself. Pass it so, or as a list. "
            f"If the tool sends none of it, watch with hide=[{steps[1]!r}]."
        )
    return None


def check_readable(events: Sequence[Event], ignore: Iterable[PatternLike] | PatternLike = ()) -> Failure | None:
    """Fail if a leak could hide in a part of ``events`` that was not read."""
    first_at: dict[str, UnreadablePart] = {}
    for part in itertools.islice(unreadable_parts(events, ignore), _MOST_LOOKED_AT):
        first_at.setdefault(part.path, part)  # Every run may have the same one.
    parts = list(first_at.values())[:_MOST_SHOWN]
    if not parts:
        return None
    paragraphs = [
        f"the leak check could not read an object of type {printable(parts[0].type)}, so a leak in it would go unseen"
    ]
    for event, path, kind, remedy in parts:
        place = printable(f"{event.type} #{event.sequence}, {path} ({kind})")
        paragraphs.append(labelled([("found in", place), ("remedy", printable(remedy))]))
    marks = {part.event: "not read" for part in parts}
    reword = CanaryNames(events, {})
    return Failure("\n\n".join([*map(reword, paragraphs), timeline(events, marks, {}, reword)]), events, marks, reword)


def _unread_in(container: Any, path: Path, seen: set[int], unpacks: bool) -> Iterator[tuple[Path, Unread]]:
    """Yield the unread objects in a snapshot. With ``unpacks``, so is compressed data that can't be expanded."""
    for key, item in entries_of(container):
        if unpacks and type(item) is bytes:
            item = expand(item)
        elif unpacks and type(item) is str:
            item = next((data for _, data in packed_in(item) if isinstance(data, Unread)), item)
        if type(item) is Unread:
            yield (path, key), item
        elif type(item) in CONTAINERS and id(item) not in seen:
            seen.add(id(item))
            yield from _unread_in(item, (path, key), seen, unpacks)
