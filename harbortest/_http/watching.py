"""Puts the taps on the HTTP libraries."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping

from .._libraries import SUPPORTED, is_supported, require
from .._tools.watch import Watches
from .routes import add_routes

CLIENTS = {
    "aiohttp": "aiohttp",
    "httpx": "httpx",
    "httpx2": "httpx",
    "requests": "requests",
    "urllib.request": "urllib",
    "urllib3": "urllib3",
}
"""For each library, its module in ``clients``."""


def watch_http(watches: Watches, routes: Mapping[str, object]) -> None:
    """Record every request. Each library that is installed is imported now, since the agent may import it later."""
    kept = watches.checkpoint()
    try:
        add_routes(watches, routes)
        for name in filter(_is_installed, CLIENTS):
            if name in SUPPORTED:
                require(name, importlib.import_module(name).__version__, instead="watch your own functions instead")
            _install(watches, name)
    except BaseException:
        watches.undo(kept)
        raise


def tap_clients_in_use(watches: Watches) -> None:
    """Let the requests of the libraries that are imported suffer a model's fault."""
    for name in CLIENTS.keys() & sys.modules.keys():
        if name not in SUPPORTED or is_supported(name, sys.modules[name].__version__):
            _install(watches, name)


def _is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def _install(watches: Watches, name: str) -> None:
    importlib.import_module(f".clients.{CLIENTS[name]}", __package__).install(watches, importlib.import_module(name))
