"""The rules by which one caller's data counts as having reached another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from .._arguments import several
from .._events.event import AUDIT, Event
from .._events.patterns import PatternLike, as_pattern
from .._identity import Identity, are_apart, ids_guarded_by
from .attribution import tagged_receiver
from .canaries import PREFIX, Owners, canary_of, guarded_part
from .contents import KEYS, Contents, Path, format_path, steps_of
from .failure import Log, all_events
from .leaks import CONTENT, FORGED, PAYLOAD, RUN_ID, Leak
from .scanning import Hit, PrivateStrings, lower, may_hold_encoded_canary, search

Speakers: TypeAlias = Mapping[object, Contents]
"""By a run's id and its receiver's ids; by the event, for one that belongs to nobody."""
_INPUTS = object()  # The speaker of what runs were given, whose text is no leak.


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


class _Sighting(NamedTuple):
    """Somebody's data in an event that belongs to nobody."""

    hashes: str
    path: Path
    owner: Identity | None
    hit: Hit | None


class LeakSearch:
    """Applies the four rules to some events. :func:`find_leaks` describes the arguments."""

    def __init__(
        self,
        events: list[Event],
        *,
        scope: str = "session",
        private: Mapping[Any, Iterable[object]] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        receiver_of: Callable[[Event], Identity | None] = tagged_receiver,
    ) -> None:
        self._receiver_of = receiver_of
        self._guarded = ids_guarded_by(scope)
        self._private = None if private is None else PrivateStrings(private)
        ignored = [as_pattern(pattern) for pattern in several(ignore)]
        self.callers = dict.fromkeys(filter(None, (event._identity for event in events)))
        self.has_seen_canary = False
        self._owners = Owners(self.callers, self._guarded)
        self._events = events
        self._judged = [
            event
            for event in events
            if event._type != AUDIT and not (ignored and any(p.matches(event) for p in ignored))
        ]
        self._speakers: Speakers = defaultdict(lambda: Contents(self.callers, reads_all=private is not None))
        self._receivers: dict[object, Identity | None] = {}
        self._sightings: dict[Event, list[_Sighting]] = {}
        self._views: dict[Event, dict[str, Any]] = {}  # One event may hold many leaks.
        self.has_receiver = any(event._identity for event in self._judged)

    def leaks(self) -> list[Leak]:
        """Return the leaks, in the order of their events."""
        speakers = self._speakers
        for event in self._judged:
            receiver = self._receiver_of(event)
            speaker = (event._run_id, receiver._texts) if receiver else event
            self._receivers[speaker] = receiver
            speakers[_INPUTS if event._type == "run.started" else speaker].add(event)
        found = [*self._in_tags(), *self._in_identities(speakers), *self._in_text(speakers), *self._in_shared_events()]
        unique: dict[object, Leak] = {}
        for leak in found:
            unique.setdefault((leak.event, leak.kind, leak.owner, *map(id, leak._steps)), leak)
        if len(unique) < 2:
            return list(unique.values())
        rows = {event: row for row, event in enumerate(self._judged)}
        return sorted(unique.values(), key=lambda leak: rows[leak.event])

    def leaks_of(self, find: Callable[[str, Identity], Iterable[tuple[str, Identity]]], form: str) -> Iterator[Leak]:
        """Yield the leaks of other values, after :meth:`leaks`. ``find(text, receiver)`` gives each with its owner."""
        for speaker, contents in self._speakers.items():
            receiver = self._receivers.get(speaker)
            if receiver is not None and any(find("\0".join(chain.from_iterable(contents.pieces.values())), receiver)):
                for column, pieces in contents.pieces.items():
                    for piece, (event, path) in zip(pieces, contents.sources[column], strict=True):
                        for value, owner in find(piece, receiver):
                            yield self.leak(CONTENT, event, path, owner, receiver, Hit(piece.find(value), value, form))

    def _in_tags(self) -> Iterator[Leak]:
        owners: dict[str | None, Identity] = {}
        for started in filter(None, dict.fromkeys(event._origin.run for event in self._events)):
            owners.setdefault(started.run_id, started.identity)
        unowned = [event for event in self._events if event._run_id not in owners]
        for event in sorted(unowned, key=lambda event: event._type != "run.started"):
            if event._identity is not None:
                owners.setdefault(event._run_id, event._identity)
        for event in self._judged:
            tag, run = event._identity, event._origin.run
            if tag is None or (run is not None and tag is run.identity is owners[event._run_id]):
                continue
            is_shared = run is not None and event._origin.is_shared()
            has_default_id = is_shared and run is not None and event._run_id == run.run_id
            if (
                event._run_id is not None
                and not has_default_id
                and are_apart(owners[event._run_id], tag, self._guarded)
            ):
                yield Leak(RUN_ID, event, "run_id", owners[event._run_id], tag)
            if run is not None and not is_shared and are_apart(run.identity, tag, self._guarded):
                yield Leak(FORGED, event, "identity", run.identity, tag)

    def _in_identities(self, speakers: Speakers) -> Iterator[Leak]:
        for event, path, identity in (found for contents in speakers.values() for found in contents.identities):
            receiver = self._receiver_of(event)
            if receiver is None:
                self._sight(event, canary_of(identity._texts), path, identity, None)
            elif are_apart(identity, receiver, self._guarded):
                yield self.leak(PAYLOAD, event, path, identity, receiver, None)

    def _in_text(self, speakers: Speakers) -> Iterator[Leak]:
        texts = {speaker: contents.text() for speaker, contents in speakers.items() if speaker is not _INPUTS}
        may_be_encoded = may_hold_encoded_canary("\0".join(texts.values()))
        for speaker, text in texts.items():
            if not may_be_encoded and not self._private and self._is_plainly_clean(speaker, text):
                continue
            contents = speakers[speaker]
            for column, pieces in contents.pieces.items():
                for index, hit in search(pieces, self._private, column != KEYS, may_be_encoded):
                    yield from self._judge(hit, *contents.sources[column][index])

    def _is_plainly_clean(self, speaker: object, text: str) -> bool:
        """Tell quickly whether a speaker's text holds no canary but their own, as nearly all do."""
        text = lower(text)
        count = text.count(PREFIX)
        if count and isinstance(speaker, tuple) and count == text.count(canary_of(speaker[1])):
            self.has_seen_canary = True
            return True
        return not count

    def _judge(self, hit: Hit, event: Event, path: Path) -> Iterator[Leak]:
        receiver = self._receiver_of(event)
        if self._private is not None and hit.form == "private":
            owners = self._private.owners[hit.found]
            if receiver is None:
                self._sight(event, canary_of(owners[0]._texts) * (len(owners) == 1), path, owners[0], hit)
            elif all(are_apart(owner, receiver, self._guarded) for owner in owners):
                yield self.leak(CONTENT, event, path, owners[0], receiver, hit)
            return
        self.has_seen_canary = True
        if receiver is None:
            if self._owners.is_canary(hit.found):
                self._sight(event, hit.found, path, self._owners.owner(hit.found), hit)
        elif self._owners.is_foreign(hit.found, receiver, hit.may_run_on):
            yield self.leak(CONTENT, event, path, self._owners.owner(hit.found), receiver, hit)

    def _sight(self, event: Event, canary: str, path: Path, owner: Identity | None, hit: Hit | None) -> None:
        if canary:
            self._sightings.setdefault(event, []).append(
                _Sighting(guarded_part(canary, self._guarded), path, owner, hit)
            )

    def _in_shared_events(self) -> Iterator[Leak]:
        for event, sightings in self._sightings.items():
            # The most exact sighting, and of those the last: new data is usually added after old.
            served = max(reversed(sightings), key=lambda sighting: len(sighting.hashes))
            for other in sightings:
                if not served.hashes.startswith(other.hashes):
                    yield self.leak(
                        CONTENT if other.hit else PAYLOAD, event, other.path, other.owner, served.owner, other.hit
                    )

    def leak(
        self, kind: str, event: Event, path: Path, owner: Identity | None, receiver: Identity | None, hit: Hit | None
    ) -> Leak:
        """Return the leak at one place in an event."""
        steps = steps_of(path)
        view = self._views.get(event) or self._views.setdefault(event, event.payload)
        return Leak(
            kind,
            event,
            format_path(steps, view) or "payload",
            owner,
            receiver,
            steps,
            hit,
            self._receiver_of(event) is None,
        )
