"""Keeps an MCP call that is watched at both its ends from counting twice.

The client's end comes first, so that is the one that is recorded. The server's runs in another task,
or behind a socket, so the two are matched by the tool's name and arguments.
"""

import importlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakSet

from .._libraries import hook
from .._tools.call import Call, current_call
from .._tools.watch import Watches
from ._hooks import recorded_elsewhere, scoped


class _Sent(NamedTuple):
    name: str
    arguments: Any
    call: Call
    watches: Watches


_on_their_way: list[_Sent] = []
_have_sent: WeakSet[Call] = WeakSet()
_lock = threading.Lock()


def follow_clients(watches: Watches) -> None:
    """Note what watched tools send to servers."""
    session = hook(importlib.import_module("mcp"), "ClientSession", "mcp")
    watches.tap(hook(session, "call_tool", "mcp"), around=_Client(watches))


@dataclass(frozen=True)
class _Client:
    watches: Watches

    async def __call__(
        self, proceed: Any, session: Any, name: str, arguments: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        call = current_call()
        # A second request within one call is a second effect, which only the server's end can count.
        if call is None or call in _have_sent or not self._stands_for(call, name):
            return await proceed(session, name, arguments, *args, **kwargs)
        _have_sent.add(call)
        sent = _Sent(name, arguments or {}, call, self.watches)
        with _lock:
            _on_their_way.append(sent)
        try:
            return await proceed(session, name, arguments, *args, **kwargs)
        finally:
            _forget(lambda each: each is sent)

    def _stands_for(self, call: Call, name: str) -> bool:
        """Tell whether a call is of that tool: it has its name, or is a framework's MCP tool under another."""
        if call.spec.name == name:
            return True
        functions = (each.interceptor.target for each in self.watches.functions() if each.spec is call.spec)
        return call.spec.site is None and any("mcp" in str(each.__module__) for each in functions)


def serve(name: str, arguments: Any, run: Callable[[], Any]) -> Any:
    """Return ``run()``, in which the tool is not recorded if the client's end of this call was."""
    sent = _forget(lambda each: each.name == name and each.arguments == (arguments or {}))
    if sent is None:
        return run()
    if sent.call.spec.name != name:  # A count by the server's name would miss this call, so that name is withdrawn.
        for watch in sent.watches.functions():
            if watch.alias == name:
                watch.spec.names = []
    return scoped(recorded_elsewhere, name, run)


def _forget(is_the_one: Callable[[_Sent], bool]) -> _Sent | None:
    with _lock:
        for index, each in enumerate(_on_their_way):
            if is_the_one(each):
                return _on_their_way.pop(index)
    return None
