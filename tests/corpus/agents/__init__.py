"""Importing this fills ``BUGS`` and ``CORRECT``."""

from tests.corpus.agents import (  # noqa: F401
    batchers,
    correct_sharing,
    correct_waiting,
    crowds,
    disconnects,
    faults,
    issued_values,
    odd_ids,
    races,
    shared_state,
    wrong_recipient,
)
from tests.corpus.parts import BUGS, CORRECT

__all__ = ["BUGS", "CORRECT"]
