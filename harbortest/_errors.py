"""The kit's exceptions."""

import difflib
from collections.abc import Iterable


class HarborError(Exception):
    """The root of every error that the kit defines."""


class IdentityIncompleteError(HarborError, ValueError):
    """An identity, or one of its three ids, is missing."""


class NoActiveRunError(HarborError, RuntimeError):
    """Code that needs a run was called outside one."""


class BusClosedError(HarborError, RuntimeError):
    """A closed bus was asked to publish or subscribe."""


class InvalidAgentError(HarborError, TypeError):
    """What was given as an agent can't be run as one."""


class StackConstructionError(HarborError):
    """A run's bus, redactor, catalog or limits can't be built or used."""


class RunTimeoutError(HarborError):
    """A run passed its deadline.

    It is not a ``TimeoutError``, so a test that expects a tool's timeout can't mistake a hang
    for one.
    """


class LimitExceededError(HarborError):
    """A run went past one of its :class:`Limits`."""


class ToolNotFoundError(HarborError, LookupError):
    """No tool has that name."""


class ToolInvalidArgsError(HarborError, ValueError):
    """A tool was called with arguments that it doesn't accept."""


class Stopped(BaseException):
    """Unwinds an agent that the kit has given up on, past its ``except Exception``."""


def did_you_mean(name: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that offers the known names nearest to ``name``, or nothing."""
    near = difflib.get_close_matches(str(name), list(known), cutoff=cutoff)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
