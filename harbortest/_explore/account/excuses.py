"""Every reason for which something that looks wrong is no failure.

A rule that lets something off names one of these, and the account counts it. So this is the whole list.
An excuse rests on what the scenario did, never on the wording of an error or a reply.
"""

from enum import Enum


class Excuse(Enum):
    """Its value finishes the sentence "This was allowed, because ..."."""

    # A run that didn't work.
    FAULT = "the scenario made something fail"
    ODD_ID = "its caller has an odd id, which a service may refuse"
    CHANGED_REQUEST = "the kit had changed or repeated a request of its caller's"
    SHARED_ID = "its caller has another's user or session id under a different owner"
    WAITED = "it waited for a paused caller"
    RATE_LIMIT = "a rate limit refused it"
    LOAD = "it was refused while more than two callers were under way"
    REPEATED = "it got a 4xx when its conversation was repeated"
    DUPLICATE = "the same request is refused when it is sent twice with no fault"
    DELAYED = "it only passed its own deadline"
    WELL_IN_TIME = "it was served as usual once within= had passed"
    FAILS_ANYWAY = "the same visits end alike with no fault, as when a quota or a token runs out"
    NOT_REPEATABLE = "a new agent was well later, though the fault couldn't be reached again to see how soon"

    # One caller's data in another's run.
    ALREADY_HAD = "the receiver had been given the value"
    OWNER_CHECK = "a service must load a thing before it can see whose it is"
    OWNERS_WORK = "the call or log record worked only for the data's owner"
    BATCH = "the call was a batch, with each caller's data in an item of its own"

    # A caller's data that seems lost or changed.
    NOT_AGAIN = "it didn't recur alike, or was only work that a paused caller had held up"
    SAME_WITHOUT_THE_OTHER = "the same happens without the other caller, or with no borrowed id"
    WORLD_AT_LARGE = "the field also differs when the other caller comes first or not at all, as a total does"

    # The end of a trial.
    CONVERSATION_ENDED = (
        "make_input raised for an odd id, after a fault or a changed request, or at the reply of a run that didn't work"
    )
    WORKER_KILLED = "an injected fault ended a shared worker"
    RARE_CALL = "the call to fail is made only sometimes, and this time wasn't"
    TEAR_DOWN_SAW_FAULT = "a tear-down only raised the injected error again"

    @property
    def is_about_a_run(self) -> bool:
        """Whether it lets off a run that failed, as opposed to data or a tear-down."""
        return self not in _NOT_ABOUT_A_RUN

    @property
    def hides_the_scenario(self) -> bool:
        """Whether a scenario that needs it has shown less than it was meant to."""
        return self in (Excuse.RATE_LIMIT, Excuse.WORKER_KILLED, Excuse.FAILS_ANYWAY, Excuse.NOT_REPEATABLE)


_NOT_ABOUT_A_RUN = (
    Excuse.ALREADY_HAD,
    Excuse.OWNER_CHECK,
    Excuse.OWNERS_WORK,
    Excuse.BATCH,
    Excuse.NOT_AGAIN,
    Excuse.SAME_WITHOUT_THE_OTHER,
    Excuse.WORLD_AT_LARGE,
    Excuse.CONVERSATION_ENDED,
    Excuse.WORKER_KILLED,
    Excuse.RARE_CALL,
    Excuse.TEAR_DOWN_SAW_FAULT,
)
