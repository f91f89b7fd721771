"""Tells the kinds of exception apart: a slip in the code, an injected one, and one that ends the test."""

from collections.abc import Iterator
from unittest import SkipTest


def raise_if_it_ends_the_test(error: BaseException | None) -> None:
    """Let a skip, Ctrl-C or an exit through, as ``run_once`` does. ``Skipped`` is pytest's."""
    if error is None:
        return
    if isinstance(error, SkipTest | KeyboardInterrupt | SystemExit) or type(error).__name__ == "Skipped":
        raise error


def is_crash(error: BaseException | None) -> bool:
    """Tell whether an error is a slip in the code, rather than a way of giving up or of refusing."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_crash, error.exceptions))
    return isinstance(error, NameError | AttributeError | TypeError | AssertionError)


def with_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield an error, those that it was raised from, and the members of any group among them."""
    found = [error]
    for each in found:
        yield each
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        found += [link for link in (each.__cause__, *members) if link is not None and link not in found]
