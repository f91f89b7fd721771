"""Names the arguments of a call."""

from collections.abc import Callable, Container
from inspect import Parameter, signature
from typing import Any, TypeAlias

from .._trampoline import define, header

Binder: TypeAlias = Callable[..., dict[str, Any]]
"""Takes a call's arguments and returns them by parameter name."""


def bind_loosely(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """Name the arguments of a call whose signature is unknown, or doesn't fit them."""
    if args:
        return {"args": args, **kwargs}
    return kwargs


def parameters_of(function: Callable[..., Any]) -> list[Parameter] | None:
    """Return a callable's parameters, or ``None`` if it takes anything or doesn't say."""
    try:
        parameters = list(signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    if [each.kind for each in parameters] == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]:
        return None
    return parameters


def make_binder(name: str, parameters: list[Parameter], omit: Container[str]) -> Binder:
    """Return a binder that is many times faster than ``Signature.bind``, since Python itself does the binding.

    For ``search(query, *, limit=5)`` it is ``def bind(query, *, limit=5): return {"query": query, "limit": limit}``.
    """
    entries = []
    for each in parameters:
        if each.name in omit:
            continue
        if each.kind is Parameter.VAR_KEYWORD:
            entries.append(f"**{each.name}")
        else:
            entries.append(f"{each.name!r}: {each.name}")
    bind = define(f"def make():\n def bind{header(parameters)}: return {{{', '.join(entries)}}}\n return bind")()
    optional = [each for each in parameters if each.default is not Parameter.empty]
    bind.__defaults__ = tuple(each.default for each in optional if each.kind is not Parameter.KEYWORD_ONLY)
    bind.__kwdefaults__ = {each.name: each.default for each in optional if each.kind is Parameter.KEYWORD_ONLY}
    bind.__qualname__ = name  # Python puts it in the TypeError for arguments that don't fit.
    binder: Binder = bind
    return binder
