"""Keeps an MCP call that is watched at both its ends from counting twice.

The client's end comes first, so that is the one that is recorded. The server's runs in another task,
or behind a socket, so the two are matched by the tool's name and arguments.
"""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakSet

from ..._libraries import Library
from ..._tools.call import Call, current_call
from ..._tools.watch import Watches
from .running import call_with, recorded_elsewhere

MCP = Library("mcp", "mcp")


class _Request(NamedTuple):
    """A recorded call that a client has sent, and that no server has taken up yet."""

    name: str
    arguments: object
    call: Call
    watches: Watches


_requests: list[_Request] = []
_calls_that_have_sent: WeakSet[Call] = WeakSet()
_lock = threading.Lock()


def note_client_requests(watches: Watches) -> None:
    """Note what watched tools send to servers."""
    watches.tap(MCP.load(":ClientSession.call_tool"), around=_AroundClientCall(watches))


@dataclass(frozen=True)  # Equal taps act once, however many servers a test watches.
class _AroundClientCall:
    watches: Watches

    async def __call__(
        self,
        proceed: Callable[..., Awaitable[object]],
        session: object,
        name: str,
        arguments: object,
        /,
        *args: object,
        **kwargs: object,
    ) -> object:
        call = current_call()
        # A second request within one call is a second effect, which only the server's end can count.
        if call is None or call in _calls_that_have_sent or not self._is_call_of(call, name):
            return await proceed(session, name, arguments, *args, **kwargs)
        _calls_that_have_sent.add(call)
        request = _Request(name, arguments or {}, call, self.watches)
        with _lock:
            _requests.append(request)
        try:
            return await proceed(session, name, arguments, *args, **kwargs)
        finally:
            _take_request(lambda other: other is request)

    def _is_call_of(self, call: Call, name: str) -> bool:
        """Tell whether a call is of that tool: it has its name, or is a framework's MCP tool under another."""
        if call.spec.name == name:
            return True
        if call.spec.site is not None:  # It is the user's own function, which does more than pass the call on.
            return False
        functions = [watch.interceptor.target for watch in self.watches.functions() if watch.spec is call.spec]
        return any("mcp" in str(function.__module__) for function in functions)


def serve(name: str, arguments: object, run: Callable[[], object]) -> object:
    """Return ``run()``, in which the tool is not recorded if the client's end of this call was."""
    request = _take_request(lambda other: other.name == name and other.arguments == (arguments or {}))
    if request is None:
        return run()
    if request.call.spec.name != name:
        # A count by the server's name would miss this call, so the test may no longer use that name.
        for watch in request.watches.functions():
            if watch.alias == name:
                watch.spec.names = []
    return call_with(recorded_elsewhere, name, run)


def _take_request(is_wanted: Callable[[_Request], bool]) -> _Request | None:
    with _lock:
        for index, request in enumerate(_requests):
            if is_wanted(request):
                return _requests.pop(index)
    return None
