"""What the owner reads of their own data, and whether it is still the same.

A *view* is a read that shows the owner something of theirs. It is read twice at first, which tells the fields that
change by themselves. Only the records that hold a canary or an id of the owner's are compared, unless the whole reply
was fetched by such an id. So a total, or a list that also has other people's posts, raises no alarm.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from ..replies.facts import Change, Facts, SteadyFacts, facts_of
from .callers import Caller, Exchange
from .ids import LONG_ID
from .marks import Mark
from .operations import Kind, shared_segments
from .plan import Plan
from .probes import Probe, is_a_person
from .steps import Standing, Step

_SMALLEST_PAGE = 10


@dataclass
class Difference:
    """How a view differs from what it was."""

    before: Exchange
    after: Exchange
    change: Change
    lost: list[Mark]
    """The owner's canaries that it no longer shows."""
    gained: list[Mark]
    """Other callers' canaries that it now shows."""

    @property
    def step(self) -> Step:
        """The read."""
        return self.before.step

    @property
    def has_lost_private_text(self) -> bool:
        """Whether some of what is gone was never published."""
        return any(not mark.is_published for mark in self.lost)

    @property
    def has_only_added_to_a_public_list(self) -> bool:
        """Whether nothing is gone or altered, in a read that is not about one thing of the owner's."""
        is_public_list = self.after.has_published_text and not _is_by_own_id(self.step)
        return is_public_list and not self.lost and not self.change.lost


@dataclass
class _View:
    latest: Exchange
    facts: SteadyFacts
    marks: set[Mark]
    """The owner's canaries that every reading has shown."""
    is_throttled: bool = False


class Views:
    """The views of one owner."""

    def __init__(self, owner: Caller, plan: Plan) -> None:
        self._owner = owner
        self._plan = plan
        self._views: dict[Step, _View] = {}
        self._by_maker: defaultdict[str, dict[Step, None]] = defaultdict(dict)
        """By an operation, the views of what it made."""
        self._without_text: dict[Step, None] = {}
        self._own_ids: set[object] = set()
        self._given_up: set[Step] = set()

    def __iter__(self) -> Iterator[Step]:
        return iter(list(self._views))

    def learn(self, reads: Iterable[Step]) -> None:
        """Take some reads as they are now. All are read before any is read again, since one may affect another."""
        self._owner.wait_for_its_work()
        for step, write in self._owner.made.items():
            if step.kind is Kind.WRITE and not step.shares:
                self._own_ids.update(_long_ids(write))
        # A list that its owner has emptied is a view too, since a stranger may bring the thing back.
        has_destroyed = any(step.kind is Kind.DESTROY for step in self._owner.made)
        first_readings = {}
        for step in reads:
            if step in self._given_up:
                continue
            self._views.pop(step, None)
            exchange = self._owner.make(step)
            if exchange is not None and exchange.reply.has_worked and not exchange.reply.is_cut_short:
                facts = self._facts(exchange)
                if facts or self._own_marks(exchange) or _is_by_own_id(step) or has_destroyed:
                    first_readings[step] = exchange, facts
        for step, (first, facts) in first_readings.items():
            second = self._owner.send(step, first.values)
            if second.reply.has_worked:
                marks = self._own_marks(first) & self._own_marks(second)
                self._views[step] = _View(second, SteadyFacts(facts, self._facts(second)), marks)
                writes = [mark.step for mark in second.shown if mark.step and mark in marks]
                if not marks:
                    self._without_text[step] = None
                links = [link for each in (step, *writes) for link in each.links]
                for maker in (*writes, *(origin for link in links for origin in self._plan.origins(link))):
                    self._by_maker[maker.key][step] = None

    def _own_marks(self, exchange: Exchange) -> set[Mark]:
        return {mark for mark in exchange.received if mark.owner == self._owner.who}

    def _facts(self, exchange: Exchange) -> Facts:
        def is_own(value: object) -> bool:
            marks = exchange.marks.in_value(value)
            return any(mark.owner == self._owner.who for mark in marks) or str(value) in self._own_ids

        if not exchange.reply.has_worked:
            return Facts()
        is_all_its_own = _is_by_own_id(exchange.step) or _is_a_setting(exchange.step)
        return facts_of({"body": exchange.reply.body}, None if is_all_its_own else is_own)

    def compare(self, step: Step) -> Difference | None:
        """Read a view again, and return how it has changed. From now on it is compared with this reading."""
        view = self._views.get(step)
        if view is None:
            return None
        after = self._owner.send(step, view.latest.values)
        view.is_throttled = after.reply.status == HTTPStatus.TOO_MANY_REQUESTS
        if view.is_throttled:
            return None
        facts = self._facts(after)
        still_there = self._own_marks(after)
        difference = Difference(
            view.latest,
            after,
            view.facts.change_in(facts),
            lost=sorted(view.marks - still_there, key=lambda mark: mark.text),
            gained=[mark for mark in after.shown if mark not in still_there and mark not in view.latest.shown],
        )
        if self._is_pushed_off_the_page(difference):
            self.give_up(step)
            return None
        view.latest = after
        view.marks &= still_there
        view.facts.accept(facts)
        return difference if difference.change or difference.lost or difference.gained else None

    def _is_pushed_off_the_page(self, difference: Difference) -> bool:
        """Tell whether a list of everybody's things, such as a directory, is full and has moved on past the owner's."""
        before = difference.before
        is_everybodys = any(mark.owner != self._owner.who for mark in before.received)
        if not difference.lost or not is_everybodys or _is_by_own_id(before.step):
            return False
        return _longest_list(difference.after.reply.body) >= _longest_list(before.reply.body) >= _SMALLEST_PAGE

    def give_up(self, step: Step) -> None:
        """Stop reading a view whose changes say nothing."""
        self._views.pop(step, None)
        self._given_up.add(step)

    def showing(self, makers: Iterable[Step]) -> list[Step]:
        """Return the views of what some steps made."""
        return list({view: None for maker in makers for view in self._by_maker[maker.key] if view in self._views})

    def near(self, probe: Probe) -> list[Step]:
        """Return the views that a probe is most likely to change, the likeliest first."""
        makers = [origin for link in reversed(probe.borrowed_links) for origin in self._plan.origins(link)]
        views = self.showing([probe.step, *makers])
        for view in self._without_text:
            is_above = shared_segments(view.operation, probe.step.operation) == len(view.operation.segments)
            gave_the_id = view in makers
            if probe.borrowed and (is_above or gave_the_id) and view in self._views and view not in views:
                views.append(view)
        return sorted(views, key=lambda view: -shared_segments(view.operation, probe.step.operation))

    def has_one_about(self, step: Step) -> bool:
        """Tell whether some view's path is about the same kind of thing as a step's."""
        return any(view.operation.nouns[:1] == step.operation.nouns[:1] for view in self._views)

    def missed(self) -> list[Step]:
        """Return the views whose last reading got a 429, and which have text that no other view has shown instead."""
        seen = {mark for view in self._views.values() if not view.is_throttled for mark in view.marks}
        return [step for step, view in self._views.items() if not seen.issuperset(view.marks)]

    def shows(self, mark: Mark) -> bool:
        """Tell whether any view still shows a canary."""
        return any(mark in view.marks for view in self._views.values())


def _longest_list(body: object) -> int:
    parts = body.values() if isinstance(body, dict) else [body]
    return max((len(part) for part in parts if isinstance(part, list)), default=0)


def _is_by_own_id(step: Step) -> bool:
    return any(link.standing is not Standing.COMMON and link.standing is not Standing.PERSON for link in step.links)


def _is_a_setting(step: Step) -> bool:
    """Tell whether a read is like ``GET /users/{id}/settings``, which may have only switches and no text."""
    return "".join(step.operation.nouns[:1]) in ("setting", "preference") and any(
        map(is_a_person, step.fields.values())
    )


def _long_ids(exchange: Exchange) -> list[str]:
    """Return the id of what a write has made. Its other ids may be a model's or the caller's own."""
    ids = [found for found in exchange.ids if found.key == "id" and not found.holder]
    return [str(found.value) for found in ids if len(str(found.value)) >= LONG_ID]
