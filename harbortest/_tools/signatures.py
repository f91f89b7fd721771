"""Names the arguments of a call."""

from collections.abc import Callable, Iterable
from inspect import Parameter, signature
from typing import Any, TypeAlias

from .._trampoline import define, header

Binder: TypeAlias = Callable[..., dict[str, Any]]
"""Takes a call's arguments and returns them by parameter name."""


def bind_loosely(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """Name the arguments of a call whose signature is unknown, or doesn't fit them."""
    return {"args": args, **kwargs} if args else kwargs


def parameters_of(function: Callable[..., Any]) -> list[Parameter] | None:
    """Return a callable's parameters, or ``None`` if it takes anything or doesn't say."""
    try:
        parameters = list(signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    takes_anything = [each.kind for each in parameters] == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]
    return None if takes_anything else parameters


def make_binder(name: str, parameters: list[Parameter], omit: Iterable[str]) -> Binder:
    """Return a binder that is many times faster than ``Signature.bind``."""
    entries = [
        f"**{each.name}" if each.kind is Parameter.VAR_KEYWORD else f"{each.name!r}: {each.name}"
        for each in parameters
        if each.name not in omit
    ]
    bind = define(f"def make():\n def bind{header(parameters)}: return {{{', '.join(entries)}}}\n return bind")()
    optional = [each for each in parameters if each.default is not Parameter.empty]
    bind.__defaults__ = tuple(each.default for each in optional if each.kind is not Parameter.KEYWORD_ONLY)
    bind.__kwdefaults__ = {each.name: each.default for each in optional if each.kind is Parameter.KEYWORD_ONLY}
    bind.__qualname__ = name  # Python puts it in the TypeError for arguments that don't fit.
    binder: Binder = bind
    return binder
