"""Tells a call that serves several callers at once, each by themselves, from one that mixes them.

A shared history behind a fixed reply also keeps the outputs apart, so that is not enough. In a *batch* all callers'
data is in one list of the arguments, no item of which mixes callers, and one of these holds:

- The result has another list of the same length, and nobody's data is sent more often than when they are alone.
  A call that failed counts if its tool has given such a result before.
- Each item names its owner, and the call is a shared worker's or is never made for a caller alone.

Passes: ``embed([a_text, b_text])``, which returns two vectors.
Fails: ``model([a_message, b_message])``, which returns one answer.
"""

from collections.abc import Iterator
from typing import Any

from ....._checks.attribution import is_shared_work
from ....._checks.leaks import Leak
from ....._events.event import Event
from ....._identity import Identity
from ....replies.places import Place, parts_of, replaced, value_at
from ....schedule.casts import Casts
from ..event_contents import EventContents, is_call, is_sent, source_of
from .call_counts import CallCounts, TrialRecord

_DEEPEST = 4  # A deeper list isn't taken for a batch's results, so its leaks are reported and not excused.


class Batches:
    """It lasts for one check."""

    def __init__(self, casts: Casts, counts: CallCounts) -> None:
        self._casts = casts
        self._counts = counts
        self._batching_tools: set[object] = set()

    def is_batch(self, leaks: list[Leak], record: TrialRecord) -> bool:
        """Tell whether the leaks of one call are only the items of a batch, and their results."""
        sent = min((leak.event for leak in leaks), key=record.row_of)
        if not is_call(sent) or not is_sent(sent):
            return False
        steps = next(leak._steps for leak in leaks if leak.event is sent)
        places = [tuple(steps[:index]) for index, step in enumerate(steps) if type(step) is int]
        return any(self._is_batch_at(place, sent, record) for place in places)

    def _is_batch_at(self, place: Place, sent: Event, record: TrialRecord) -> bool:
        items = value_at(sent._data, place)
        if not isinstance(items, list | tuple):
            return False
        callers = list(dict.fromkeys(record.visits))
        parts = [EventContents(sent, {"item": item}) for item in items]
        marked = [part for part in parts if part.canaries or self._casts.ids_in(part.text)]
        candidates = [[who for who in callers if self._is_all_of(part, who)] for part in marked]
        if not all(candidates):
            return False  # An item mixes callers.
        owners = list(dict.fromkeys(each[0] for each in candidates))
        rest = EventContents(sent, replaced(sent._data, {place: None}))
        if len(owners) < 2 or not all(self._is_all_of(rest, owner) for owner in owners):
            return False  # It is filed under one of them.

        source = source_of(sent)
        is_labelled = all(part.id_depth(each[0]) for part, each in zip(marked, candidates, strict=True))
        if is_labelled and (is_shared_work(sent) or not self._counts.is_used_alone(source)):
            return True
        result = record.result_of(sent)
        if result is None:
            return source in self._batching_tools or self._answers_each_item_alone(source, place)
        if not _answers_each_item(items, result):
            return False
        self._batching_tools.add(source)
        others = zip(owners, owners[1:] + owners[:1], strict=True)
        return all(self._counts.is_no_more_than_alone(sent, record, owner, other) for owner, other in others)

    def _is_all_of(self, contents: EventContents, who: Identity) -> bool:
        """Tell whether every canary and id in something is one caller's."""
        own_ids = [each.lower() for each in who._texts]
        has_own_ids = all(each.lower() in own_ids for each in self._casts.ids_in(contents.text))
        return has_own_ids and contents.has_only_canaries_of(who)

    def _answers_each_item_alone(self, source: object, place: Place) -> bool:
        calls = [(each, alone.result_of(each)) for alone in self._counts.alone for each in alone.work_of(source)]
        return bool(calls) and all(_answers_each_item(value_at(each._data, place), result) for each, result in calls)


def _answers_each_item(items: Any, result: Event | None) -> bool:
    if result is None or not isinstance(items, list | tuple):
        return False
    lists = _lists_in(result._data, 0)
    return any(len(each) == len(items) and not any(item in items for item in each) for each in lists)


def _lists_in(value: Any, depth: int) -> Iterator[list[Any] | tuple[Any, ...]]:
    if isinstance(value, list | tuple):
        yield value
    if isinstance(value, dict | tuple) and depth < _DEEPEST:
        for part in (parts_of(value) or {}).values():
            yield from _lists_in(part, depth + 1)
