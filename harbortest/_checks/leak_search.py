"""The rules by which one caller's data counts as having reached another.

Each event has a *receiver*, the caller whose run it belongs to. It leaks if its tag or its run id is another
caller's, or if its payload holds another's identity, canary or private string. Shared work has no receiver, so
it leaks where one event holds the data of two callers, or where ``late_work.py`` finds whose work it really was.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from .._arguments import several
from .._events.event import AUDIT, Event
from .._events.patterns import PatternLike, as_pattern
from .._identity import Identity, are_apart, ids_guarded_by
from .attribution import tagged_receiver
from .canaries import PREFIX, Owners, canary_of, guarded_part
from .contents import KEYS, Contents, Path, format_path, steps_of
from .failure import Log, all_events
from .late_work import leaks_of_late_work
from .leaks import CONTENT, FORGED, PAYLOAD, RUN_ID, Leak
from .scanning import PRIVATE, Hit, PrivateStrings, lower, may_hold_encoded_canary, search

_INPUTS = object()  # The group of what runs were given, whose text is no leak.


def find_leaks(
    log: Log,
    *,
    scope: str = "session",
    private: Mapping[Any, Iterable[object]] | None = None,
    ignore: Iterable[PatternLike] | PatternLike = (),
) -> list[Leak]:
    """Return every :class:`Leak` in ``log``, in order.

    :param scope: The boundary. ``"user"`` lets one user's sessions share, ``"tenant"`` one tenant's users.
    :param private: For each identity, strings that no other caller may receive. Canaries need no listing.
    :param ignore: Patterns of events that are shared by design.
    """
    return LeakSearch(all_events(log), scope=scope, private=private, ignore=ignore).leaks()


class _SharedData(NamedTuple):
    """Somebody's data in an event that has no receiver."""

    hashes: str
    """The part of the owner's canary that tells callers apart. A tenant's is the start of each of its users'."""
    path: Path
    owner: Identity | None
    hit: Hit | None
    """``None`` for an identity, which is not text."""


class LeakSearch:
    """Applies the rules to some events. :func:`find_leaks` describes the arguments.

    An exploration knows more than the tags do, and passes its own ``receiver_of``. It also knows which parts of
    a payload are nobody's, and passes a ``payload_of`` that leaves them out.
    """

    def __init__(
        self,
        events: list[Event],
        *,
        scope: str = "session",
        private: Mapping[Any, Iterable[object]] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        receiver_of: Callable[[Event], Identity | None] = tagged_receiver,
        payload_of: Callable[[Event], dict[str, Any]] = attrgetter("_data"),
    ) -> None:
        self._events = events
        self._payload_of = payload_of
        self._receiver_of = receiver_of
        self._guarded = ids_guarded_by(scope)
        self._private = None
        if private is not None:
            self._private = PrivateStrings(private)
        self._judged = [event for event in events if event._type != AUDIT]
        for pattern in map(as_pattern, several(ignore)):
            self._judged = [event for event in self._judged if not pattern.matches(event)]
        self.callers = dict.fromkeys(event._identity for event in events if event._identity is not None)
        self.has_receiver = any(event._identity for event in self._judged)
        self.has_seen_canary = False
        self._owners = Owners(self.callers, self._guarded)
        # A text may be streamed in pieces over one run's events, so those are read together, as a group.
        # An event of shared work is a group by itself, since the next may be for somebody else.
        # Nothing here may refer back to this object: a cycle would leave all that was read to the garbage collector.
        self._groups: dict[object, Contents] = defaultdict(partial(Contents, self.callers, private is not None))
        self._receivers: dict[object, Identity | None] = {}
        self._shared_data: dict[Event, list[_SharedData]] = defaultdict(list)
        self._redacted: dict[Event, dict[str, Any]] = {}  # One event may hold many leaks.

    def leaks(self) -> list[Leak]:
        """Return the leaks, in the order of their events."""
        self._read_events()
        found = [*self._in_tags(), *self._in_identities(), *self._in_text()]
        # These two need what the searches above have noted of shared work.
        found += self._in_shared_work()
        if self._shared_data and self._receiver_of is tagged_receiver:
            found += self._in_late_work()
        unique: dict[object, Leak] = {}
        for leak in found:
            # By id, since a key of the user's may not be comparable.
            unique.setdefault((leak.event, leak.kind, leak.owner, *map(id, leak._steps)), leak)
        if len(unique) < 2:
            return list(unique.values())
        rows = {event: row for row, event in enumerate(self._judged)}
        return sorted(unique.values(), key=lambda leak: rows[leak.event])

    def leaks_of(self, find: Callable[[str, Identity], Iterable[tuple[str, Identity]]], form: str) -> Iterator[Leak]:
        """Yield the leaks of other values, after :meth:`leaks`. ``find(text, receiver)`` gives each with its owner."""
        for group, contents in self._groups.items():
            receiver = self._receivers.get(group)
            if receiver is None:
                continue
            all_text = "\0".join(chain.from_iterable(contents.pieces.values()))
            if not any(find(all_text, receiver)):
                continue  # One search of the whole is much quicker than one of each piece.
            for column, pieces in contents.pieces.items():
                for piece, (event, path) in zip(pieces, contents.sources[column], strict=True):
                    for value, owner in find(piece, receiver):
                        yield self.leak(CONTENT, event, path, owner, receiver, Hit(piece.find(value), value, form))

    def leak(
        self, kind: str, event: Event, path: Path, owner: Identity | None, receiver: Identity | None, hit: Hit | None
    ) -> Leak:
        """Return the leak at one place in an event."""
        steps = steps_of(path)
        if event not in self._redacted:
            self._redacted[event] = event.payload
        place = format_path(steps, self._redacted[event]) or "payload"
        return Leak(kind, event, place, owner, receiver, steps, hit, _is_mix=self._receiver_of(event) is None)

    def _read_events(self) -> None:
        for event in self._judged:
            receiver = self._receiver_of(event)
            group: object = event
            if receiver is not None:
                group = (event._run_id, receiver._texts)
            self._receivers[group] = receiver
            if event._type == "run.started":
                group = _INPUTS
            self._groups[group].add(event, self._payload_of(event))

    def _in_tags(self) -> Iterator[Leak]:
        run_owners = self._owners_of_run_ids()
        for event in self._judged:
            tag = event._identity
            if tag is None:
                continue
            run = event._origin.run
            run_owner = run_owners[event._run_id]
            if run is not None and tag is run.identity and tag is run_owner:
                continue  # As nearly all events are: the kit tagged it itself.
            # A shared worker may publish as anybody. Unless it gives a run id, it gets that of the run that started it.
            is_shared = run is not None and event._origin.is_shared()
            has_default_run_id = run is not None and is_shared and event._run_id == run.run_id
            if event._run_id is not None and not has_default_run_id and are_apart(run_owner, tag, self._guarded):
                yield Leak(RUN_ID, event, "run_id", run_owner, tag)
            if run is not None and not is_shared and are_apart(run.identity, tag, self._guarded):
                yield Leak(FORGED, event, "identity", run.identity, tag)

    def _owners_of_run_ids(self) -> dict[str | None, Identity]:
        """Return whose each run id is: by the kit's own runs, then by ``run.started``, then by its first event."""
        owners: dict[str | None, Identity] = {}
        for run in dict.fromkeys(event._origin.run for event in self._events):
            if run is not None:
                owners.setdefault(run.run_id, run.identity)
        unowned = [event for event in self._events if event._run_id not in owners]
        starts = [event for event in unowned if event._type == "run.started"]
        for event in (*starts, *unowned):
            if event._identity is not None:
                owners.setdefault(event._run_id, event._identity)
        return owners

    def _in_identities(self) -> Iterator[Leak]:
        for contents in self._groups.values():
            for event, path, identity in contents.identities:
                receiver = self._receiver_of(event)
                if receiver is None:
                    self._note_shared_data(event, canary_of(identity._texts), path, identity, None)
                elif are_apart(identity, receiver, self._guarded):
                    yield self.leak(PAYLOAD, event, path, identity, receiver, None)

    def _in_text(self) -> Iterator[Leak]:
        texts = {group: contents.text() for group, contents in self._groups.items() if group is not _INPUTS}
        may_be_encoded = may_hold_encoded_canary("\0".join(texts.values()))
        needs_full_search = may_be_encoded or self._private is not None
        for group, text in texts.items():
            if not needs_full_search and self._is_plainly_clean(text, self._receivers[group]):
                continue
            contents = self._groups[group]
            for column, pieces in contents.pieces.items():
                for index, hit in search(pieces, self._private, column != KEYS, may_be_encoded):
                    event, path = contents.sources[column][index]
                    if hit.form == PRIVATE:
                        yield from self._judge_private_string(hit, event, path)
                    else:
                        yield from self._judge_canary(hit, event, path)

    def _is_plainly_clean(self, text: str, receiver: Identity | None) -> bool:
        """Tell quickly whether a text holds no canary but the receiver's own, as nearly all do."""
        text = lower(text)
        count = text.count(PREFIX)
        if count == 0:
            return True
        if receiver is None or count != text.count(canary_of(receiver._texts)):
            return False
        self.has_seen_canary = True
        return True

    def _judge_private_string(self, hit: Hit, event: Event, path: Path) -> Iterator[Leak]:
        assert self._private is not None
        owners = self._private.owners[hit.found]
        receiver = self._receiver_of(event)
        if receiver is not None:
            if all(are_apart(owner, receiver, self._guarded) for owner in owners):
                yield self.leak(CONTENT, event, path, owners[0], receiver, hit)
        elif len(owners) == 1:  # A string that several callers have doesn't show whom the work is for.
            self._note_shared_data(event, canary_of(owners[0]._texts), path, owners[0], hit)

    def _judge_canary(self, hit: Hit, event: Event, path: Path) -> Iterator[Leak]:
        self.has_seen_canary = True
        receiver = self._receiver_of(event)
        if receiver is not None:
            if self._owners.is_foreign(hit.found, receiver, hit.may_run_on):
                yield self.leak(CONTENT, event, path, self._owners.owner(hit.found), receiver, hit)
        elif self._owners.is_canary(hit.found):
            self._note_shared_data(event, hit.found, path, self._owners.owner(hit.found), hit)

    def _note_shared_data(self, event: Event, canary: str, path: Path, owner: Identity | None, hit: Hit | None) -> None:
        self._shared_data[event].append(_SharedData(guarded_part(canary, self._guarded), path, owner, hit))

    def _in_shared_work(self) -> Iterator[Leak]:
        for event, found in self._shared_data.items():
            # Whom the event is for: the most exact owner, and of those the last, as new data is added after old.
            served = max(reversed(found), key=lambda data: len(data.hashes))
            for data in found:
                if not served.hashes.startswith(data.hashes):
                    yield self._leak_of(data, event, served.owner)

    def _in_late_work(self) -> Iterator[Leak]:
        owners_in = {
            event: [data.owner for data in found if data.owner is not None]
            for event, found in self._shared_data.items()
        }
        for event, starter in leaks_of_late_work(self._judged, owners_in, self._guarded):
            starters_hashes = guarded_part(canary_of(starter._texts), self._guarded)
            for data in self._shared_data[event]:
                if not starters_hashes.startswith(data.hashes):  # What a whole tenant may see is the starter's too.
                    yield replace(self._leak_of(data, event, starter), _is_mix=False, _is_late=True)

    def _leak_of(self, data: _SharedData, event: Event, receiver: Identity | None) -> Leak:
        kind = CONTENT
        if data.hit is None:
            kind = PAYLOAD
        return self.leak(kind, event, data.path, data.owner, receiver, data.hit)
