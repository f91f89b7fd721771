"""What the call path knows about one tool."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from types import SimpleNamespace
from typing import Any

from .._arguments import choice, several
from .._context.sites import defining_site
from .._errors import did_you_mean
from .._events.event import CALL_KINDS
from .._redaction.returned_credentials import may_return_credentials
from .exchange import Exchange
from .failures import DEFAULT_ERRORS, ErrorClass, ErrorSource, as_error_table
from .signatures import Binder, bind_loosely, make_binder, parameters_of


class ToolSpec:
    """A tool's name and nature, worked out once rather than on each call."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None,
        kind: str = "tool",
        errors: Mapping[Any, ErrorSource] | None = None,
        hide: Iterable[str] = (),
        *,
        is_method: bool = False,
    ) -> None:
        if name is None:
            name = getattr(function, "__name__", None)
        if not isinstance(name, str) or not name or name == "<lambda>":
            raise ValueError(f"A tool needs a name, and {function!r} has none. Pass name=.")
        self.name = str.__str__(name)
        self.kind = choice("kind", kind, CALL_KINDS)
        self.names = [self.name]
        """What a test may call it: any model also answers to ``"model"``."""
        if self.kind == "model" and self.name != "model":
            self.names.append("model")
        self.invoked = f"{self.kind}.invoked"
        self.completed = f"{self.kind}.completed"
        self.failed = f"{self.kind}.failed"
        self.errors = as_error_table(errors)
        self.hide = frozenset(several(hide))
        self.site = defining_site(function)
        self.may_return_credentials = may_return_credentials(self.name)
        # A callable object is async, or a generator, if its __call__ is.
        bodies = [body for body in (function, type(function).__call__) if not _has_mock_code(body)]
        self.is_async = any(map(inspect.iscoroutinefunction, bodies))
        self.is_lazy = any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies)
        self.read_result: Callable[[Any], Any] | None = None
        """Given a result, or an item of a stream, it returns what to record of it."""
        self.make_exchange: Callable[..., Exchange] | None = None
        """Given a call's arguments as the function is, it says how the call looks to its library."""
        self.returned: set[Any] = set()
        """The kinds of deferred result that its calls have returned, with ``None`` for any other result."""
        self._function = function

        self.has_receiver = is_method
        """Whether its first argument is an instance or a class, which is not recorded."""
        self.bind: Binder = bind_loosely
        self.argument_names: list[str] | None = None
        """``None`` if it may take any."""
        parameters = parameters_of(function)
        if parameters is not None:
            self._use_signature(parameters)
        elif is_method:
            self.bind = _bind_without_receiver

    def _use_signature(self, parameters: list[inspect.Parameter]) -> None:
        names = [parameter.name for parameter in parameters]
        if names[:1] == ["self"]:  # It was taken from its class, and is watched for every instance.
            self.has_receiver = True
        omitted = []
        if self.has_receiver:
            omitted = names[:1]
        self.bind = make_binder(self.name, parameters, omitted)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            self.argument_names = names

    def record_arguments_with(self, bind: Binder, names: list[str] | None = None) -> None:
        """Have ``bind`` choose the arguments that a call's event shows. ``names`` lists them, if they are fixed."""
        self.bind = bind
        self.argument_names = names

    def default_errors(self) -> list[ErrorClass]:
        """Return what a sweep tries by default. A tool's own ``errors`` replace the classes that raise."""
        if self.errors:
            return [*self.errors, ErrorClass.SLOW]
        return list(DEFAULT_ERRORS)

    def return_class(self) -> type | None:
        """Return the class that the function's annotation says it returns, if it names one."""
        try:
            # Only this annotation is resolved, since the others may name what exists for type checkers alone.
            alone = SimpleNamespace(__annotations__={"return": self._function.__annotations__["return"]})
            hint = typing.get_type_hints(alone, getattr(self._function, "__globals__", {}))["return"]
        except Exception:
            return None
        kind = typing.get_origin(hint) or hint
        if isinstance(kind, type):
            return kind
        return None

    def joined_with(self, watched: "ToolSpec") -> "ToolSpec":
        """Return the spec of a registered tool that is also watched: what either says of it holds."""
        spec = copy(watched)
        spec.name = self.name
        spec.names = list(dict.fromkeys(self.names + watched.names))
        spec.may_return_credentials |= self.may_return_credentials
        spec.errors = self.errors | watched.errors
        return spec


def _bind_without_receiver(*args: Any, **kwargs: Any) -> dict[str, Any]:
    return bind_loosely(*args[1:], **kwargs)


def _has_mock_code(function: Any) -> bool:
    """Tell ``Mock(spec=function)``, which ``inspect`` takes for every kind of function at once."""
    return inspect.isfunction(function) and not isinstance(getattr(function.__code__, "co_flags", None), int)


def check_arguments(specs: list[ToolSpec], names: Iterable[str]) -> None:
    """Refuse a name that none of the tools has a parameter for."""
    if specs and all(spec.argument_names is not None for spec in specs):
        known = dict.fromkeys(name for spec in specs for name in spec.argument_names or ())
        for name in names:
            if name not in known:
                tools = " or ".join(dict.fromkeys(spec.name for spec in specs))
                hint = did_you_mean(name, known) or f" The parameters are: {', '.join(known) or 'none'}."
                raise ValueError(f"No parameter of {tools} is named {name!r}.{hint}")
