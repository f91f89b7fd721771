"""niquests, whose requests are counted but not read."""

from typing import Any

from ..._tools.watch import Watches
from ..unreadable import record_unreadable_request
from .replacements import tap_method


def install(watches: Watches, niquests: Any) -> None:
    """Tap the method through which each kind of session sends."""
    for session in (niquests.Session, niquests.AsyncSession):
        tap_method(watches, session.send, before=_record)


def _record(session: object, request: Any, /, **options: object) -> None:
    record_unreadable_request(request.method, request.url)
