"""The rules of ``assertIsolated``. To add one, write its module on the model of :mod:`.hangs`, and list it here.

Where several rules find something in one trial, the first is reported, so causes come before their effects.
"""

from .base import IsolationRule
from .changes import NothingIsChanged
from .conversations import ConversationsDoNotRaise
from .disturbances import NobodyIsDisturbed
from .hangs import NothingHangs
from .leaks.rule import NoLeaks
from .listings import ListingsAreOwn
from .losses import NothingIsLost
from .readable import OutputsAreRead
from .recovering import CallersAreServedAgain
from .working import RunsWork

RULES: tuple[type[IsolationRule], ...] = (
    NoLeaks,
    ListingsAreOwn,
    NothingHangs,
    NothingIsLost,
    NothingIsChanged,
    CallersAreServedAgain,
    RunsWork,
    NobodyIsDisturbed,
    ConversationsDoNotRaise,
    OutputsAreRead,
)
