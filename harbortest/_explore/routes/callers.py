"""A caller of a walk, and how it fills in a step's blanks with what is its own."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any

from ..._checks.attribution import is_shared_work
from ..._events.event import CALL_STARTS, Event
from ..._identity import Identity
from ..._patches.real import real
from ..replies.places import Place
from .cookies import Credentials
from .ids import Found, ids_in
from .marks import Mark, Marks
from .operations import Kind
from .plan import Plan
from .runner import Reply
from .service import Service, says_that_it_missed
from .steps import Fields, Invented, Link, OwnHeader, OwnName, Recipient, Step, Text, is_within, nested

DEFERRED_SECONDS = 1.0
"""How long work may take that a service has only accepted, with a 202."""

LATE_WRITE_SECONDS = 0.3
"""How long a write may take effect after a reply that doesn't say that it will."""

_PAUSES = (0.05, 0.1, 0.25, 0.6, 1.0)  # Between the readings of a list that lacks a thing.

EXPECTED_SECONDS = sum(_PAUSES)
"""How long a read may take to show a caller something that it is known to show."""


class Unavailable(Exception):
    """A caller has no id for a link, since the request that should give it didn't."""


@dataclass(eq=False)
class Exchange:
    """One request with its reply."""

    step: Step
    values: Fields
    """The request, with its blanks filled in."""
    reply: Reply
    marks: Marks
    done_at: float = 0
    """If the service has only accepted the request, the real time by which its work should be done."""

    @cached_property
    def sent(self) -> set[Mark]:
        """The canaries in the request."""
        return {mark for value in self.values.values() for mark in self.marks.in_value(value)}

    @cached_property
    def received(self) -> list[Mark]:
        """The canaries in the reply."""
        ends = [event for event in self.reply.events if event._type in ("run.completed", "run.failed")]
        return self.marks.in_events(ends)

    @cached_property
    def shown(self) -> list[Mark]:
        """Those of them that were not in the request."""
        return [mark for mark in self.received if mark not in self.sent]

    @cached_property
    def has_published_text(self) -> bool:
        """Whether the reply holds something that is for everybody to read."""
        return any(mark.is_published for mark in self.received)

    @cached_property
    def seems_to_miss(self) -> bool:
        """Whether it came as a success, and yet says that what it names is not there."""
        return self.reply.has_worked and says_that_it_missed(self.reply.body) and not self.shown

    @cached_property
    def passed_on(self) -> list[tuple[Mark, Event]]:
        """The canaries that the service gave to a watched model or tool on the caller's behalf.

        What such a call returns is not among them: a service must load a thing before it can see whose it is.
        """
        runs = {event._run_id for event in self.reply.events if event._type == "run.started"}
        calls = [event for event in self.reply.events if event._type in CALL_STARTS and event._run_id in runs]
        return [(mark, call) for call in calls if not is_shared_work(call) for mark in self.marks.in_events([call])]

    @cached_property
    def ids(self) -> list[Found]:
        """What could be an id in the reply, or among the values that the caller made up."""
        blanks = self.step.fields
        made_up = {at: value for at, value in self.values.items() if isinstance(blanks.get(at), Text | Invented)}
        return ids_in({"body": self.reply.body, "headers": self.reply.headers, "request": nested(made_up)}, self.marks)

    def has_id_at(self, field: Place) -> bool:
        """Tell whether it has an id in a field."""
        return any(found.field == field for found in self.ids)


class Caller:
    """One signed-in user. It sends a step only when asked to, or when another step needs an id from it."""

    def __init__(self, who: Identity, credentials: Credentials, service: Service, marks: Marks, plan: Plan) -> None:
        self.who = who
        self.credentials = credentials
        self.made: dict[Step, Exchange] = {}
        """The exchange from which it takes the ids of each step."""
        self.on_exchange: Callable[[Exchange], None] | None = None
        self.get_recipient: Callable[[], Caller] | None = None
        """Gives the user with whom it shares things. By default that is itself."""
        self.may_send = True
        """False in a conversation, whose requests another check sends."""
        self._service = service
        self._marks = marks
        self._plan = plan
        self._times_filled: Counter[str] = Counter()
        self._under_way: set[Step] = set()
        self._listed: dict[tuple[Step, Place, Exchange], Any] = {}
        """By a list, a field of it and the write that made one of its items, that item's id."""
        self._waited_for: set[tuple[Step, Exchange]] = set()
        """Each list that it has waited for, with the write that was to show in it."""
        self._done_at = 0.0
        self._wrote_at = 0.0

    def send(self, step: Step, values: Fields | None = None) -> Exchange:
        """Send a step, by default with its own values. It may raise :class:`Unavailable`."""
        if not self.may_send:
            raise Unavailable
        if values is None:
            values = self.fill(step, step.fields)
        reply = self._service.send(self.who, self.credentials, step.operation, nested(values))
        exchange = Exchange(step, values, reply, self._marks)
        if reply.has_worked and step.kind is not Kind.READ:
            self._wrote_at = real.monotonic()
            if reply.status == HTTPStatus.ACCEPTED:
                exchange.done_at = self._done_at = self._wrote_at + DEFERRED_SECONDS
        if self.on_exchange is not None:
            self.on_exchange(exchange)
        return exchange

    def make(self, step: Step, more: Fields | None = None) -> Exchange | None:
        """Send a step, and from now on use the ids that it gives. If it fails, the earlier ones are kept."""
        self._under_way.add(step)
        try:
            exchange = self.send(step, self.fill(step, step.fields | (more or {})))
        except Unavailable:
            return None
        finally:
            self._under_way.discard(step)
        if exchange.reply.has_worked or step not in self.made:
            self.made[step] = exchange
        return exchange

    def ensure(self, steps: Iterable[Step]) -> None:
        """Make those steps that it has not yet."""
        for step in steps:
            if step not in self.made and step not in self._under_way:
                self.make(step)

    def forget(self, makers: Iterable[Step]) -> None:
        """Let some things, and all that was made in them, be made anew when they are next needed."""
        gone = set(makers)
        for step in list(self.made):
            if step in gone or any(not gone.isdisjoint(self._plan.origins(link)) for link in step.links):
                gone.add(step)
                del self.made[step]

    def allow_for_a_switch(self, exchange: Exchange) -> None:
        """Forget its things if a request may have switched it to another tenant, where they don't exist."""
        step = exchange.step
        is_a_switch = step.kind is Kind.WRITE and step.operation.is_about_a_tenant and not step.writes_text
        if is_a_switch and exchange.reply.has_worked:
            self.forget(each for each in self.made if each.kind is Kind.WRITE and not each.operation.is_about_a_tenant)

    def wait_for_its_work(self) -> None:
        """Give the service time for the requests that it has only accepted."""
        real.sleep(max(self._done_at - real.monotonic(), 0))

    def wait_for_late_writes(self, seconds: float = LATE_WRITE_SECONDS) -> None:
        """Give the service time for all of its writes, since an index or a title may be written in the background."""
        self.wait_for_its_work()
        real.sleep(max(self._wrote_at + seconds - real.monotonic(), 0))

    def fill(self, step: Step, fields: Fields) -> Fields:
        """Return fields with this caller's values in their blanks."""
        self._times_filled[step.key] += 1
        nth = self._times_filled[step.key]
        values: Fields = {}
        for place, blank in fields.items():
            if isinstance(blank, Text):
                text = self._marks.new(self.who, step, place, nth)
                values[place] = blank.shape.replace("{}", text[: blank.length])
            elif isinstance(blank, Invented):
                values[place] = self._invent(step, place, blank, nth)
            else:
                values[place] = self.value_of(blank)
        for place in step.operation.null_unless_given:
            has_its_holder = any(is_within(each, place[:-1]) for each in values)
            if has_its_holder and not any(is_within(each, place) for each in values):
                values[place] = None
        return values

    def _invent(self, step: Step, place: Place, blank: Invented, nth: int) -> object:
        text = self._marks.new(self.who, step, place, nth)
        digest = hashlib.blake2s(text.encode(), digest_size=16).digest()
        if blank.is_uuid:
            return str(uuid.UUID(bytes=digest, version=4))
        if blank.type in ("integer", "number"):
            return 10**8 + int.from_bytes(digest[:3])
        # In a conversation, the check that plays it would take this canary for another caller's.
        return text if self.may_send else f"id{digest.hex()[:20]}"

    def value_of(self, blank: Any) -> Any:
        """Return what an id stands for with this caller. A plain value is itself."""
        if isinstance(blank, OwnName):
            return getattr(self.who, blank.attribute)
        if isinstance(blank, OwnHeader):
            return self.credentials.claims().get(blank.name, "")
        if isinstance(blank, Recipient):
            recipient = self if self.get_recipient is None else self.get_recipient()
            return recipient.value_of(blank.id)
        if not isinstance(blank, Link):
            return blank
        was_made = blank.source in self.made
        self.ensure(self._plan.origins(blank))
        if any(self.made[origin].done_at for origin in self._plan.origins(blank) if origin in self.made):
            self.wait_for_its_work()
        value = self._look_up(blank)
        if value is None and blank.beside is not None:
            value = self._look_again(blank, is_stale=was_made)
        if value is None:
            raise Unavailable
        if blank.type == "string":
            return str(value)
        if blank.type == "integer" and str(value).isdigit():
            return int(value)
        return value

    def _look_again(self, link: Link, is_stale: bool) -> Any:
        """Read a list until a thing is in it. It may have been read before the write, or before the write showed."""
        if is_stale:
            self.make(link.source)
        maker = self.made.get(self._plan.origins(link)[0])
        if self.may_send and maker and maker.reply.has_worked and (link.source, maker) not in self._waited_for:
            self._waited_for.add((link.source, maker))
            for pause in _PAUSES:
                if self.has(link):
                    break
                real.sleep(pause)
                self.make(link.source)
        return self._look_up(link)

    def has(self, link: Link) -> bool:
        """Tell whether the replies that it has had give it an id for a link."""
        return self._look_up(link) is not None

    def _look_up(self, link: Link) -> Any:
        exchange = self.made.get(link.source)
        if exchange is None or not exchange.reply.has_worked:
            return None
        candidates = [found for found in exchange.ids if found.field == link.field]
        maker = self.made.get(self._plan.steps.get(link.beside or "", link.source))
        newest = [found for found in candidates if maker is not None and not maker.sent.isdisjoint(found.beside)]
        if maker is not None and link.beside is not None:
            # A later write may replace the canary that marks the item, and the list may have older items too.
            item = (link.source, link.field, maker)
            if newest:
                self._listed[item] = newest[0].value
            elif candidates and not link.is_marked:  # The list loses the item once the caller has deleted it.
                self._listed[item] = candidates[0].value
            if item in self._listed:
                return self._listed[item]
        own = [found for found in candidates if any(mark.owner == self.who for mark in found.beside)]
        best = newest or own or candidates
        if not best or (link.is_marked and not own):
            return None
        return best[0].value
