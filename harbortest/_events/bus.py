"""The bus that carries events to subscriptions, in order and without loss."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Self

from .._arguments import seconds, several
from .._context.current import NOBODY, THE_TEST, current_origin, scope_of
from .._context.run import Origin
from .._context.sites import Site, calling_site
from .._errors import BusClosedError, IdentityIncompleteError, did_you_mean
from .._identity import Identity, IdentityLike, as_identity
from .._patches.real import real
from .._redaction.redaction import DEFAULT_REDACTOR, Redactor
from .._snapshot.snapshot import snapshot
from .event import AUDIT, KIT_EVENTS, Event

_LONGEST_PAUSE = 0.01


class EventBus:
    """Carries events to subscriptions. It is thread-safe, has no thread, and never drops an event.

    ``redactor`` makes the view of payloads that people see; the default is a
    :class:`PatternRedactor`. With ``event_types``, any type outside them and the kit's own is
    refused.
    """

    def __init__(self, *, redactor: Redactor | None = None, event_types: Iterable[str] | None = None) -> None:
        if redactor is not None and (isinstance(redactor, type) or not callable(redactor)):
            raise TypeError(
                f"A redactor is a callable from payload to payload, like PatternRedactor(), not {redactor!r}."
            )
        self._redactor = DEFAULT_REDACTOR if redactor is None else redactor
        if event_types is None:
            self._types = None
        else:
            self._types = frozenset((*several(event_types), *KIT_EVENTS))
        self._lock = threading.RLock()  # A finalizer may log while its thread is publishing.
        self._sinks: list[Callable[[Event], None]] = []
        self._sinks_by_identity: dict[Identity | None, list[Callable[[Event], None]]] = {}
        self._subscriptions: set[Subscription] = set()
        self._sequence = 0
        self._is_closed = False

    def publish(
        self,
        type: str,
        payload: Mapping[str, Any] | None = None,
        *,
        identity: IdentityLike | None = None,
        run_id: str | None = None,
    ) -> Event:
        """Record a snapshot of ``payload``. ``identity`` and ``run_id`` default to the current run's."""
        if self._types is not None or type.__class__ is not str or not type:  # Most types need no further look.
            type = self._check_type(type)
        origin = current_origin()
        run = origin.run
        data = {} if payload is None else snapshot(payload, run)
        if data.__class__ is not dict:
            raise TypeError(f"A payload must be a mapping, not {payload.__class__.__name__}. Pass {{'value': ...}}.")
        tag = None if identity is None else as_identity(identity)
        if run_id is not None:
            run_id = str(run_id)
        if run is not None:
            run.count_event()
            tag = tag or run.identity
            run_id = run_id or run.run_id
        return self._deliver(type, data, tag, run_id, origin, calling_site(1)) or raise_closed()

    def subscribe(
        self,
        *,
        identity: IdentityLike | None = None,
        run_id: str | None = None,
        types: Iterable[str] | None = None,
        admin: bool = False,
    ) -> "Subscription":
        """Receive the later events that pass every filter given.

        It needs an ``identity``, or ``admin=True`` to see every caller. An admin subscription
        publishes ``audit.admin_scope_used``, and receives that event whatever its filters.
        """
        if identity is None and not admin:
            raise IdentityIncompleteError("subscribe() needs identity=..., or admin=True to see every caller.")
        who = None if identity is None else as_identity(identity)
        run = None if run_id is None else str(run_id)
        if types is None:
            wanted = None
        else:
            wanted = frozenset(map(self._check_type, several(types)))
        subscription = Subscription(self, who, run, wanted)
        with self._lock:
            if self._is_closed:
                raise_closed()
            if admin:
                scope = {"identity": who and str(who), "run_id": run, "types": wanted and sorted(wanted)}
                subscription._queue.put(self._deliver(AUDIT, scope, None, None, NOBODY, None))
            if who is None:
                self._sinks.append(subscription._sink)
            else:  # Kept apart, so that an event costs nothing for the subscribers of other callers.
                self._sinks_by_identity.setdefault(who, []).append(subscription._sink)
            self._subscriptions.add(subscription)
        return subscription

    def close(self) -> None:
        """Close the bus and its subscriptions. What they have received can still be read."""
        with self._lock:
            self._is_closed = True
            for subscription in tuple(self._subscriptions):
                subscription.close()

    def _check_type(self, name: object) -> str:
        if not isinstance(name, str) or not name:
            raise TypeError(f"An event type is a non-empty string, like 'order.refunded', not {name!r}.")
        if self._types is not None and name not in self._types:
            raise ValueError(f"Unknown event type {name!r}: add it to event_types.{did_you_mean(name, self._types)}")
        return str.__str__(name)

    def _deliver(
        self,
        type: str,
        data: dict[str, Any],
        identity: Identity | None,
        run_id: str | None,
        origin: Origin,
        site: Site | None,
    ) -> Event | None:
        """Send out a payload that is already a snapshot. A closed bus returns ``None``."""
        event = Event()
        event._type = type
        event._data = data
        event._identity = identity
        event._run_id = run_id
        event._origin = THE_TEST if origin.is_tests_own() else origin
        event._site = site
        if scope := scope_of(origin):
            event._active_runs = scope.active_runs
        else:
            event._active_runs = ()
        event._redactor = self._redactor
        with self._lock:
            if self._is_closed:
                return None
            event._time = real.time()
            event._sequence = self._sequence = self._sequence + 1
            for sink in self._sinks:
                sink(event)
            if self._sinks_by_identity:
                for sink in self._sinks_by_identity.get(identity, ()):
                    sink(event)
        return event


def raise_closed() -> Event:
    """Explain that a bus is closed."""
    raise BusClosedError("The bus is closed. Finish this work before its run or test ends, or use a new EventBus.")


class Subscription:
    """A queue of one subscriber's events, from :meth:`EventBus.subscribe`. It is a context manager."""

    def __init__(
        self, bus: EventBus, identity: Identity | None, run_id: str | None, types: frozenset[str] | None
    ) -> None:
        self._bus = bus
        self._identity = identity
        self._queue: SimpleQueue[Event | None] = SimpleQueue()  # None marks the end.
        self._is_closed = False
        put = self._queue.put

        def put_if_wanted(event: Event) -> None:
            if (run_id is None or event._run_id == run_id) and (types is None or event._type in types):
                put(event)

        is_filtered = run_id is not None or types is not None
        self._sink: Callable[[Event], None] = put_if_wanted if is_filtered else put

    def get(self, timeout: float | None = None) -> Event:
        """Return the next event, waiting up to ``timeout`` seconds (``None``: for ever).

        Raises ``queue.Empty`` when the time is up, and :class:`BusClosedError` once the
        subscription is closed and has no event left.
        """
        limit = seconds("timeout", timeout)
        event = self._queue.get() if limit == math.inf else self._poll(limit)
        if event is None:
            self._queue.put(None)
            raise BusClosedError("The subscription is closed and has no event left. Subscribe again for more.")
        return event

    def _poll(self, limit: float) -> Event | None:
        """Before Python 3.13, ``SimpleQueue.get`` waits for ever if its timeout passes while it is busy."""
        began = real.monotonic()
        while (waited := real.monotonic() - began) < limit:
            with suppress(Empty):
                return self._queue.get_nowait()
            real.sleep(min(waited / 10, limit - waited, _LONGEST_PAUSE))
        return self._queue.get_nowait()

    def drain(self) -> list[Event]:
        """Return every event that is waiting, without blocking."""
        events = []
        try:
            for _ in range(self._queue.qsize()):
                event = self._queue.get_nowait()
                if event is None:
                    self._queue.put(None)
                else:
                    events.append(event)
        except Empty:  # Another thread is reading too.
            pass
        return events

    def close(self) -> None:
        """Stop receiving events. Those already received can still be read."""
        with self._bus._lock:
            if not self._is_closed:
                self._is_closed = True
                by_identity = self._bus._sinks_by_identity
                by_identity.get(self._identity, self._bus._sinks).remove(self._sink)
                if by_identity.get(self._identity) == []:
                    del by_identity[self._identity]
                self._bus._subscriptions.remove(self)
                self._queue.put(None)

    @contextmanager
    def _also_from(self, bus: EventBus) -> Iterator[None]:
        with bus._lock:
            bus._sinks.append(self._sink)
        try:
            yield
        finally:
            with bus._lock:
                bus._sinks.remove(self._sink)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
