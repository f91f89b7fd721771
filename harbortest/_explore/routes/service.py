"""What the walk needs of the thing that it walks, whether that is a web service or a set of tools."""

import re
from abc import ABC, abstractmethod
from typing import Any

from ..._context.run import RunState
from ..._identity import Identity
from .cookies import Credentials
from .examples import Examples
from .operations import Operation
from .runner import Reply, Runner
from .schemas import Schemas

_MISS = re.compile(
    r"not found|no such|(?:n't|not|unable to) (?:find|locate|exist|own)"
    r"|\bno\b[^.\n]{1,40}\b(?:found|with|named|matching)\b"
    r"|^(?:sorry|unknown|invalid|failed|failure|error)\b|denied|not_found",
    re.IGNORECASE,
)
_LONGEST_MISS = 300


class Service(ABC):
    """The user's functions, behind one interface."""

    unit: str
    """What an operation is called in messages."""
    identifies_with: str
    """The name of the user's function that is told who the caller is."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.requests = 0

    @abstractmethod
    def operations(self, examples: Examples, who: Identity, credentials: Credentials) -> list[Operation]:
        """Return everything that can be called."""

    @abstractmethod
    def describe(self, operation: Operation) -> Schemas:
        """Fill in what an operation takes, and return what its schemas refer to."""

    @abstractmethod
    def sign_in(self, who: Identity) -> Credentials:
        """Make a new caller."""

    @abstractmethod
    def send(self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]) -> Reply:
        """Make one request."""

    @abstractmethod
    def request_line(self, operation: Operation, request: dict[str, Any]) -> str:
        """Return a request for a message, without its body."""

    def agree_on_addresses(self, who: Identity, credentials: Credentials, operations: list[Operation]) -> None:  # noqa: B027
        """Settle where the operations are, before any is tried."""

    @abstractmethod
    def credentials_for_a_turn(self, who: Identity) -> Credentials:
        """Sign in for a conversation, which runs outside the walk."""

    @abstractmethod
    def keywords(
        self, who: Identity, credentials: Credentials, operation: Operation, request: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the arguments with which the user's function makes a request."""

    @abstractmethod
    def read(self, output: Any) -> Reply:
        """Return what the user's function has returned as a reply."""


def says_that_it_failed(body: Any) -> bool:
    """Tell whether a reply that came as a success looks like an error, as a tool's often does."""
    if isinstance(body, dict):
        return bool(body.get("error")) or body.get("success") is False or body.get("ok") is False
    return isinstance(body, str) and body.lower().startswith("error")


def says_that_it_missed(body: Any) -> bool:
    """Tell whether a success reads like ``Sorry, no such ticket``. It is only a hint: a search may rightly say so."""
    texts = [body]
    if isinstance(body, dict):
        texts = [body.get(key) for key in ("message", "msg", "detail", "result")]
        if "id" not in body:  # A job that has failed is still there.
            texts.append(body.get("status"))
    return any(isinstance(text, str) and _MISS.search(text[:_LONGEST_MISS]) for text in texts)


def no_answer(run: RunState) -> Reply:
    """Return the reply for a request that the kit has given up on."""
    return Reply(None, str(run.fatal), is_unanswered=True)
