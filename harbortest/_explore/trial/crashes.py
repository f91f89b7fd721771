"""Tells the kinds of exception apart: a slip in the code, an injected one, and one that ends the test."""

import dis
from collections.abc import Iterator
from unittest import SkipTest

_RAISE = dis.opmap["RAISE_VARARGS"]


def raise_if_it_ends_the_test(error: BaseException | None) -> None:
    """Let a skip, Ctrl-C or an exit through, as ``run_once`` does. ``Skipped`` is pytest's."""
    if error is None:
        return
    if isinstance(error, SkipTest | KeyboardInterrupt | SystemExit) or type(error).__name__ == "Skipped":
        raise error


def is_crash(error: BaseException | None) -> bool:
    """Tell whether an error is a slip in the code, rather than a way of giving up or of refusing."""
    return error is not None and any(slips_in(error))


def slips_in(error: BaseException) -> Iterator[BaseException]:
    """Yield an error if it is a slip, or those members of a group that are. Its cause has been handled."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from slips_in(member)
    elif isinstance(error, NameError | AttributeError | TypeError | AssertionError) or _is_failed_lookup(error):
        yield error


def _is_failed_lookup(error: BaseException) -> bool:
    """``reply["choices"]`` is a slip. ``raise KeyError(id)`` is a refusal, as is a subclass such as Flask's 400."""
    if type(error) not in (KeyError, IndexError) or error.__traceback__ is None:
        return False
    innermost = error.__traceback__
    while innermost.tb_next is not None:
        innermost = innermost.tb_next
    code = innermost.tb_frame.f_code
    return code.co_code[innermost.tb_lasti] != _RAISE or code.co_name == "__getitem__"


def with_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield an error, those that it was raised from, and the members of any group among them."""
    found = [error]
    for each in found:
        yield each
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        found += [link for link in (each.__cause__, *members) if link is not None and link not in found]
