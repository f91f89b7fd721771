"""Picks and orders the ways in which a call can fail, for the checks that try them all."""

from collections.abc import Iterable

from ..._tools.failures import RAISING_ERRORS, ErrorClass
from .scenario import LOST, Error, Injection


def raises(error: Error) -> bool:
    """Tell whether an exception stands for an error. None does for a call that is slow, cancelled or cut short."""
    return isinstance(error, type) or error in RAISING_ERRORS


def lost_replies_in(faults: Iterable[Injection]) -> list[Injection]:
    """Return the faults that lose a reply. A timeout comes first, since that is how a lost reply usually shows."""
    lost = [fault for fault in faults if fault.moment == LOST]
    return sorted(lost, key=lambda fault: fault.error is not ErrorClass.TIMEOUT)


def slow_last(faults: Iterable[Injection]) -> list[Injection]:
    """Put the slow calls last. One moves the clock on, which may expire what the test has set up."""
    return sorted(faults, key=lambda fault: fault.error is ErrorClass.SLOW)
