"""Words a walk's failures. All that comes from the service is redacted, and shown as plain text."""

import re
from collections.abc import Iterable
from typing import Any

from ..._checks.canaries import CANDIDATE
from ..._checks.failure import plural
from ..._events.text import brief, printable, shorten
from ..._identity import SCOPES, Identity
from ..._snapshot.values import MASK
from ..replies.facts import Fact
from ..replies.places import Place, describe_place, leaves
from .attempts import Attempts
from .callers import Caller, Exchange
from .cast import NAMESAKE, Cast
from .findings import Fault, Leak
from .harm import Harm
from .listings import ListedId
from .marks import Mark, Marks
from .operations import PATH_PARAMETER, Kind
from .service import Service
from .steps import Link, Standing, Step, name_at, nested, without
from .views import Difference

_WIDTH = 160
_LONGEST_READ = 20_000
_SHORTEST_SECRET = 8
_MOST_FACTS = 3
_CANARY = re.compile(CANDIDATE, re.IGNORECASE)
_STRANGERS = {
    "tenant": "a user of another tenant",
    NAMESAKE: "a user of another tenant, with the same user id",
    "user": "another user",
    "session": "the same user in another session",
}


class Wording:
    """The sentences of one walk."""

    def __init__(self, service: Service, cast: Cast, marks: Marks, has_tenants: bool) -> None:
        self._service = service
        self._cast = cast
        self._marks = marks
        self._has_tenants = has_tenants
        self._letters: dict[Identity, str] = {}

    def fault(self, key: str, fault: Fault, boundary: str, sharing: Step | None) -> str:
        """Return the paragraph for one faulty operation."""
        self._letters = {fault.owner.who: "A", fault.stranger.who: "B"}
        if isinstance(fault, Leak):
            lines = self._leak(fault)
        elif isinstance(fault, ListedId):
            lines = self._listed_id(fault)
        else:
            lines = self._harm(fault, sharing)
        who = f"B is {_STRANGERS[boundary]}"
        if borrowed := dict.fromkeys(_field_name(place) for place in fault.borrowed):
            who += f", and sends A's {' and '.join(borrowed)}"
        lines.insert(1, f"{who}.")
        if not fault.borrowed:
            lines += _note_on_prefixes(fault.owner.who, fault.stranger.who)
        if boundary == NAMESAKE:
            lines.append(
                f"If your user ids are unique across tenants, let {self._service.identifies_with} put "
                "who.tenant_id into the user's id."
            )
        elif boundary == "user" and self._has_tenants:
            lines.append('If the users of a tenant share their data, pass scope="tenant".')
        lines.append(f'To try only this {self._service.unit}, pass replay="{printable(key)}"')
        return "\n  ".join([f"{printable(key)}: {lines[0]}", *lines[1:]])

    def headline_of(self, fault: Fault) -> str:
        """Return what went wrong, in a few words."""
        if isinstance(fault, Leak):
            return "B read A's data" if fault.call is None else "A's data was used for B"
        if isinstance(fault, ListedId):
            return "B got the id of a thing of A's"
        if fault.difference.lost:
            return "B destroyed or overwrote A's data"
        return "B changed A's data"

    def _leak(self, leak: Leak) -> list[str]:
        lines = [self.headline_of(leak)]
        lines += [self._exchange("A", write) for write in leak.writes]
        lines += [self._exchange("B", exchange) for exchange in leak.exchanges]
        mark = leak.marks[0]
        origin = "the test's own set-up gave A"
        if mark.step is not None:
            origin = f"A wrote as {_field_name(mark.place)} with {printable(mark.step.key)}"
        if leak.call is not None:
            tool = printable(str(leak.call._data.get("tool")))
            lines.append(f"B's request gave {tool} ({leak.call.type}) the text that {origin}.")
        else:
            lines.append(f"B got the text that {origin}{self._where(mark, leak.exchanges[-1])}.")
        writers = [_publisher(each.step).key for each in leak.marks if each.step is not None]
        if writers and len(leak.exchanges) == 1:  # What a stranger must first copy or open up is not public.
            lines.append(f"If that is for everybody to read, add to shared=: {_listed(writers)}")
        return lines

    def _listed_id(self, listed: ListedId) -> list[str]:
        return [
            self.headline_of(listed),
            self._exchange("A", listed.write),
            self._exchange("B", listed.exchange),
            f"B got {self.show(listed.found.value, _WIDTH)}, and had never sent it.",
            f"If those ids are for everybody to see, add to known=: {_listed([listed.exchange.step.key])}",
        ]

    def _where(self, mark: Mark, exchange: Exchange) -> str:
        for place, value in leaves(exchange.reply.body):
            if place and mark in self._marks.in_value(value):
                return f", at {shorten(self.clean(describe_place(place)), _WIDTH)}"
        return ""

    def _harm(self, harm: Harm, sharing: Step | None) -> list[str]:
        difference = harm.difference
        lines = [self.headline_of(harm)]
        if sharing is not None and sharing in harm.owner.made:
            lines[0] += ", which was only shared with B"
            lines.append(self._exchange("A", harm.owner.made[sharing]))
        lines.append(self._exchange("A", difference.before))
        lines.append(self._exchange("B", harm.exchange))
        lines.append(self._exchange("A", difference.after))
        if difference.change.lost:
            lines.append(f"A lost {self._facts(difference.change.lost)}.")
        if difference.change.gained:
            lines.append(f"A now reads {self._facts(difference.change.gained)}.")
        is_open = any(link.standing is Standing.PUBLISHED for link in harm.probe.borrowed_links)
        if sharing is not None or is_open or (harm.probe.borrowed and not harm.probe.names_a_thing):
            option = "shared" if sharing is not None or is_open or harm.probe.step.kind is Kind.WRITE else "skip"
            lines.append(f"If others may do this, add to {option}=: {_listed([harm.probe.step.key])}")
        return lines

    def _facts(self, facts: list[Fact]) -> str:
        shown = []
        for field, value in sorted(facts, key=lambda fact: not self._marks.in_value(fact.value))[:_MOST_FACTS]:
            name = str(field[-1])
            hidden = self._service.runner.redacted({name: value})
            text = self.show(next(iter(hidden.values())) if isinstance(hidden, dict) else hidden, _WIDTH // 2)
            shown.append(f"{self.clean(describe_place(field[1:]))}={text}".removeprefix("="))
        if len(facts) > _MOST_FACTS:
            shown.append(f"and {len(facts) - _MOST_FACTS} more")
        return ", ".join(shown)

    def unexplained(self, difference: Difference, owner: Caller) -> str:
        """Return the paragraph for data that is gone with no request to blame."""
        self._letters = {owner.who: "A"}
        key = printable(difference.step.key)
        return "\n  ".join(
            [
                f"{key}: A's data was gone after the strangers' requests, though none removes it when it is sent alone",
                self._exchange("A", difference.before),
                self._exchange("A", difference.after),
                f"If such data, or a sign-in, expires by itself, lengthen its life or add to skip=: {key!r}",
            ]
        )

    def unreached(self, attempts: list[Attempts], reasons: dict[str, str]) -> str:
        """Return the paragraphs for the operations that never worked, with the lines to paste."""
        self._letters = {}
        unit = self._service.unit
        lines = [f"{plural(len(attempts), unit)} never worked for the caller who owns the data, and so went unchecked:"]
        examples = []
        for each in attempts:
            key = each.operation.key
            lines += ["", printable(key)]
            if each.failures:
                failure = each.plainest_failure()
                lines.append(f"  {self._exchange('', failure).strip()}")
                required = without(failure.step.fields, each.draft.optional)
                fields = dict.fromkeys(place[1] for place in required if len(place) > 1)
                examples.append(f"    {key!r}: {{{', '.join(f'{name!r}: ...' for name in fields)}}},")
            else:
                lines.append(f"  {reasons[key]}")
        if examples:
            lines += ["", "Give values that work in examples=, where ... stands for a canary or an id:", "", *examples]
        lines += ["", "Or, to leave them unchecked, add to allow_unreached=:", ""]
        lines += [f"    {each.operation.key!r}," for each in attempts]
        return "\n".join(lines)

    def why_unreached(self, attempts: Attempts) -> str:
        """Return what an operation answered, in a line."""
        self._letters = {}
        if not attempts.failures:
            return "no request gave an id that it could be called with"
        return self._answer(attempts.plainest_failure())

    def _exchange(self, letter: str, exchange: Exchange) -> str:
        request = nested(exchange.values)
        line = self.clean(self._service.request_line(exchange.step.operation, request))
        parts = [self.show(request[part], _WIDTH) for part in ("header", "cookie", "body") if part in request]
        return f"{letter}: {' '.join([shorten(line, _WIDTH), *parts])}\n       -> {self._answer(exchange)}".lstrip(": ")

    def _answer(self, exchange: Exchange) -> str:
        reply = exchange.reply
        parts = []
        if reply.status is not None:
            parts.append(str(reply.status))
        if reply.body is not None or not parts:
            parts.append(self.show(reply.body, 2 * _WIDTH))
        return " ".join(parts)

    def show(self, value: Any, width: int) -> str:
        """Return a value in a line. It is cut last of all, or the cut could spare a part of a secret."""
        return shorten(self.clean(brief(self._service.runner.redacted(value), _LONGEST_READ)), width)

    def clean(self, text: str) -> str:
        """Return text with its canaries named, and without credentials or control characters."""
        for secret in sorted(self._cast.secrets(), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, MASK)
        return printable(_CANARY.sub(self._name, self._service.runner.redacted_text(text)))

    def _name(self, found: re.Match[str]) -> str:
        marks = self._marks.in_value(found[0])
        if not marks:
            return found[0]
        letter = self._letters.get(marks[0].owner)
        return "<a canary>" if letter is None else f"<{letter}'s canary>"


def _note_on_prefixes(owner: Identity, stranger: Identity) -> list[str]:
    for scope, owners, strangers in zip(SCOPES, owner._texts, stranger._texts, strict=True):
        if owners != strangers and owners.startswith(strangers):
            return [f"B's {scope} id is the start of A's, which matters if ids are matched by prefix."]
    return []


def _publisher(write: Step) -> Step:
    """Return the write to name in ``shared=``. Naming an update there would let everybody edit the thing."""
    operation = write.operation
    if operation.path.endswith("}"):
        link = write.fields.get(("path", PATH_PARAMETER.findall(operation.path)[-1]))
        if isinstance(link, Link) and link.source.kind is Kind.WRITE and link.source.operation.nouns == operation.nouns:
            return link.source
    return write


def _field_name(place: Place) -> str:
    """Return a field's name. A bare ``id`` inside an object also gets the object's, as in ``prompt.id``."""
    name = name_at(place).strip("<>")
    holders = [step for step in place[1:-1] if isinstance(step, str)]
    if place[-1] == "id" and holders:
        name = f"{holders[-1]}.{name}"
    return printable(name)


def _listed(keys: Iterable[str]) -> str:
    return ", ".join(map(repr, dict.fromkeys(keys)))
