"""How one call looks to a library whose failures are not all exceptions, such as an HTTP client.

An integration subclasses :class:`Exchange` and makes one for each call. It passes that to
``Watches.record``, or sets ``spec.make_exchange``, which is called with a watched function's arguments.

- **A fault that is a reply.** :meth:`Exchange.simulate` returns, say, a real 503 response. The caller
  gets it, and the call is recorded as failed and simulated, with the reply as its ``result``.
- **A real reply that is a failure.** :meth:`Exchange.failure_in` says so. The caller gets the reply.
- **A body that is still to come.** :meth:`Exchange.follow` replaces it by ``record_stream(body, call)``.
  Set ``is_plain = False`` if the reply may itself be an iterator.
  The call then lasts until the body ends or is closed, and its result is ``describe(reply, items)``.
- **A delegated fault.** See ``active_fault.py``. The outer call's exchange ``delegates``, and the inner
  call's ``takes_delegated_fault``.
"""

from typing import Any

from .._errors import HarborError
from .failures import ErrorClass


class BadReply(HarborError):
    """Stands in the log for a reply that tells of a failure. It is never raised."""

    def __init__(self, message: str, error_class: ErrorClass | None = None) -> None:
        super().__init__(message)
        self.error_class = error_class


class Exchange:
    """One call, as its library sees it. These defaults describe a plain function."""

    takes_delegated_fault = False
    """Whether it suffers a fault that a call around it has delegated."""
    is_plain = True
    """Whether a result that is an iterator or an awaitable is recorded as it gives its data. If not, it is a reply."""
    time_limit: float | None = None
    """The call's own timeout in seconds. A slow call that lasts so long fails as a timeout does."""
    loses_every_reply = False
    """Whether the retries within it reach the server too, once it has delegated a lost reply."""
    delivered: list[dict[str, Any]] | None = None
    """The requests made within it that reached their server, if a check has asked for them."""

    def delegates(self, error_class: ErrorClass) -> bool:
        """Tell whether the calls made within this one suffer its fault in its place. It is asked once, if at all."""
        return False

    def simulate(self, error_class: ErrorClass, *, is_midway: bool) -> Any:
        """Return what a fault gives: an exception to raise, a reply to return, or ``None`` for the spec's error.

        Midway through a stream it is too late for a reply.
        """
        return None

    def discard(self, reply: Any) -> Any:
        """Release a real reply that a fault has lost. In an async call, an awaitable that this returns is awaited."""
        return None

    def failure_in(self, reply: Any) -> BadReply | None:
        """Return the failure that a real reply tells of, if any."""
        return None

    def can_be_halved(self, reply: Any) -> bool:
        """Tell whether half of a reply could arrive."""
        return type(reply) in (str, bytes, bytearray) and bool(reply)

    def halve(self, reply: Any) -> Any:
        """Return a reply that is cut short."""
        return reply[: len(reply) // 2]

    def follow(self, reply: Any, call: Any) -> None:
        """Have a real reply's body recorded as it is read, if it is still to come."""

    def describe(self, reply: Any, items: list[Any] | None) -> Any:
        """Return what to record of a reply, real or simulated. ``items`` is what was read of a followed body."""
        return reply

    def end(self) -> None:
        """Learn that the call has ended."""
