"""What the scout has learned: a working request for each operation, and how the requests depend on each other."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from . import names
from .operations import Kind, Operation
from .steps import Link, Standing, Step


class Plan:
    """The steps in the order in which they first worked, so that each comes after those that it needs."""

    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.questions: list[Step] = []
        """Reads such as ``POST /query`` with a canary for the term, since a service may keep what it is asked."""
        self.showing_text: set[Step] = set()
        """The steps that should show a caller their text: the searches, and those that have shown the scout theirs."""
        self.sign_in_check: Step | None = None
        """A read that works only for a caller who is signed in."""

    def origins(self, link: Link) -> list[Step]:
        """Return the steps that made what a link names."""
        if link.beside in self.steps:
            return [self.steps[link.beside], link.source]
        return [link.source]

    def with_origins(self, steps: Iterable[Step]) -> list[Step]:
        """Return some steps and all that they need, each after what it needs."""
        found: dict[Step, None] = {}
        begun: set[Step] = set()

        def add(step: Step) -> None:
            if step not in begun:
                begun.add(step)
                for link in step.links:
                    for origin in self.origins(link):
                        add(origin)
                found[step] = None

        for step in steps:
            add(step)
        return list(found)

    # What follows is for use once the scout has finished.

    @cached_property
    def set_up(self) -> list[Step]:
        """The steps that give a caller their data: those that write text, or give an id that another step takes."""
        needed = [step for step in self.steps.values() if step.kind is Kind.WRITE and step.writes_text]
        giving = [step for step in self.steps.values() if step.has_recipient]
        if any(step.operation.method == "PATCH" for step in giving):  # There must be a member whose role can change.
            needed += [step for step in giving if step.operation.method == "POST"]
        for step in self.steps.values():
            extra_ids = [value for _, value in (*step.optional_ids, *step.guessed_ids) if isinstance(value, Link)]
            needed += [origin for link in (*step.links, *extra_ids) for origin in self.origins(link)]
        return [step for step in self.with_origins([*needed, *self.questions]) if is_harmless(step)]

    @cached_property
    def reads(self) -> list[Step]:
        """The steps through which a caller may see their data."""
        return [step for step in self.steps.values() if step.kind is Kind.READ]

    @cached_property
    def undone_by(self) -> dict[Step, Step]:
        """By a step such as ``unpin``, the step that it undoes. Until that is sent, it has nothing to change."""
        actions = {
            _outline(step.operation): step
            for step in self.steps.values()
            if step.kind is Kind.WRITE and step.links and not step.writes_text and is_harmless(step)
        }
        pairs = {}
        for step in self.steps.values():
            done = actions.get(_outline(step.operation, is_undoing=True))
            has_un = _outline(step.operation, is_undoing=True) != _outline(step.operation)
            if done is not None and (step.kind is Kind.DESTROY or has_un):
                pairs[step] = done
        return pairs

    @cached_property
    def _users(self) -> dict[Step, list[Step]]:
        users = defaultdict(list)
        for step in self.steps.values():
            for link in step.links:
                if link.standing not in (Standing.COMMON, Standing.PERSON):
                    for origin in self.origins(link):
                        users[origin].append(step)
        return users

    def users_of(self, step: Step) -> list[Step]:
        """Return the steps that take an id of a thing that ``step`` made."""
        return self._users.get(step, [])

    def gives_a_capability(self, step: Step) -> bool:
        """Tell whether a step's reply has a token by which another step shows a thing to whoever holds it."""
        links = [link for user in self.users_of(step) for link in user.links]
        return any(link.source is step and link.standing is Standing.CAPABILITY for link in links)

    def family_of(self, steps: Iterable[Step]) -> list[Step]:
        """Return the part of the set-up that makes and fills the things that some steps make or take."""
        needed = self.with_origins(steps)
        filling = [user for step in needed for user in self.users_of(step)]
        family = set(self.with_origins([*needed, *filter(self._in_set_up.__contains__, filling)]))
        return sorted(family & self._in_set_up.keys(), key=self._in_set_up.__getitem__)

    @cached_property
    def _in_set_up(self) -> dict[Step, int]:
        return {step: position for position, step in enumerate(self.set_up)}


def is_harmless(step: Step) -> bool:
    """Tell whether a caller can send a step and still have all their things, and have them to themselves."""
    if step.kind is Kind.DESTROY or step.follows is not None:
        return False
    return not (step.needs_sharing or step.operation.makes_or_enters_an_account)


def _outline(operation: Operation, is_undoing: bool = False) -> tuple[str, ...]:
    """Return the words of a path, such that ``POST /a/{id}/pin`` has those of its ``DELETE`` and of ``/unpin``."""
    words = [word for segment in operation.fixed_segments for word in names.words(segment)]
    if is_undoing:
        words = [word.removeprefix("un") for word in words]
    return tuple(word for word in words if word not in ("add", "remove"))
