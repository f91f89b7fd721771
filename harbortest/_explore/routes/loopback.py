"""Keeps the process from connecting beyond loopback while a walk runs.

A walk calls every route, and some of them send mail or fetch a URL. The guard is on Python's sockets, so it doesn't see
a driver that connects from C, uvloop, or a service in another process.
"""

import ipaddress
import socket
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Self

from ... import _patches
from ..._arguments import several

MADE_UP_HOST = "nowhere.invalid"
"""The host of the URLs that a walk generates."""
MADE_UP_MAIL_HOST = "nowhere.example"
"""As reserved as .invalid, which validators of addresses refuse."""


class LoopbackOnly:
    """A context manager. ``hosts`` are the other names and addresses that may be reached."""

    def __init__(self, hosts: Iterable[str] | str) -> None:
        self._allowed = set()
        for host in several(hosts):
            if not isinstance(host, str) or "/" in host or host.count(":") == 1:
                raise ValueError(f"hosts= takes names or addresses with no scheme or port, such as 'db', not {host!r}.")
            self._allowed.add(host.lower())
        self.refused: list[str] = []
        """The hosts that something has tried to reach."""
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        guards: list[tuple[Any, str, _patches.Wrapper]] = [
            (socket.socket, "connect", self._connect),
            (socket.socket, "connect_ex", self._connect),
            (socket.socket, "sendto", self._connect),
            (socket, "getaddrinfo", self._look_up),
            (socket, "gethostbyname", self._look_up),
        ]
        with ExitStack() as stack:
            for owner, name, guard in guards:
                stack.callback(_patches.wrap_on_top(owner, name, guard).release)
            self._patches = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._patches.close()

    def _connect(self, connect: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
        address = args[-1]
        if connection.family in (socket.AF_INET, socket.AF_INET6) and not self._may_reach(address[0]):
            raise ConnectionRefusedError(self._refuse(address[0]))
        return connect(*args, **kwargs)

    def _look_up(self, look_up: Callable[..., Any], instance: object, args: Any, kwargs: Any) -> Any:
        """Looking a name up is itself a message to the outside."""
        host = args[0] if args else kwargs.get("host")
        if not self._may_reach(host) and _as_text(host) != socket.gethostname().lower():
            raise socket.gaierror(socket.EAI_NONAME, self._refuse(host))
        answer = look_up(*args, **kwargs)
        if _as_text(host) in self._allowed:
            self._allowed.update([answer] if isinstance(answer, str) else [entry[4][0] for entry in answer])
        return answer

    def _may_reach(self, host: object) -> bool:
        name = _as_text(host)
        if name in ("", "localhost") or name in self._allowed:
            return True
        try:
            address = ipaddress.ip_address(name)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified

    def _refuse(self, host: object) -> str:
        name = _as_text(host)
        if name in (MADE_UP_HOST, MADE_UP_MAIL_HOST):  # Allowing it would be no remedy.
            return f"harbortest made up the host {name}. If the operation needs a real one, pass that in examples="
        if name not in self.refused:
            self.refused.append(name)
        return f"harbortest allows only loopback during this check. To allow this host, pass hosts=[{name!r}]"


def _as_text(host: object) -> str:
    if isinstance(host, bytes):
        host = host.decode("latin-1")
    return str(host or "").lower()
