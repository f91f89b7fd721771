"""Which test is interested in a request, and what it calls it."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .._context.current import current_origin, scope_of
from .._context.run import TestState
from .._tools.spec import ToolSpec
from .._tools.watch import Watches

UNROUTED = "http"
_ARGUMENTS = ["method", "url", "headers", "body"]

_parts: WeakKeyDictionary[ToolSpec, list[str]] = WeakKeyDictionary()
"""The parts of a URL that each route stands for. A route lasts as long as its test or trial keeps the spec."""
_routing: WeakSet[Watches] = WeakSet()


def add_routes(watches: Watches, routes: Mapping[str, object]) -> None:
    """Declare each route as a tool, and one more for every other request."""
    for name, given in {UNROUTED: None, **routes}.items():
        parts = []
        if name in routes:
            parts = _as_parts(name, given)
        if any(each.spec.name == name and each.spec.kind == "tool" for each in watches.functions()):
            raise ValueError(f"A watched tool is already named {name!r}. Give it name=, or rename the route.")
        kind = "model" if name == "model" else "tool"
        spec = watches.declare(name, kind, argument_names=_ARGUMENTS)
        _parts[spec] = parts
    _routing.add(watches)


def _as_parts(name: str, given: object) -> list[str]:
    parts: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise TypeError(f"A route is a part of a URL or a list of them, like {name}='/v1/charges', not {given!r}.")
    return parts


def named_routes(scope: TestState) -> list[str] | None:
    """Return the names that a test, or its open trial, gave to ``watchHttp``, or ``None`` if it didn't call that.

    A call's ``spec.name`` is its route's name.
    """
    routes = [spec for watches in list(_routing) if watches.test is scope.test for spec in _routes_of(watches)]
    if not routes:
        return None
    return list(dict.fromkeys(spec.name for spec in routes if _parts[spec]))


def routing_test() -> Watches | None:
    """Return the watches of the test that records requests: the calling code's own test, if that does."""
    scope = scope_of(current_origin())
    routing = [each for each in list(_routing) if _routes_of(each)]
    own = [each for each in routing if scope is not None and each.test is scope.test]
    return next(iter(own or routing), None)


def route_for(watches: Watches, url: str, *, is_in_process: bool, is_a_models_own: bool) -> ToolSpec | None:
    """Return the route with the longest part that is in ``url``, the latest of equals, or ``None`` not to record it."""
    routes = _routes_of(watches)
    matches = [(len(part), spec) for spec in routes for part in _parts[spec] if part in url]
    if is_in_process and not matches:
        return None  # It is the test's own request to the service under test.
    if is_a_models_own:  # The model's call is recorded already, and must count once.
        matches = [(length, spec) for length, spec in matches if spec.kind != "model"]
    if matches:
        return max(reversed(matches), key=lambda match: match[0])[1]
    return next((spec for spec in routes if spec.name == UNROUTED), None)


def _routes_of(watches: Watches) -> list[ToolSpec]:
    return [spec for spec in watches.specs() if spec in _parts]
