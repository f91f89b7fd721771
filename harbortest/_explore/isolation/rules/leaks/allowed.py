"""Decides when one caller's data in another's run is no leak.

There are four such cases, each an :class:`Excuse`:

- The receiver already had the value.
- A service loaded a thing in order to see whose it is.
- A call is one of the :mod:`.batches`.
- A call in B's run works only for A, as a cache's may, and is made no more often than when A is alone. An output is
  never let off in this way.
"""

from collections import defaultdict

from ....._checks.attribution import is_shared_work, served_run
from ....._checks.leaks import CONTENT, PAYLOAD, Leak
from ....._identity import SCOPES, Identity, are_apart
from ....account.excuses import Excuse
from ....schedule.ids import has_word
from ....schedule.pairs.played import swapped_runs
from ....schedule.played import PlayedVisits
from ..base import RuleSetting
from ..event_contents import is_call, is_sent, receiver_of, source_of
from .batches import Batches
from .call_counts import CallCounts, TrialRecord

# The forms of the leaks that hold no canary.
ID = "id"
ISSUED = "issued"


class AllowedLeaks:
    """It lasts for one check."""

    def __init__(self, setting: RuleSetting, counts: CallCounts) -> None:
        self._setting = setting
        self._counts = counts
        self._batches = Batches(setting.casts, counts)

    def without_those_allowed(self, leaks: list[Leak], played: PlayedVisits, record: TrialRecord) -> list[Leak]:
        """Return the leaks that stand, in the order of their events, and count the others in the account."""
        account = self._setting.account
        by_call: defaultdict[object, list[Leak]] = defaultdict(list)
        for leak in leaks:
            if self._was_given_to_receiver(leak, record):
                account.excuse(Excuse.ALREADY_HAD)
            elif _was_only_looked_up(leak, played):
                account.excuse(Excuse.OWNER_CHECK)
            else:
                by_call[leak.event._data.get("call_id", leak.event)].append(leak)
        kept = []
        for of_one_call in by_call.values():
            if self._is_owners_work(of_one_call, record):
                self._counts.note_work_for_another([leak.event for leak in of_one_call], record)
                account.excuse(Excuse.OWNERS_WORK)
            elif self._batches.is_batch(of_one_call, record):
                account.excuse(Excuse.BATCH)
            else:
                kept += of_one_call
        return sorted(kept, key=lambda leak: record.row_of(leak.event))

    def _was_given_to_receiver(self, leak: Leak, record: TrialRecord) -> bool:
        """Tell whether the value was in the receiver's own input or, if it is issued, in a result of theirs."""
        if leak._hit is None or leak.receiver is None:
            return False
        value = leak._hit.found
        is_issued = leak._hit.form == ISSUED
        sharing_depth = len(SCOPES)
        if is_issued and (issue := self._setting.issued.issue_of(value)):
            sharing_depth = min(issue.depth, self._setting.scope_depth)
        for event in record.events[: record.row_of(leak.event)]:
            is_result = is_call(event) and event._type.endswith(".completed")
            if event._type != "run.started" and not (is_issued and is_result):
                continue
            who = receiver_of(event)
            if who is not None and not are_apart(who, leak.receiver, sharing_depth):
                contents = record.contents(event)
                if value in contents.canaries or has_word(contents.text, value):
                    return True
        return False

    def _is_owners_work(self, leaks: list[Leak], record: TrialRecord) -> bool:
        """Tell whether a call or a log record serves only the caller whose data it holds, whoever made it."""
        first = min(leaks, key=lambda leak: record.row_of(leak.event))
        event = first.event
        owner = self._one_owner(leaks)
        receiver = first.receiver
        is_only_data = all(leak.kind in (CONTENT, PAYLOAD) and not leak._is_mix for leak in leaks)
        if owner is None or receiver is None or not is_only_data or event._type.startswith("run."):
            return False

        contents = record.contents(event)
        owners_record = self._counts.records.get(owner, record)
        if contents.has_canary_of(receiver, unlike=owner):
            return False  # It mixes the two.
        if record.family.has_odd_ids or owners_record.family.has_odd_ids:
            # Odd ids may be empty, or made of each other's parts, so only all of them together say whose a call is.
            has_id = contents.has_all_ids_of(owner)
        elif contents.has_id_of(receiver, unlike=owner):
            return False  # It files the owner's data under the receiver.
        else:
            has_id = contents.has_id_of(owner, unlike=receiver)

        is_shared = is_shared_work(event)
        if is_call(event) and not is_sent(event):
            return is_shared  # A worker may fetch anybody's job. What it then does with it is judged.
        has_only_token = not has_id and not contents.has_canary_of(owner, unlike=receiver)
        names_the_owner = has_id or has_only_token or contents.id_depth(owner) > 0
        if names_the_owner and self._counts.is_housekeeping(event, record):
            return True  # As when a cache saves A's session while it evicts it in B's run.
        if is_shared and has_only_token:
            return True  # A background worker may use A's token by itself.
        if is_shared and has_id and self._counts.is_periodic(source_of(event)):
            return True  # A ticker's count depends on time, so there is nothing to compare it with.
        if is_shared and not owners_record.is_faultless:
            return True  # A fault makes a worker repeat its work.
        if has_only_token:
            return False  # B's own run sent A's token.
        return self._counts.is_no_more_than_alone(event, record, owner, receiver)

    def _one_owner(self, leaks: list[Leak]) -> Identity | None:
        """Return the caller whom all of some leaks fit. An id may be that of several."""
        candidates = sorted(map(self._possible_owners, leaks), key=len)
        depth = self._setting.scope_depth
        for who in candidates[0]:
            if all(any(not are_apart(who, each, depth) for each in owners) for owners in candidates):
                return who
        return None

    def _possible_owners(self, leak: Leak) -> list[Identity]:
        if leak._hit is not None and leak._hit.form == ID:
            return self._setting.casts.owners_of(leak._hit.found)
        if leak.owner is None:
            return []
        return [leak.owner]


def _was_only_looked_up(leak: Leak, played: PlayedVisits) -> bool:
    """Tell whether it is in the result of a call that a borrower caused. What is done with that result is judged."""
    if leak._hit is None or not is_call(leak.event) or is_sent(leak.event):
        return False
    return served_run(leak.event) in swapped_runs(played)
