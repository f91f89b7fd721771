"""A stranger, and which of the owner's canaries it has come by."""

from collections.abc import Callable

from ..._events.event import Event
from .callers import Caller, Exchange, Unavailable
from .marks import Mark
from .operations import Kind, shared_segments
from .plan import Plan
from .probes import Probe
from .steps import Fields, Link, Standing, Step
from .views import Views


class Stranger:
    """The caller on the other side of one boundary. It is replaced once it has come by something of the owner's.

    All the strangers to one owner share ``quoted``: the canaries that any of them has put into a post of its own.
    """

    def __init__(
        self, owner: Caller, boundary: str, sign_in: Callable[[Caller, str], Caller], quoted: set[Mark]
    ) -> None:
        self.boundary = boundary
        self._owner = owner
        self._sign_in = sign_in
        self._quoted = quoted
        self.sent: list[tuple[Probe, Exchange]] = []
        self.renew()

    def renew(self) -> None:
        """Sign in as somebody new."""
        self.caller = self._sign_in(self._owner, self.boundary)
        self.caller.on_exchange = self._note
        self._known: set[Mark] = set()
        self._brought_home: set[Mark] = set()
        self.texts_sent: set[object] = set()
        self.unjudged: list[Exchange] = []

    def _note(self, exchange: Exchange) -> None:
        self.unjudged.append(exchange)
        self.texts_sent.update(value for value in exchange.values.values() if isinstance(value, str))
        if exchange.step.is_published and exchange.reply.has_worked:
            self._quoted.update(exchange.sent)

    def foreign_marks(self, exchange: Exchange, is_borrowing: bool) -> tuple[list[Mark], Event | None]:
        """Return the owner's canaries in an exchange, and the watched call that held them if the reply didn't."""
        self._known |= exchange.sent
        owner = self._owner.who

        def is_foreign(mark: Mark) -> bool:
            # What its own write has fetched is in its own data now, and that is no fault of the routes that show it.
            is_old = mark in self._known or (mark in self._brought_home and not is_borrowing)
            is_quoted = mark in self._quoted and exchange.has_published_text
            return mark.owner == owner and mark.is_kept_from(self.caller.who) and not is_old and not is_quoted

        marks = list(filter(is_foreign, exchange.shown))
        calls = [(mark, call) for mark, call in exchange.passed_on if is_foreign(mark)]
        call = None
        if calls and not marks:
            marks = [calls[0][0]]
            call = calls[0][1]
        if exchange.step.kind is not Kind.READ:
            self._brought_home.update(marks)
        return marks, call


def reads_after(
    caller: Caller, probe: Probe, exchange: Exchange, plan: Plan, views: Views
) -> list[tuple[Step, Fields]]:
    """Return the reads that may show a stranger what its write has fetched, the likeliest first, with their values."""
    step = probe.step
    named = [blank for blank in probe.fields.values() if isinstance(blank, Link)]
    makers = [step, *(link.source for link in named if link.standing is not Standing.PERSON)]
    reads = [read for maker in makers for read in plan.users_of(maker) if read.kind is Kind.READ]
    reads += [read for read in views.showing(makers) if not read.links]
    reads.sort(key=lambda read: -shared_segments(read.operation, step.operation))
    if step.kind is Kind.READ:
        reads = [read for read in plan.users_of(step) if read.kind is Kind.READ]
    found = []
    for read in dict.fromkeys(reads):
        try:
            values = caller.fill(read, read.fields)
        except Unavailable:
            continue
        for place, link in read.fields.items():
            if isinstance(link, Link):
                values[place] = _id_after(probe, exchange, link, values[place])
        found.append((read, values))
    return found


def _id_after(probe: Probe, exchange: Exchange, link: Link, usual: object) -> object:
    """A write may have made a new thing of the kind that a read takes, or have let the stranger into the owner's."""
    sent = [exchange.values[place] for place, blank in probe.fields.items() if blank == link]
    new = [found.value for found in exchange.ids if found.field == link.field]
    if new and (link in probe.borrowed_links or (link.source is probe.step and not sent)):
        return new[0]
    if sent:
        return sent[0]
    return usual
