"""Makes an await on an ``AsyncMock``, and each step of an ``async for`` over a mock, a stop.

The mock stands for a model or a database, whose reply would take a while. But it answers at once, so
without this no other caller could ever come in there, and the race that production has would not show.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from unittest import mock

from ... import _patches
from ..._context.awaits import yield_to_loop
from ..._context.current import current_origin, hooks_of
from ..._context.hooks import AWAIT
from ..._context.sites import calling_site, name_site
from ..._tools.call import current_call


async def _answer_later(answer: Callable[..., Awaitable[Any]], _: object, args: Any, kwargs: Any) -> Any:
    origin = current_origin()
    hooks = hooks_of(origin)
    site = calling_site(1)
    call = current_call()
    has_own_stops = call is not None and call.site == site  # It is watched.
    if hooks is not None and hooks.stops_at_awaits and site and not has_own_stops and not origin.is_tests_own():
        await hooks.stop_async(AWAIT, name_site(site))
        await yield_to_loop()
    return await answer(*args, **kwargs)


def _install() -> Iterator[_patches.Patch]:
    yield _patches.wrap(mock.AsyncMockMixin, "_execute_mock_call", _answer_later)
    yield _patches.wrap(vars(mock)["_AsyncIterator"], "__anext__", _answer_later)


pausing_at_async_mocks = _patches.PatchGroup(_install)
