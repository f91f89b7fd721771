"""A ``unittest`` kit that checks an agent's order of steps, tenant isolation and recovery from faults."""

from ._case import HarborTestCase
from ._checks.canaries import canary
from ._checks.leak_search import find_leaks
from ._checks.leaks import Leak
from ._context.run import Limits
from ._errors import (
    BusClosedError,
    HarborError,
    IdentityIncompleteError,
    InvalidAgentError,
    LimitExceededError,
    NoActiveRunError,
    RunTimeoutError,
    StackConstructionError,
    ToolInvalidArgsError,
    ToolNotFoundError,
)
from ._events.bus import EventBus, Subscription
from ._events.event import Event
from ._events.patterns import any_order, called, match
from ._events.recording import emit
from ._explore.account.exploration import Exploration
from ._explore.routes.coverage import Coverage
from ._harness import Harness
from ._identity import Identity
from ._redaction.redaction import PatternRedactor
from ._results.asserting import assert_event_count, assert_no_leaks, assert_sequence
from ._results.log import EventLog
from ._results.result import RunResult
from ._run.handle import Run, current_run
from ._run.once import run_once, run_once_async
from ._tools.catalog import FaultInjector, Tool, ToolCatalog, call_tool, simulate_failure
from ._tools.failures import ErrorClass, SimulatedFailure

__all__ = [
    "BusClosedError",
    "Coverage",
    "ErrorClass",
    "Event",
    "EventBus",
    "EventLog",
    "Exploration",
    "FaultInjector",
    "HarborError",
    "HarborTestCase",
    "Harness",
    "Identity",
    "IdentityIncompleteError",
    "InvalidAgentError",
    "Leak",
    "LimitExceededError",
    "Limits",
    "NoActiveRunError",
    "PatternRedactor",
    "Run",
    "RunResult",
    "RunTimeoutError",
    "SimulatedFailure",
    "StackConstructionError",
    "Subscription",
    "Tool",
    "ToolCatalog",
    "ToolInvalidArgsError",
    "ToolNotFoundError",
    "any_order",
    "assert_event_count",
    "assert_no_leaks",
    "assert_sequence",
    "call_tool",
    "called",
    "canary",
    "current_run",
    "emit",
    "find_leaks",
    "match",
    "run_once",
    "run_once_async",
    "simulate_failure",
]
