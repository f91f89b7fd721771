"""Reads one stream, lazy body or future of a run's output, and leaves it so that it can be read again."""

import asyncio
import concurrent.futures
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from .._context.current import current_origin, hooks_of
from .._context.hooks import YIELD
from .._context.run import RunState
from .._errors import InvalidAgentError
from .._snapshot.classes import NOT_DATA, class_names, has_method
from .._snapshot.http.responses import drain_response, response_class
from .._snapshot.rereadable import ItemsRead, Rereadable, RereadableAsyncIterator, RereadableCursor, RereadableIterator
from .._tools.proxies import Proxy

# Far more than any answer, and little enough that an endless stream is given up within a second.
_MOST_ITEMS = 100_000
_MOST_BYTES = 64 * 2**20
_READ_IN_PLACE = {*NOT_DATA, "harbortest.Rereadable", "sqlalchemy.FilterResult", "sqlalchemy.Result"}
_SECONDS_FOR_A_FUTURE = 2  # Nothing tells whether anybody will ever finish it, so the wait has to end.


class LazyParts:
    """Reads the lazy parts of one output, within one budget."""

    def __init__(self, run: RunState, enter_loop: Callable[[], Awaitable[None]] | None) -> None:
        self._run = run
        self._enter_loop = enter_loop
        self._items_left = _MOST_ITEMS
        self._bytes_left = _MOST_BYTES
        self._may_wait = True

    async def read(self, part: Any, is_shared: bool) -> Any:
        """Return ``part`` or its rereadable form. An iterator that ``is_shared`` with other code is left alone."""
        kind = part.__class__ if issubclass(type(part), Proxy) else type(part)
        if not _READ_IN_PLACE.isdisjoint(class_names(kind)):
            return part
        if name := response_class(kind):
            try:
                await drain_response(name, part, self._read_stream)  # It is for the caller, whoever else holds it.
            except AttributeError as error:  # If the library has renamed one, the snapshot will say so.
                if error.obj is not part:
                    raise
        elif issubclass(kind, concurrent.futures.Future | asyncio.Future):
            await self._wait_for(part)
        elif issubclass(kind, Iterator | AsyncIterator) and not is_shared and not has_method(kind, "read", "recv"):
            if has_method(kind, "fetchall"):
                return await self._read_stream(part, RereadableCursor)
            return await self._read_stream(part)
        return part

    async def _read_stream(self, source: Any, sync_class: type[RereadableIterator] = RereadableIterator) -> Any:
        """Read an iterable of either kind, and return what gives its items again."""
        if type(source) in (list, tuple) or issubclass(type(source), Rereadable):
            return source
        items_read = ItemsRead(source.__class__)
        is_async = hasattr(source, "__aiter__") and not hasattr(source, "__next__")
        if is_async and not await self._is_on_loop():
            return source
        rest: Any = iter(())
        try:
            rest = aiter(source) if is_async else iter(source)
            while self._items_left > 0 and self._bytes_left > 0:
                if not is_async:
                    self._keep(next(rest), items_read)
                    continue
                self._keep(await anext(rest), items_read)
                if hooks := hooks_of(current_origin()):  # Others run while a server sends it on.
                    await hooks.stop_async(YIELD, "")
        except (StopIteration, StopAsyncIteration):
            items_read.has_ended = True
        except Exception as error:
            scope = self._run.scope
            if scope is not None and scope is not scope.test:
                raise  # In an exploration nobody may read it again, and the error must not go unseen.
            items_read.has_ended = True
            items_read.error = error
        if is_async:
            return RereadableAsyncIterator(source, items_read, rest)
        return sync_class(source, items_read, rest)

    def _keep(self, item: object, items_read: ItemsRead) -> None:
        self._run.count_event()
        items_read.items.append(item)
        self._items_left -= 1
        if type(item) is dict:  # A chunk's size is that of its text, not of the dict around it.
            self._bytes_left -= sum(map(sys.getsizeof, item.values()))
        else:
            self._bytes_left -= sys.getsizeof(item)

    async def _is_on_loop(self) -> bool:
        if self._enter_loop is None:
            return False
        try:
            await self._enter_loop()
        except InvalidAgentError:  # An inline run can't have a loop inside the test's own.
            self._enter_loop = None
            return False
        return True

    async def _wait_for(self, future: Any) -> None:
        if future.done() or not self._may_wait:
            return
        if isinstance(future, concurrent.futures.Future):
            if self._run.task is None:
                concurrent.futures.wait([future], _SECONDS_FOR_A_FUTURE)
            else:  # The loop must go on, since the job may need it.
                waiting = asyncio.wrap_future(future)
                waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio logs it.
                await asyncio.wait([waiting], timeout=_SECONDS_FOR_A_FUTURE)
        elif self._run.task is not None and future.get_loop() is self._run.task.get_loop():
            await asyncio.wait([future], timeout=_SECONDS_FOR_A_FUTURE)
        self._may_wait = future.done()
