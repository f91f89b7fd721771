"""pycurl, whose requests are counted but not read.

Its class is written in C and can't be changed, so a subclass takes its place in the module for the length of the test.
"""

import functools
import os
import sys
from typing import Any

from ... import _patches
from ..._tools.watch import Watches
from ..routes import routing_test
from ..unreadable import record_unreadable_request


def install(watches: Watches, pycurl: Any) -> None:
    """Replace the class in pycurl, and in each module that has imported it by name."""
    if routing_test() is not watches:
        return  # Only a fault is being delegated, and these requests can't take one.
    real = next((base for base in getattr(pycurl.Curl, "__mro__", ()) if base.__module__ == "pycurl"), None)
    if real is None:
        return  # It is a mock.
    counting = _counting_class(real, pycurl.URL)
    for module in list(sys.modules.values()):
        if type(module) is type(sys) and vars(module).get("Curl") in (real, counting):
            watches.keep(_patches.replace(module, "Curl", lambda _: counting))


@functools.cache
def _counting_class(real: Any, url_option: int) -> type:
    class Curl(real):  # type: ignore[misc]
        def setopt(self, option: int, value: Any, *args: Any, **kwargs: Any) -> Any:
            # A CurlMulti performs its handles in C, so the URL is the only sign that every request gives.
            if option == url_option and isinstance(value, str | bytes):
                record_unreadable_request("", os.fsdecode(value))
            return super().setopt(option, value, *args, **kwargs)

    return Curl
