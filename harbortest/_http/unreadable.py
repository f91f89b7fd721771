"""Keeps a request that the kit knows of, but can't read, from passing unseen."""

from .._context.sites import calling_site
from .._snapshot.http.bodies import describe_request
from .._snapshot.values import Unread
from .._tools.call import Call, current_call
from .routes import route_for, routing_test


def unread_body() -> Unread:
    """Stand for the body of a request. It fails a leak check, unless the function that sends it is watched."""
    remedy = "watchHttp can't read a body that is sent in this way. Watch your own function that sends it."
    return Unread(bytes, remedy, is_kits_fault=current_call() is None)


def record_unreadable_request(method: str, url: str) -> None:
    """Record a call whose body is unread, so that it is counted and a leak check fails with the remedy.

    Within a recorded call nothing is added: that call's arguments are what is checked.
    """
    watches = routing_test()
    if watches is None or current_call() is not None:
        return
    route = route_for(watches, url, is_in_process=False, is_a_models_own=False)
    assert route is not None
    arguments = describe_request(method, url, [], unread_body())
    call = Call(route, calling_site(1), (), None)
    call.hooks = None  # An exploration can't pause it or fail it.
    call.begin(arguments, arguments)
    call.complete()
