"""What both explorations take and give. It is apart from them so that importing the kit stays quick."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias

from typing_extensions import TypedDict

from .._context.run import Limits, TestScope
from .._results.log import EventLog
from .._tools.catalog import ToolCatalog

Setting: TypeAlias = tuple[TestScope, ToolCatalog, EventLog, Limits | None]
"""What a harness lends to one trial."""


class ExploreOptions(TypedDict, total=False):
    """The keyword arguments that ``assertIsolated`` and ``assertSurvivesFaults`` share."""

    around: Callable[[], AbstractContextManager[object]] | None
    max_scenarios: int
    virtual_time: bool
    timeout: float | None
    replay: str | None


class Exploration(NamedTuple):
    """What a passing exploration tried."""

    scenarios: int
    """How many scenarios ran."""
    by_family: dict[str, int]
    """How many of them each family had."""
    skipped: dict[str, str]
    """The families that didn't apply, each with the reason."""
    complete: bool
    """False if there were more scenarios than ``max_scenarios`` has room for."""
