"""The remedies that several rules offer. Each states its condition, since only the user knows what is by design."""

from collections.abc import Iterator

from ...._events.text import printable
from ...._identity import USER_DEPTH, Identity, are_apart
from ...scenario.scenario import ALL_VALUES
from ...schedule.pairs.played import PlayedPair
from ...schedule.played import PlayedVisits


def wider_scope(one: Identity, other: Identity, what: str) -> Iterator[str]:
    """Yield the narrowest ``scope=`` under which two callers may share, if there is one."""
    if not are_apart(one, other, USER_DEPTH):
        yield f'If one user\'s sessions may share {what}, pass scope="user".'
    elif not are_apart(one, other, 1):
        yield f'If one tenant\'s users may share {what}, pass scope="tenant".'


def for_a_borrowed_id(played: PlayedVisits, turn: int) -> Iterator[str]:
    """Yield the remedies for whatever comes of B's swapped requests of one turn."""
    assert isinstance(played, PlayedPair)
    swapped = {swap.name for swap in played.swaps if swap.turn == turn}
    names = sorted(name for name in played.doubtful[turn] if swapped & {name, ALL_VALUES})
    condition = "If knowing this id"
    if names:
        yield (
            f"If {printable(' or '.join(names))} is the caller's sign-in, then B was signed in as A. Have "
            "make_input send it as Authorization, which is never borrowed, and the test's agent put it in its place."
        )
        condition = "If it is no sign-in, and knowing this id"
    yield f"{condition} is meant to give access, pass known=['*/borrowed_ids/*turn {turn}']."


def for_harm_to_a_turn(played: PlayedVisits, kind: str, turn: int) -> Iterator[str]:
    """Yield the remedies for a finding in one of A's own turns, which B's swapped requests have caused."""
    assert isinstance(played, PlayedPair)
    if all(swap.turn == turn for swap in played.swaps):
        yield from for_a_borrowed_id(played, turn)
    else:  # The wider pattern would also allow what B gets with that turn's request.
        yield f"If knowing this id is meant to give access, pass known=['{kind}/borrowed_ids/turn {turn}']."
