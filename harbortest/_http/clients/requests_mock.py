"""requests-mock, which hands a session its adapter without the method by which a session picks one."""

from typing import Any

from ..._tools.watch import Watches
from .replacements import tap_method
from .requests import send_through_adapter


def install(watches: Watches, requests_mock: Any) -> None:
    """Tap its adapter."""
    tap_method(watches, requests_mock.Adapter.send, around=send_through_adapter)
