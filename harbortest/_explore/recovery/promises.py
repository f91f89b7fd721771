"""What the test has said of its agent: the options of ``assertRecovers``, checked."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..._arguments import seconds, several, whole_number
from ..._results.result import RunResult
from ..._run.lifecycle import check_call
from ..._tools.call import Call
from ..schedule.working import WorkingTest
from ..trial.choices import tool_name


class Promises:
    """``assertRecovers`` describes the arguments."""

    def __init__(
        self,
        effects: Iterable[str] | Mapping[str, str | None],
        optional: Iterable[str],
        retries: Mapping[str, int] | None,
        succeeded: Callable[[RunResult], object] | None,
        ok: Callable[[RunResult], object] | None,
        within: float,
    ) -> None:
        self.effects = _as_effects(effects)
        """By tool, the name of its idempotency key, if the test gave one."""
        self.optional = [tool_name("optional", tool) for tool in _listed(optional)]
        self.retries = _as_retries(retries)
        if succeeded is not None:
            check_call(succeeded, "succeeded takes a RunResult", "lambda result: result.output['paid']", None)
        self.succeeded = succeeded
        self.working = WorkingTest(ok)
        self.has_ok = ok is not None
        self.within = seconds("within", within)
        if self.within == math.inf:
            raise ValueError("within is the seconds after a fault by which the agent is well again, such as 300.")

    def named_tools(self) -> Iterator[tuple[str, str]]:
        """Yield each option with each tool that it names."""
        for option, tools in ("effects", self.effects), ("optional", self.optional), ("retries", self.retries):
            for tool in tools:
                yield option, tool

    def optional_tool_of(self, call: Call | None) -> str | None:
        """Return the optional tool that a call is, or is a part of."""
        while call is not None:
            for name in call.spec.names:
                if name in self.optional:
                    return name
            call = call.parent
        return None

    def retries_of(self, call: Call) -> int:
        """Return how many passing faults in a row a call's tool is promised to get over."""
        return max(self.retries.get(name, 0) for name in call.spec.names)


def _listed(tools: Any) -> tuple[Any, ...]:
    if tools is None:
        return ()
    return several(tools)


def _as_effects(effects: object) -> dict[str, str | None]:
    if not isinstance(effects, Mapping):
        effects = dict.fromkeys(_listed(effects))
    for key in effects.values():
        if key is not None and not isinstance(key, str):
            raise TypeError(f"effects= maps a tool to its key's name, like {{'refund': 'order_id'}}, not to {key!r}.")
    return {tool_name("effects", tool): key for tool, key in effects.items()}


def _as_retries(retries: object) -> dict[str, int]:
    if retries is None:
        return {}
    if not isinstance(retries, Mapping):
        raise TypeError(f"retries= maps each tool to a count, like {{'search': 2}}, not {retries!r}.")
    return {tool_name("retries", tool): whole_number("A count in retries=", n, 1) for tool, n in retries.items()}
