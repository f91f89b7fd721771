"""Intercepts a function wherever it is referred to, by swapping its code.

Patching a module's attribute would miss from-imports, dicts of tools and frameworks that took the
function at import time. The stand-in code has the same parameters, kind and free variables.

For ``async def refund(order, *, key=None)`` it is, in effect::

    async def refund(order, *, key):
        return await receiver.receive((order,), {"key": key})

The defaults belong to the function and not to its code, so they still apply.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from types import CodeType, FunctionType
from typing import Any, Protocol

_KIND_FLAGS = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_PLACEHOLDER = "the receiver goes here"

# By the flag that gives a function's kind. An async generator has no `yield from`, so that is spelled out.
_BODIES = {
    0: ("def", "return {call}"),
    inspect.CO_COROUTINE: ("async def", "return await {call}"),
    inspect.CO_GENERATOR: ("def", "return (yield from {call})"),
    inspect.CO_ASYNC_GENERATOR: (
        "async def",
        """_ht_stream = {call}
  _ht_step = _ht_stream.asend(None)
  while True:
   try: _ht_item = await _ht_step
   except StopAsyncIteration: return
   try: _ht_step = _ht_stream.asend((yield _ht_item))
   except GeneratorExit: await _ht_stream.aclose(); raise
   except BaseException as _ht_error: _ht_step = _ht_stream.athrow(_ht_error)""",
    ),
}


class Receiver(Protocol):
    """Takes the calls of an intercepted function."""

    def receive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return what the function would."""


def header(parameters: Iterable[Parameter]) -> str:
    """Return a parameter list as source code, without defaults or annotations."""
    return _header(*[(each.name, each.kind) for each in parameters])


@functools.lru_cache(maxsize=1024)
def _header(*parameters: tuple[str, Any]) -> str:
    return str(Signature([Parameter(name, kind) for name, kind in parameters]))


@functools.lru_cache(maxsize=1024)
def define(source: str) -> Any:
    """Return the function named ``make`` that ``source`` defines."""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<harbortest>", "exec"), namespace)
    return namespace["make"]


def copy_of(function: FunctionType) -> Callable[..., Any]:
    """Return a function that goes on running the present code after it has been swapped."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = function.__qualname__
    return copy


def code_calling(receiver: Receiver, function: FunctionType) -> CodeType:
    """Return code for ``function`` that hands each call to ``receiver``."""
    code = function.__code__
    parameters = inspect.signature(copy_of(function)).parameters.values()
    args = kwargs = ""
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY:
            kwargs += f"{each.name!r}: {each.name},"
        elif each.kind is each.VAR_KEYWORD:
            kwargs += f"**{each.name}"
        elif each.kind is each.VAR_POSITIONAL:
            args += f"*{each.name},"
        else:
            args += f"{each.name},"
    keyword, body = _BODIES[code.co_flags & _KIND_FLAGS]
    body = body.format(call=f"{_PLACEHOLDER!r}.receive(({args}), {{{kwargs}}})")
    # Python refuses code with other free variables than the function's closure, so the stand-in mentions them.
    free = ", ".join(code.co_freevars)
    make = define(f"def make({free}):\n {keyword} f{header(parameters)}:\n  if 0: [{free}]\n  {body}\n return f")
    template: CodeType = make(*code.co_freevars).__code__
    # The function's globals are the user's, so the receiver travels as a constant.
    return template.replace(
        co_consts=tuple(receiver if constant == _PLACEHOLDER else constant for constant in template.co_consts),
        co_flags=template.co_flags | (code.co_flags & inspect.CO_ITERABLE_COROUTINE),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
    )
