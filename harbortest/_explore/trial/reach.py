"""Notices what a check never got to: a watched route, a tool's faults, or a whole family.

One scenario that goes astray only makes a pass incomplete. But if every scenario of a family does, or
every fault of a tool, that part of the check has shown nothing, and the check fails with the remedy.
"""

from collections.abc import Iterable
from typing import Any

from ..._http.routes import named_routes
from ..account.account import Account
from ..account.excuses import Excuse
from .findings import AnyPlayed, Outcome

_NO_REQUEST_SEEN = (
    "watchHttp is on, but no call at all was recorded, so what the agent sends is unchecked. If it does send requests, "
    "a mock or a client that the kit can't see into has them: watch the function of yours that sends them. "
    "If it sends none, remove watchHttp."
)
_REMEDY_FOR_STATE = (
    "Something outlives a scenario, such as a warm cache or an open circuit breaker: reset it in around="
)


class Reach:
    """What the trials of one check have reached."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._watches_http = False
        self._routes: dict[str, None] = {}
        self._called: set[str] = set()
        self._failed: set[str] = set()
        self._to_fail: dict[str, str] = {}
        self._always_refused: dict[str, bool] = {}
        """By family, whether a limiter has spoilt each of its scenarios so far."""

    def expect_faults(self, tools: Iterable[str], other_remedy: str) -> None:
        """Note tools that the agent always calls, so that some fault of each must be reached."""
        self._to_fail.update(dict.fromkeys(tools, other_remedy))

    def note_trial(self, played: AnyPlayed) -> None:
        """Note a trial's routes and calls. It must still be open, since ``make_agent`` may be what watches."""
        routes = named_routes(played.trial.scope)
        if routes is not None:
            self._watches_http = True
            self._routes.update(dict.fromkeys(routes))
        for event in played.events:
            if event._type.endswith(".invoked"):
                self._called.add(str(event._data.get("tool")))
            if event._type == "model.invoked":  # A watched model's requests are recorded as its own call.
                self._called.add("model")
        self._failed.update(call.spec.name for call in played.faults.failed_calls())

    def note_outcome(self, outcome: Outcome[Any]) -> None:
        """Note a scenario of the search that showed less than it was meant to."""
        family = outcome.scenario.family.name
        for excuse in sorted(outcome.excuses, key=lambda excuse: excuse.value):
            if excuse.hides_the_scenario:
                self._account.missed(family, f"a run didn't work, as {excuse.value}")
        was_refused = Excuse.RATE_LIMIT in outcome.excuses
        self._always_refused[family] = self._always_refused.get(family, True) and was_refused

    def close(self, has_tried_all: bool) -> None:
        """Enter in the account what was never reached."""
        account = self._account
        if self._watches_http and not self._called:
            account.never_tried(_NO_REQUEST_SEEN)
        for route in self._routes:
            if route not in self._called:
                account.does_not_apply(route, "watchHttp names this route, but no request went to it")
        if not has_tried_all:
            return  # The user asked for a budget or a replay, and the account says so.
        for tool, other_remedy in self._to_fail.items():
            if tool not in self._failed:
                account.never_tried(f"No fault of {tool} was reached. {_REMEDY_FOR_STATE}, or {other_remedy}.")
        for family, was_always_refused in self._always_refused.items():
            if was_always_refused:
                account.never_tried(
                    f"Each scenario of {family} was refused by a rate limit. Raise the limit for the test, or reset "
                    "the limiter in around=."
                )
