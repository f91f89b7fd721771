"""Whether a line of work runs after its request has been answered."""

from contextvars import ContextVar

is_after_the_reply: ContextVar[bool] = ContextVar("harbortest_after_the_reply", default=False)
"""It is set for work that a test client waits for, though a real client would already have its reply."""
