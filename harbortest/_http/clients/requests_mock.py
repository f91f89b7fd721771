"""requests-mock, which hands a session its adapter without the method by which a session picks one."""

import sys
import traceback
from typing import Any

from ..._tools.watch import Watches
from .replacements import tap_method
from .requests import send_through_adapter


def install(watches: Watches, requests_mock: Any) -> None:
    """Tap its adapter."""
    tap_method(watches, requests_mock.Adapter.send, around=_send)


def _send(proceed: Any, adapter: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _will_pass_on(adapter, request, kwargs):  # Whatever sends it next records it.
        return proceed(adapter, request, *args, **kwargs)
    return send_through_adapter(proceed, adapter, request, *args, **kwargs)


def _will_pass_on(adapter: Any, request: Any, options: dict[str, Any]) -> bool:
    """Tell whether ``real_http=True``, on the mocker or on one address, lets a request through."""
    matchers = getattr(adapter, "_matchers", ())
    passes_unmatched = _has_real_http(adapter)
    if not passes_unmatched and not any(getattr(matcher, "_real_http", False) for matcher in matchers):
        return False
    as_matchers_see_it = sys.modules["requests_mock.request"]._RequestObjectProxy(
        request, case_sensitive=adapter._case_sensitive, **options
    )
    for matcher in reversed(matchers):
        if not hasattr(matcher, "_match"):
            return False  # A function of the user's can't be asked without making it answer.
        if matcher._match(as_matchers_see_it):
            return bool(matcher._real_http)
    return passes_unmatched


def _has_real_http(adapter: Any) -> bool:
    """An adapter doesn't know its mocker, but is called by it."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "requests_mock.mocker":
            mocker = frame.f_locals.get("self")
            if getattr(mocker, "_adapter", None) is adapter:
                return bool(getattr(mocker, "real_http", False))
    return False
