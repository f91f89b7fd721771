"""A ``unittest`` kit that proves an agent's order of steps, tenant isolation and recovery from faults."""

from ._case import HarborTestCase
from ._checks.asserting import assert_event_count, assert_no_leaks, assert_sequence
from ._checks.canaries import canary
from ._checks.leaks import Leak, find_leaks
from ._context.current import current_run
from ._context.run import Limits, Run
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
from ._events.log import EventLog
from ._events.patterns import any_order, called, match
from ._events.recording import emit
from ._events.redaction import PatternRedactor
from ._explore.options import Exploration
from ._harness import Harness
from ._identity import Identity
from ._run.once import run_once, run_once_async
from ._run.result import RunResult
from ._tools.catalog import FaultInjector, Tool, ToolCatalog, call_tool, simulate_failure
from ._tools.failures import ErrorClass, SimulatedFailure

__all__ = [
    "BusClosedError",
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
