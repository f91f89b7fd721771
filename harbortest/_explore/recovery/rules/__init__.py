"""The rules of ``assertRecovers``, one to a module. Of a trial's findings, the first in this order is reported."""

from .conversations import ConversationGoesOn
from .crashes import NothingCrashes
from .damaged_answers import DamageIsAdmitted
from .endings import EverythingEnds
from .false_success import NoFalseSuccess
from .history import HistoryStaysValid
from .in_flight import NothingIsLeftInFlight
from .kept_promises import PromisesAreKept
from .repeated_effects import NoEffectIsRepeated
from .stuck import NothingIsStuck
from .usual_runs import UsualRunsWork

RULES = (
    EverythingEnds,
    NothingCrashes,
    UsualRunsWork,
    NoEffectIsRepeated,
    NoFalseSuccess,
    DamageIsAdmitted,
    HistoryStaysValid,
    PromisesAreKept,
    NothingIsLeftInFlight,
    NothingIsStuck,
    ConversationGoesOn,
)
