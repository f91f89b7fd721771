"""Puts the taps on the HTTP libraries."""

import functools
import importlib
import operator
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from .._context.current import current_origin
from .._libraries import SUPPORTED, UnsupportedRelease, require
from .._tools.watch import Watches
from .routes import add_routes, routing_test


class _Client(NamedTuple):
    module: str
    """Its module in ``clients``."""
    entrances: tuple[str, ...] = ()
    """The methods by which it is used. In a release that can't be watched, they raise."""


_HTTPX = _Client("httpx", ("Client.request", "Client.send", "AsyncClient.request", "AsyncClient.send"))
_CLIENTS = {
    "aiohttp": _Client("aiohttp", ("ClientSession._request", "ClientSession.request")),
    "botocore.endpoint": _Client("botocore", ("Endpoint.make_request",)),
    "curl_cffi.requests": _Client("curl_cffi", ("Session.request", "AsyncSession.request")),
    "http.client": _Client("bare_connections"),
    "httpcore": _Client("httpcore", ("ConnectionPool.request", "AsyncConnectionPool.request")),
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "niquests": _Client("niquests"),
    "pycurl": _Client("pycurl"),
    "requests": _Client("requests", ("Session.send",)),
    "requests_mock": _Client("requests_mock", ("Adapter.send",)),
    "tornado.httpclient": _Client("tornado", ("HTTPRequest.__init__",)),
    "urllib.request": _Client("urllib"),
    "urllib3": _Client("urllib3", ("HTTPConnectionPool.urlopen",)),
}
"""By the name of the module to import."""


def watch_http(watches: Watches, routes: Mapping[str, object]) -> None:
    """Record every request. Each library that is installed is imported now, since the agent may import it later."""
    kept = watches.checkpoint()
    try:
        add_routes(watches, routes)
        for name, client in _CLIENTS.items():
            if library := _imported(name):
                try:
                    _install(watches, name, library)
                except UnsupportedRelease as error:
                    _refuse_when_used(watches, library, client, str(error))
    except BaseException:
        watches.undo(kept)
        raise


def tap_clients_in_use(watches: Watches) -> None:
    """Let the requests of the libraries that are imported suffer a fault that is delegated."""
    for name in clients_in_use():
        with suppress(UnsupportedRelease):  # The fault is then raised by the call around the request.
            _install(watches, name, sys.modules[name])


def clients_in_use() -> list[str]:
    """Return the names of the libraries that are imported."""
    return [name for name in _CLIENTS if sys.modules.get(name)]


@functools.cache
def _is_importable(name: str) -> bool:
    try:
        importlib.import_module(name)
    except Exception:  # If it is missing or broken, the agent can't use it either.
        return False
    return True


def _imported(name: str) -> ModuleType | None:
    if _is_importable(name):
        return importlib.import_module(name)
    return None


def _install(watches: Watches, name: str, library: ModuleType) -> None:
    """Tap all of one library, or none of it."""
    instead = "watch your own functions and not watchHttp()"
    if name in SUPPORTED:
        require(name, getattr(library, "__version__", None), instead=instead)
    client = importlib.import_module(f".clients.{_CLIENTS[name].module}", __package__)
    kept = watches.checkpoint()
    try:
        client.install(watches, library)
    except (AttributeError, UnsupportedRelease) as error:
        watches.undo(kept)
        if isinstance(error, UnsupportedRelease):
            lack = error.__context__
        else:
            lack = error
        raise UnsupportedRelease(
            f"harbortest can't watch this release of {name.partition('.')[0]}: {lack}. Install another, or {instead}."
        ) from None


def _refuse_when_used(watches: Watches, library: ModuleType, client: _Client, reason: str) -> None:
    def refuse(*args: object, **kwargs: object) -> None:
        if routing_test() is not watches:
            return
        if run := current_origin().run:
            run.abort(UnsupportedRelease(reason))  # An agent would catch a mere exception, and go on unseen.
        raise UnsupportedRelease(reason)

    for path in client.entrances:
        with suppress(AttributeError, TypeError):  # Such a release may have only some of them.
            watches.tap(operator.attrgetter(path)(library), before=refuse)
