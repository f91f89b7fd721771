"""Turns a plan into a conversation, so that the other checks can play it in every order and with faults."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from ..._checks.canaries import canary
from ..._identity import Identity
from .callers import Caller, Exchange, Unavailable
from .marks import Marks
from .plan import Plan
from .service import Service
from .steps import Step, Text, nested

Conversation: TypeAlias = Callable[[Identity], Generator[dict[str, Any], Any, None]]


def conversation_of(service: Service, plan: Plan, reads: list[Step], scope: str) -> Conversation:
    """Return a ``make_input`` that makes a caller's private things and then reads them."""
    wanted = [step for step in (*plan.set_up, *reads) if not step.is_published and not step.shares]
    steps = [
        step
        for step in plan.with_origins(wanted)
        if not any(each.is_published or each.shares for each in plan.with_origins([step]))
    ]

    def conversation(who: Identity) -> Generator[dict[str, Any], Any, None]:
        marks = Marks()
        marks.expect_planted(who)
        caller = Caller(who, service.credentials_for_a_turn(who), service, marks, plan)
        caller.may_send = False
        text = canary(who, scope)
        for step in steps:
            fields = {place: _with_text(blank, text) for place, blank in step.fields.items()}
            try:
                values = caller.fill(step, fields)
            except Unavailable:  # An earlier turn has failed, and the check that plays this will judge that.
                continue
            output = yield service.keywords(who, caller.credentials, step.operation, nested(values))
            reply = service.read(output)
            caller.credentials.take_cookies(reply.headers.get("set-cookie", ""))
            caller.made[step] = Exchange(step, values, reply, marks)

    return conversation


def _with_text(blank: object, text: str) -> object:
    if isinstance(blank, Text):
        return blank.shape.replace("{}", text[: blank.length])
    return blank
