"""The requests that a stranger sends: each step with its own ids, and with the owner's."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..replies.handles import Handle, Spot, each_then_all, swapped
from ..replies.places import Place
from . import names
from .callers import Caller, Exchange, Unavailable
from .drafts import PROSE
from .operations import Kind
from .steps import FILE_NAME, Fields, Invented, Link, OwnHeader, OwnName, Recipient, Standing, Step, Text, name_at

_MOST_IDS = 4
_NAMES = ("name", "namespace", "key", "slug", "filename", "path")


@dataclass(eq=False)
class Probe:
    """One request of a stranger's."""

    step: Step
    borrowed: tuple[Place, ...] = ()
    """Where it has the owner's value in the place of its own."""
    more: Fields = field(default_factory=dict)
    """What it has beyond the step's own fields."""
    rank: int = 0
    """0 if it is always sent. The others are sent from rank 1 up, as far as the budget of requests goes."""

    @property
    def fields(self) -> Fields:
        """All its fields."""
        return self.step.fields | self.more

    @property
    def borrowed_links(self) -> list[Link]:
        """The owner's things that it names."""
        return [blank for place, blank in self.fields.items() if place in self.borrowed and isinstance(blank, Link)]

    @property
    def names_a_thing(self) -> bool:
        """Whether it borrows more than the owner's own user id or headers."""
        blanks = [self.fields[place] for place in self.borrowed]
        return any(not is_a_person(blank) and not isinstance(blank, OwnHeader) for blank in blanks)

    @property
    def borrows_a_named_thing(self) -> bool:
        """Whether it has an id of the owner's in a field that is known to take one, and not as a guess."""
        return bool(self.borrowed_links) and not self.rank

    @property
    def borrows_a_name(self) -> bool:
        """Whether it only gives a thing of its own the name or the text that the owner has given theirs."""
        return any(isinstance(self.fields[place], Text) for place in self.borrowed)

    @property
    def sends_the_owners_text(self) -> bool:
        """Whether it has a canary of the owner's in it, as a name or as something to look up."""
        return self.borrows_a_name or any(link.is_sent_text for link in self.borrowed_links)

    def send(self, stranger: Caller, owner: Caller) -> Exchange | None:
        """Send it, unless one of the two lacks an id, or the owner's ids are the stranger's too."""
        if not self.borrowed and not self.more and self.step.kind is not Kind.DESTROY:
            return stranger.make(self.step)
        fields = self.fields
        try:
            handles = [self._handle(place, fields[place], stranger, owner) for place in self.borrowed]
            values = stranger.fill(self.step, fields | dict.fromkeys(self.borrowed))
        except Unavailable:
            return None
        is_required = not self.more.keys() & set(self.borrowed)
        if handles and is_required and all(handle.own == handle.other for handle in handles):
            return None
        return stranger.send(self.step, swapped(values, handles))

    def _handle(self, place: Place, blank: object, stranger: Caller, owner: Caller) -> Handle:
        spots = (Spot((place,)),)
        if isinstance(blank, Invented | Text):
            owner.ensure([self.step])
            if self.step not in owner.made:
                raise Unavailable
            return Handle(None, owner.made[self.step].values[place], spots)
        own = None
        if isinstance(blank, OwnName) or (isinstance(blank, Link) and blank.source in stranger.made):
            try:
                own = stranger.value_of(blank)
            except Unavailable:
                own = None
        return Handle(own, owner.value_of(blank), spots)


def borrowing_probes(step: Step) -> Iterator[Probe]:
    """Yield a step's requests that name something of the owner's."""
    by_id: dict[object, list[Place]] = {}
    for place, blank in step.fields.items():
        if _can_be_borrowed(step, place, blank):
            by_id.setdefault(place if isinstance(blank, Invented) else blank, []).append(place)
    everything: tuple[Place, ...] = ()
    for choice in each_then_all(list(by_id.values())[-_MOST_IDS:]):
        everything = tuple(place for places in choice for place in places)
        yield Probe(step, everything)
    if len(by_id) > _MOST_IDS:  # Too many to try each alone, but none goes wholly untried.
        everything = tuple(place for places in by_id.values() for place in places)
        yield Probe(step, everything)
    # Each optional id goes in a request of its own, or the check of one would hide the lack of another's.
    seen: set[Place] = set()
    for place, blank in step.optional_ids:
        if _can_be_borrowed(step, place, blank):
            yield Probe(step, (place,), {place: blank}, rank=2 if place in seen else 0)
            seen.add(place)
    if claims := {("header", claim.name): claim for claim in step.claims}:
        is_a_list = step.kind is Kind.READ and not everything
        yield Probe(step, (*everything, *claims), dict(claims), rank=0 if is_a_list else 1)
    for rank, (place, link) in enumerate(step.guessed_ids, 1):
        if _can_be_borrowed(step, place, link):
            yield Probe(step, (place,), {place: link}, rank)
    if step.kind is not Kind.WRITE:
        for rank, variation in enumerate(step.variations, 1):
            yield Probe(step, everything, variation, rank)
        return
    yield from _varied_writes(step, everything)
    if step.writes_text and not step.is_published and (step.operation.method != "PATCH"):
        # A store that files things by their name alone lets one caller's upload overwrite another's.
        texts = [place for place, blank in step.fields.items() if isinstance(blank, Text)]
        same = tuple(place for place in texts if place[-1] == FILE_NAME or names.last_word(name_at(place)) in _NAMES)
        if same and not (step.operation.method == "PUT" and step.links):
            yield Probe(step, same, rank=1)
        if prose := tuple(place for place in texts if step.fields[place] == PROSE):
            yield Probe(step, prose, rank=2)  # So does a cache that is keyed by the question alone.


def with_all_required_ids(step: Step) -> list[Probe]:
    """Return the one probe that has all of the owner's ids and nothing more, or none if the step takes no id."""
    return [probe for probe in borrowing_probes(step) if not probe.more and not probe.borrows_a_name][-1:]


def _varied_writes(step: Step, borrowed: tuple[Place, ...]) -> Iterator[Probe]:
    """Yield a write with other values, since its usual ones may be just what the owner's thing has already.

    One with text of its own needs that only where a field such as ``action`` makes it another operation altogether.
    """
    for rank, variation in enumerate(step.variations, 1):
        changes = {place: value for place, value in variation.items() if not isinstance(step.fields.get(place), Link)}
        if not changes or changes.items() <= step.fields.items():
            continue
        is_an_action = any(names.last_word(name_at(place)) in names.ACTIONS for place in changes)
        if borrowed and is_an_action:
            yield Probe(step, borrowed, changes)
        elif borrowed and not step.writes_text:
            yield Probe(step, borrowed, changes, rank)
        elif is_an_action:
            for place, blank in step.optional_ids[:1]:
                if _can_be_borrowed(step, place, blank):
                    yield Probe(step, (place,), {**changes, place: blank})


def _can_be_borrowed(step: Step, place: Place, blank: object) -> bool:
    if is_a_person(blank):
        # A recipient or an assignee is meant to be somebody else. A field that says who is acting is not.
        return place[0] == "path" or step.kind is Kind.READ or names.noun_of(name_at(place)) in names.PEOPLE
    if isinstance(blank, Recipient):  # The member whose role is to be changed.
        return place[0] == "path" and step.operation.method == "PATCH"
    if isinstance(blank, Link) and blank.standing is Standing.CAPABILITY:
        return step.kind is Kind.DESTROY
    if isinstance(blank, Link):
        return blank.standing is not Standing.COMMON
    return isinstance(blank, OwnName) or (isinstance(blank, Invented) and step.kind is Kind.WRITE)


def is_a_person(blank: object) -> bool:
    """Tell whether a blank stands for the caller themselves."""
    return blank == OwnName("user_id") or (isinstance(blank, Link) and blank.standing is Standing.PERSON)
