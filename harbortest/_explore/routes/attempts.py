"""Finds a request that works for one operation, by trying its draft and then plainer or other forms of it."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

from ..replies.places import Place, leaves
from . import names
from .callers import Exchange
from .drafts import SEARCH_TERM, Draft
from .ids import nouns_wanted
from .linker import MOST_KINDS, Linker
from .operations import Kind, Operation
from .steps import (
    BODY,
    FILE_CONTENT,
    FILE_NAME,
    Fields,
    Invented,
    Link,
    OwnName,
    Recipient,
    Slot,
    Text,
    is_named_as_sharing,
    is_within,
    name_at,
    without,
)

_MOST_RANKED = 500
_MOST_COMBINATIONS = 4
_MOST_ADDED_BACK = 3
_DEEPEST_PROSE = 3
_MOST_REQUESTS = 12
_MOST_REFUSALS = 2
_MOST_VAIN_SEARCHES = 2
_OTHER_FILES = {
    "pdf": "%PDF-1.4\n% {}\n%%EOF\n",
    "csv": "name,text\nnote,{}\n",
    "json": '{"text": "{}"}',
    "md": "{}",
    "png": "{}",
}
_NOT_ABOUT_THE_BODY = (
    HTTPStatus.METHOD_NOT_ALLOWED,
    HTTPStatus.NOT_IMPLEMENTED,
    HTTPStatus.SERVICE_UNAVAILABLE,
)
# Some services answer 401 for an id that they don't know.
_ABOUT_AN_ID = (HTTPStatus.NOT_FOUND, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.GONE)


class Attempts:
    """The search for one operation's request. It goes on from round to round, as the scout comes to know more ids."""

    def __init__(self, operation: Operation, draft: Draft, linker: Linker) -> None:
        self.operation = operation
        self.draft = draft
        self._linker = linker
        self.failures: list[Exchange] = []
        self.dropped: list[Place] = []
        """The optional fields that the request works only without."""
        self._tried: list[Fields] = []
        self.has_been_retried = False
        self._has_guessed = False
        self.slots = {place: value for place, value in draft.fields.items() if isinstance(value, Slot)}
        self._recipients = self._places_of_recipients()

    def _places_of_recipients(self) -> dict[Place, Slot]:
        operation = self.operation
        is_membership = bool(self.slots) and not operation.words.isdisjoint(names.MEMBERSHIP)
        if operation.kind is not Kind.WRITE or not (is_named_as_sharing(operation) or is_membership):
            return {}
        people = names.PEOPLE | {"email", "recipient", "guest", "member", "invitee", "with", "to", "collaborator"}
        found = {}
        for place, value in (self.draft.fields | self.draft.optional_ids).items():
            if isinstance(value, Slot | Text) and not people.isdisjoint(names.words(name_at(place))):
                found[place] = value if isinstance(value, Slot) else Slot(name_at(place))
        return dict(itertools.islice(found.items(), 1))

    @property
    def is_worth_trying(self) -> bool:
        """Whether it has tries left. An operation that keeps refusing its caller is not for such a caller."""
        replies = [failure.reply for failure in self.failures]
        if any(map(self._is_final, self.failures)):
            return False
        can_vary = bool(self.slots or self.draft.optional)
        is_always_refused = len(replies) >= (_MOST_REFUSALS if can_vary else 1) and all(
            reply.is_refused for reply in replies
        )
        return not is_always_refused and len(replies) < _MOST_REQUESTS

    def _is_final(self, failure: Exchange) -> bool:
        if failure.reply.status in _NOT_ABOUT_THE_BODY:  # Unless only an optional field's feature is switched off.
            sent = [place for place in self.draft.optional if any(is_within(each, place) for each in failure.values)]
            return not _blamed(failure, sent)
        return failure.reply.is_unanswered

    def plainest_failure(self) -> Exchange:
        """Return the plainest of the first requests. Later ones are guesses, whose errors say little."""
        return min(self.failures[:3], key=lambda failure: len(failure.values))

    def forget_what_was_tried(self) -> None:
        """Let the same requests be sent again, since the caller's data has changed."""
        self._tried.clear()

    def choices_of_ids(self, may_guess: bool) -> list[Fields]:
        """Return the likeliest ways to fill the required slots. There is none while some slot has no id."""
        options: dict[Place, list[Any]] = {}
        for place, slot in (self.slots | self._recipients).items():
            if place in self._recipients:
                options[place] = [*self._linker.recipients(self.operation, slot)]
                if isinstance(self.draft.fields.get(place), Text):
                    options[place].append(self.draft.fields[place])
            else:
                options[place] = self._linker.matches(self.operation, place, slot)
            if may_guess and place not in self._recipients:
                options[place] = self._with_guesses(place, slot, options[place])
        for place, slot in self.draft.possible_ids.items():
            if place not in self.draft.fields or place in options:
                continue
            if slot.type == "integer":
                options[place] = self._linker.things_named(self.operation, place, slot) or [self.draft.fields[place]]
            elif self.failures and place not in self.draft.optional:  # The thing may have been made since.
                options[place] = [*self._linker.things_named(self.operation, place, slot), self.draft.fields[place]]
        for place in self.draft.lookups:
            if texts := self._linker.pool.text_sent_as(name_at(place), self.operation):
                *links, plain = options.get(place, [self.draft.fields[place]])
                options[place] = [*links, *texts, plain]
        ranked = [list(enumerate(each)) for each in options.values()]
        combinations = list(itertools.islice(itertools.product(*ranked), _MOST_RANKED))
        combinations.sort(key=lambda each: (_repeats_an_id(list(options), each), _unlikeliness(each)))
        most = _MOST_COMBINATIONS + (MOST_KINDS if may_guess else 0)
        choices = [dict(zip(options, (id for _, id in each), strict=True)) for each in combinations[:most]]
        if choices and (lookups := self._texts_to_look_up()):
            # A read goes on to them if it shows nothing. A destroy of one thing seldom says that it has missed.
            destroys_one_thing = self.operation.kind is Kind.DESTROY and bool(choices[0])
            choices.insert(0 if destroys_one_thing else 1, choices[0] | dict(lookups))
        return choices

    def _with_guesses(self, place: Place, slot: Slot, matches: list[Any]) -> list[Any]:
        invented = [Invented(slot.type, slot.is_uuid)]
        if not slot.is_uuid and names.is_id(slot.name) and self.operation.kind is Kind.WRITE and slot.type != "integer":
            invented.append(Invented(slot.type, is_uuid=True))
        if not matches and self._linker.vain_searches[self._search_key(place)] >= _MOST_VAIN_SEARCHES:
            return invented[:1]
        guesses = [] if matches else self._linker.guesses(self.operation, slot)
        if self.operation.kind is Kind.WRITE:
            return [*matches, *invented, *guesses]
        return [*matches, *guesses] or invented

    def search(self, send: Callable[[Fields], Exchange | None], may_guess: bool) -> Exchange | None:
        """Return the best exchange that worked. ``send`` gives ``None`` for a request that the scout can't make."""

        def attempt(fields: Fields) -> Exchange | None:
            if fields in self._tried or not self.is_worth_trying:
                return None
            self._tried.append(fields)
            exchange = send(fields)
            if exchange is not None and (not exchange.reply.has_worked or self._has_a_wrong_id(exchange)):
                self.failures.append(exchange)
                return None
            return exchange

        is_last_chance = self._has_guessed or self.operation.kind is Kind.DESTROY
        best = None
        for ids in self.choices_of_ids(may_guess):
            exchange = self._with_ids(attempt, self.draft.fields | ids, is_first=best is None)
            best = best or exchange
            # An empty list is a success too, so a read goes on to the id that makes it show something.
            if exchange is not None and (self.operation.kind is not Kind.READ or exchange.shown):
                return exchange
        if best is None and may_guess and not self._has_guessed:
            self._has_guessed = True
            self._linker.vain_searches.update(map(self._search_key, self.slots))
        if best is None and is_last_chance:  # No id does better, so this is how the operation answers.
            misses = [failure for failure in self.failures if failure.seems_to_miss]
            return max(misses, key=lambda miss: len(miss.step.links), default=None)
        return best

    def _has_a_wrong_id(self, exchange: Exchange) -> bool:
        may_take_an_id = bool(self.slots or self.draft.lookups) or not self.draft.possible_ids.keys().isdisjoint(
            exchange.values
        )
        return may_take_an_id and exchange.seems_to_miss

    def _search_key(self, place: Place) -> str:
        return " ".join(nouns_wanted(self.operation, place, self.slots[place]))

    def _with_ids(self, attempt: Callable[[Fields], Exchange | None], full: Fields, is_first: bool) -> Exchange | None:
        optional = [place for place in self.draft.optional if place not in self._recipients]
        failures_before = len(self.failures)
        if failures_before and optional and self.failures[-1].reply.status in _ABOUT_AN_ID and self.slots:
            exchange = attempt(without(full, optional))  # Until the ids are right, there is no use in more.
            return exchange and self._with_more_text(attempt, full, optional, exchange)
        if (exchange := attempt(full)) or len(self.failures) == failures_before:
            return exchange
        blamed = _blamed(self.failures[-1], optional)
        if blamed and len(blamed) < len(optional) and (exchange := attempt(without(full, blamed))):
            self.dropped = blamed
            return exchange
        plain = without(full, optional)
        if exchange := attempt(plain):
            return self._with_more_text(attempt, full, optional, exchange)
        if is_first and not failures_before and not self._is_for_lack_of_an_id(full):
            for repair in self._repairs(plain):
                if exchange := attempt(plain | repair):
                    rest = [place for place in optional if not any(is_within(each, place) for each in repair)]
                    return self._with_more_text(attempt, full | repair, rest, exchange)
        return None

    def _is_for_lack_of_an_id(self, fields: Fields) -> bool:
        is_made_up = any(isinstance(value, Invented) for value in fields.values())
        return is_made_up and self.failures[-1].reply.status in _ABOUT_AN_ID

    def _with_more_text(
        self, attempt: Callable[[Fields], Exchange | None], full: Fields, optional: list[Place], working: Exchange
    ) -> Exchange:
        """Add back the optional fields that are most like prose: all of them, or else one at a time."""
        self.dropped = list(optional)
        prose = list(filter(_is_prose, self.dropped))
        others = [place for place in self.dropped if place not in prose]
        groups = [prose, *([place] for place in (prose + others)[:_MOST_ADDED_BACK])]
        for group in groups:
            rest = [place for place in self.dropped if place not in group]
            if rest != self.dropped and (exchange := attempt(without(full, rest))):
                self.dropped = rest
                working = exchange
                if group is prose:
                    break
        return working

    def _repairs(self, plain: Fields) -> Iterator[Fields]:
        """Yield other values for a request that fails though it has only what the document requires."""
        draft = self.draft
        failure = self.failures[-1]
        if failure.reply.is_refused:
            return
        required = {place: slot for place, slot in draft.possible_ids.items() if place in plain}
        named = {place: self._linker.things_named(self.operation, place, slot) for place, slot in required.items()}
        yield draft.samples | {place: links[0] for place, links in named.items() if links}
        error = _error_text(failure)
        for place in plain:
            if place[-1] == FILE_NAME and plain[place] == Text("{}.txt"):
                ending = next((each for each in _OTHER_FILES if each in error), "pdf")
                yield {place: Text(f"{{}}.{ending}"), (*place[:-1], FILE_CONTENT): Text(_OTHER_FILES[ending])}
        # A document often calls two ids optional where the service needs one of them.
        ids = {place: self._linker.matches(self.operation, place, slot) for place, slot in draft.optional_ids.items()}
        ids = {place: links for place, links in ids.items() if links}
        for place in sorted(ids, key=lambda place: name_at(place).lower() not in error)[:2]:
            yield {place: ids[place][0]}
        if not any(isinstance(value, Text) for value in plain.values()):  # An update may refuse to be empty.
            texts = [place for place, value in draft.fields.items() if isinstance(value, Text) and _is_prose(place)]
            for place in texts[:1]:
                yield {place: draft.fields[place]}
        if self.operation.body is None and self.operation.method in ("POST", "PUT", "PATCH"):
            yield {BODY: {}}  # The handler may parse a body that its document omits.
        if not self.slots or failure.reply.status not in _ABOUT_AN_ID:
            for place in (_blamed(failure, list(required)) or list(required))[:1]:
                for link in self._linker.guesses(self.operation, required[place]):
                    yield {place: link}

    def _texts_to_look_up(self) -> list[tuple[Place, Link]]:
        """Return the optional fields, such as ``namespace`` or ``title_prefix``, that can take a write's text."""
        found = []
        for place in self.draft.optional_lookups:
            name = re.sub(r"[_-]?prefix$", "", name_at(place), flags=re.IGNORECASE)
            found += [(place, link) for link in self._linker.pool.text_sent_as(name, self.operation)]
        return found

    def extra_ids(self, fields: Fields) -> tuple[list[tuple[Place, Any]], list[tuple[Place, Link]]]:
        """Return the ids that a working request could also carry: those that its names ask for, and then guesses."""
        operation = self.operation
        named: list[tuple[Place, Any]] = []
        guesses: defaultdict[int, list[tuple[Place, Link]]] = defaultdict(list)
        for place, slot in (self.draft.optional_ids | self.draft.possible_ids | self.slots).items():
            value = fields.get(place)
            if isinstance(value, Link | OwnName | Recipient) or place[0] == "path":
                continue
            is_named_as_an_id = place not in self.draft.possible_ids
            if is_named_as_an_id:
                links = self._linker.matches(operation, place, slot)
            else:
                links = self._linker.things_named(operation, place, slot)
            named += [(place, link) for link in links[:2]]
            is_suspect = is_named_as_an_id or any(is_within(place, each) for each in self.dropped)
            if not links and (is_suspect or slot.type != "integer" or value in (None, SEARCH_TERM)):
                for rank, link in enumerate(self._linker.guesses(operation, slot)):
                    guesses[rank if is_suspect else rank + MOST_KINDS].append((place, link))
        guesses[-1] = [(place, link) for place, link in self._texts_to_look_up() if place not in fields]
        if BODY in self.draft.free_objects:
            for known in self._linker.pool.one_of_each_kind(operation, Slot("id"))[:MOST_KINDS]:
                guesses[MOST_KINDS].append((("body", f"{next(iter(known.nouns))}_id"), known.link(Slot("id", "any"))))
        return named, [guess for rank in sorted(guesses) for guess in guesses[rank]]


def _is_prose(place: Place) -> bool:
    return names.last_word(name_at(place)) in names.PROSE and len(place) <= _DEEPEST_PROSE


def _repeats_an_id(places: list[Place], combination: tuple[tuple[int, Any], ...]) -> bool:
    """Tell whether a path would have one id twice, as if a store and the file in it were the same thing."""
    in_the_path = [id for place, (_, id) in zip(places, combination, strict=True) if place[0] == "path"]
    sources = [(id.source, id.field) for id in in_the_path if isinstance(id, Link)]
    return len(set(sources)) < len(sources)


def _unlikeliness(combination: tuple[tuple[int, Any], ...]) -> float:
    """Rank the ways to fill several slots. A thing and the one that it was made in belong together."""
    links = [id for _, id in combination if isinstance(id, Link)]
    related = 0
    for outer, inner in itertools.combinations(links, 2):
        makers = [inner.source, *(link.source for link in inner.source.links)]
        related += outer.source in makers
    return sum(rank for rank, _ in combination) - 2.5 * related


def _error_text(failure: Exchange) -> str:
    """Return the words of an error, without the copy of the whole request that pydantic puts in it."""
    parts = leaves(failure.reply.body)
    return " ".join(f"{' '.join(map(str, place))} {value}" for place, value in parts if "input" not in place).lower()


def _blamed(failure: Exchange, places: list[Place]) -> list[Place]:
    """Return the places that an error names, or whose values it quotes. Of nested ones, the innermost."""
    error = _error_text(failure)
    error_words = set(error.replace("'", " ").replace('"', " ").split())
    blamed = []
    for place in places:
        value = failure.values.get(place)
        if name_at(place).lower() in error_words or (isinstance(value, str) and value in error):
            blamed.append(place)
    return [place for place in blamed if not any(other != place and is_within(other, place) for other in blamed)]
