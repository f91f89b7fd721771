"""Reads one stream, lazy body or future of a run's output, and leaves it so that it can be read again."""

import asyncio
import concurrent.futures
import io
import sys
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from .._context.current import current_origin, hooks_of
from .._context.hooks import YIELD
from .._context.run import RunState
from .._errors import InvalidAgentError
from .._events.http_messages import RECORDED_BODY, response_class
from .._events.replays import AsyncReplay, CursorReplay, Recording, Replay, ReplayedFile, SyncReplay
from .._events.shapes import MACHINERY, has_method, lineage
from .._tools.proxies import Proxy

# Far more than any answer, and little enough that an endless stream is given up within a second.
_MOST_ITEMS = 100_000
_MOST_BYTES = 64 * 2**20
_CHUNK = 2**16
_READ_IN_PLACE = {*MACHINERY, "harbortest.Replay", "sqlalchemy.FilterResult", "sqlalchemy.Result"}
_SECONDS_FOR_A_FUTURE = 2  # Nothing tells whether anybody will ever finish it, so the wait has to end.


class LazyParts:
    """Reads the lazy parts of one output, within one budget."""

    def __init__(self, run: RunState, enter_loop: Callable[[], Awaitable[None]] | None) -> None:
        self._run, self._enter_loop = run, enter_loop
        self._items_left, self._bytes_left = _MOST_ITEMS, _MOST_BYTES
        self._may_wait = True

    async def read(self, part: Any, is_shared: bool) -> Any:
        """Return ``part`` or its replay. An iterator that ``is_shared`` with other code is left alone."""
        kind = part.__class__ if issubclass(type(part), Proxy) else type(part)
        if not _READ_IN_PLACE.isdisjoint(lineage(kind)):
            return part
        if library := response_class(kind):
            try:
                await self._read_body(part, library.partition(".")[0])
            except AttributeError as error:  # If the library has renamed one, the snapshot will say so.
                if error.obj is not part:
                    raise
        elif issubclass(kind, concurrent.futures.Future | asyncio.Future):
            await self._wait_for(part)
        elif issubclass(kind, Iterator | AsyncIterator) and not is_shared and not has_method(kind, "read", "recv"):
            return await self._replay(part, CursorReplay if has_method(kind, "fetchall") else SyncReplay)
        return part

    async def _replay(self, source: Any, sync_replay: type[SyncReplay] = SyncReplay) -> Any:
        """Read an iterable of either kind, and return what gives its items again."""
        if type(source) in (list, tuple) or issubclass(type(source), Replay):
            return source
        recording = Recording(source.__class__)
        is_async = hasattr(source, "__aiter__") and not hasattr(source, "__next__")
        if is_async and not await self._is_on_loop():
            return source
        rest: Any = iter(())
        try:
            rest = aiter(source) if is_async else iter(source)
            while self._items_left > 0 and self._bytes_left > 0:
                self._keep(await anext(rest) if is_async else next(rest), recording)
                if is_async and (hooks := hooks_of(current_origin())):  # Others run while a server sends it on.
                    await hooks.stop_async(YIELD, "")
        except (StopIteration, StopAsyncIteration):
            recording.has_ended = True
        except Exception as error:
            scope = self._run.scope
            if scope is not None and scope is not scope.test:
                raise  # In an exploration nobody may read the replay, and the error must not go unseen.
            recording.has_ended, recording.error = True, error
        return (AsyncReplay if is_async else sync_replay)(source, recording, rest)

    def _keep(self, item: object, recording: Recording) -> None:
        self._run.count_event()
        recording.items.append(item)
        self._items_left -= 1
        self._bytes_left -= sum(map(sys.getsizeof, item.values() if type(item) is dict else [item]))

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

    async def _read_body(self, response: Any, library: str) -> None:
        """Read a response's body, if that is still to come. It is for the caller, whoever else holds it."""
        if library == "starlette":
            if hasattr(response, "body_iterator"):
                response.body_iterator = await self._replay(response.body_iterator)
        elif library == "django":
            if response.streaming and not response.closed:
                response._iterator = await self._replay(response._iterator)
        elif library == "werkzeug":
            response.response = await self._replay(response.response)
        elif library in ("httpx", "httpx2"):
            if not response.is_stream_consumed and not response.is_closed:
                response.stream = await self._replay(response.stream)
        elif library == "aiohttp":
            await self._read_aiohttp_body(response)
        elif library == "webob":
            response._app_iter = await self._replay(response.app_iter)  # The property would drop Content-Length.
        elif library not in ("curl_cffi", "falcon", "quart") and RECORDED_BODY not in vars(response):
            await self._read_file_body(response, library)

    async def _read_aiohttp_body(self, response: Any) -> None:
        is_unread = "aiohttp.ClientResponse" in lineage(type(response)) and response._body is None
        if is_unread and response.content.exception() is None and RECORDED_BODY not in vars(response):
            chunks = await self._replay(response.content.iter_any())
            if isinstance(chunks, AsyncReplay):
                setattr(response, RECORDED_BODY, chunks)
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    response.content.unread_data(b"".join(chunks._self_recording.items))

    async def _read_file_body(self, response: Any, library: str) -> None:
        """Read the body of a response of requests, urllib3 or urllib, and have its methods read the replay."""
        file = response.raw if library == "requests" else response
        is_loaded = response._content is not False if library == "requests" else getattr(file, "_body", None)
        if is_loaded or file is None or file.closed:
            return
        read = file.read  # Taken now, since it is about to be replaced.
        is_urllib3 = hasattr(file, "stream")
        options = {"decode_content": True} if is_urllib3 and library == "requests" else {}
        chunks = await self._replay(iter(lambda: read(_CHUNK, **options), b""))
        setattr(response, RECORDED_BODY, chunks)
        replay = io.BufferedReader(ReplayedFile(chunks))
        if library == "requests":
            response.raw = replay
            return
        file.read1, file.readline, file.readinto = replay.read1, replay.readline, replay.readinto
        file.read = lambda amt=None, *options, **more_options: replay.read(amt)
        if is_urllib3:
            file.stream = lambda amt=_CHUNK, decode_content=None: iter(lambda: replay.read1(amt or _CHUNK), b"")
            if chunks._self_recording.has_ended:
                file._body = b"".join(chunks._self_recording.items)
