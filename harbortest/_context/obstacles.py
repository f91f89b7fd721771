"""What a test's own set-up, such as one database connection for all callers, keeps an exploration from trying."""

from enum import Enum, auto


class Obstacle(Enum):
    """An integration notes one on the trial in which it shows, with a reason that gives the remedy."""

    PAUSE = auto()
    """A caller couldn't be paused at some point. Its other stops were tried."""
    CANCEL = auto()
    """A caller can be cancelled at its recorded calls only."""
    OVERLAP = auto()
    """Callers can't overlap at all."""
    POOL_STATE = auto()
    """What one caller leaves on a pool's thread can't be seen by the next."""
    CLASH = auto()
    """Two callers have met on something that each would have to itself in production."""
