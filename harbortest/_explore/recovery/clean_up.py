"""Tells a failed request's own work from its clean-up, so that only the work counts when the request is repeated.

A clean-up comes after the fault. It may use an effect's tool for something else, as a "payment failed" mail does. Or
it may undo an effect, as ``refund(charge["id"])`` does. A call that only alerts somebody to that id can look the same.
But a lost reply has no id, so a service that would charge twice is still caught there.
"""

from ..._http.destinations import Destination
from ..replies.wording import opened_leaves, text_of
from .effects import READING_METHODS, Effect
from .turns import MadeCall, Turn
from .usual import Usual


def calls_that_stand(effect: Effect, failed: Turn, repeat: Turn, usual: Usual) -> list[MadeCall]:
    """Return the calls of an effect that were the failed turn's own work, and that it didn't undo."""
    after_the_fault = failed.calls[failed.calls.index(failed.faulted_calls[0]) + 1 :]
    usual_kinds = set(map(_kind_of, usual.calls))
    undoing = [made for made in after_the_fault if _may_undo(made) and _kind_of(made) not in usual_kinds]
    given = {value for made in undoing for value in _values_given_to(made)}
    sent_again = [made.words_sent for made in effect.calls_that_took_effect(repeat)]

    standing = []
    for made in effect.calls_that_took_effect(failed):
        if made in after_the_fault and made.words_sent not in sent_again:
            continue
        if made.has_succeeded and given & _ids_made_by(made):
            continue
        standing.append(made)
    return standing


def _may_undo(made: MadeCall) -> bool:
    if not made.has_succeeded or made.call.spec.kind == "model":
        return False
    return not _is_a_request(made) or made.arguments["method"] not in READING_METHODS


def _is_a_request(made: MadeCall) -> bool:
    return isinstance(made.arguments, dict) and all(type(made.arguments.get(name)) is str for name in ("method", "url"))


def _kind_of(made: MadeCall) -> object:
    """One route may name both a bank's charges and its refunds."""
    if _is_a_request(made):
        return Destination.of(made.arguments["method"], made.arguments["url"]).without_ids()
    return made.tool


def _values_given_to(made: MadeCall) -> set[str]:
    """An id in the middle of a text, such as an alert's, is not among them."""
    values = _values_in(made.arguments)
    if _is_a_request(made):
        values.update(made.arguments["url"].partition("?")[0].split("/"))
    return values


def _ids_made_by(made: MadeCall) -> set[str]:
    """Return the result, if it is one value, or else its fields that are named as ids. An echoed argument is none."""
    leaves = opened_leaves(made.result)
    ids = {text_of(value) for place, value in leaves if not place or str(place[-1]).lower().endswith("id")}
    return ids - _values_given_to(made) - {"", "None", "True", "False"}


def _values_in(snapshot: object) -> set[str]:
    return {text_of(value) for _, value in opened_leaves(snapshot)}
