"""The classes of failure, and the exceptions that stand for them."""

import enum
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from .._arguments import choice
from .._errors import HarborError, ToolInvalidArgsError

ErrorSource: TypeAlias = BaseException | Callable[..., BaseException]
"""An exception, an exception class, or a function of no arguments that returns an exception."""


class ErrorClass(enum.StrEnum):
    """How a call fails. Its value, in any letter case, is accepted wherever it is."""

    TRANSIENT = "transient"
    """Raises a ``ConnectionError``."""
    TIMEOUT = "timeout"
    """Raises a ``TimeoutError``."""
    SERVER = "5xx"
    """Raises a ``RuntimeError`` whose ``status_code`` is 503."""
    PERMANENT = "permanent"
    """Raises a :class:`ToolInvalidArgsError`, which is a ``ValueError``."""
    RATE_LIMITED = "rate_limited"
    """Raises a ``RuntimeError`` whose ``status_code`` is 429, with ``retry_after`` and ``headers``."""
    UNAUTHORIZED = "unauthorized"
    """Raises a ``RuntimeError`` whose ``status_code`` is 401."""
    SLOW = "slow"
    """Holds the call until its run ends or an hour of virtual time passes. The call then succeeds."""
    CANCELLED = "cancelled"
    """Cancels the async run, as a server does when its client goes away."""
    CUT_SHORT = "cut_short"
    """Ends a stream early, or halves text or bytes, with no error."""


RAISING_ERRORS = (
    ErrorClass.TRANSIENT,
    ErrorClass.TIMEOUT,
    ErrorClass.SERVER,
    ErrorClass.PERMANENT,
    ErrorClass.RATE_LIMITED,
    ErrorClass.UNAUTHORIZED,
)
"""The classes that an exception stands for."""

DEFAULT_ERRORS = (*RAISING_ERRORS, ErrorClass.SLOW)
"""What a sweep tries unless it is told otherwise. The other classes change what a scenario may assert."""

BEFORE_EFFECT_ONLY = (ErrorClass.RATE_LIMITED, ErrorClass.UNAUTHORIZED)
"""A server that answers so has done nothing, so these never lose a reply or break a stream."""


class SimulatedFailure(HarborError):
    """The base of the built-in injected failures, each of which is also a standard exception."""

    tool: str
    """The tool whose call failed."""
    error_class: ErrorClass
    """How it failed."""


class SimulatedConnectionError(SimulatedFailure, ConnectionError):
    """An injected transient failure."""


class SimulatedTimeoutError(SimulatedFailure, TimeoutError):
    """An injected timeout."""


class SimulatedServerError(SimulatedFailure, RuntimeError):
    """An injected 5xx reply."""

    status_code = 503


class SimulatedInvalidArgsError(SimulatedFailure, ToolInvalidArgsError):
    """An injected permanent failure."""


class _Headers(Mapping[str, str]):
    """Headers that answer to a name in any letter case, as those of every HTTP client do."""

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = headers

    def __getitem__(self, name: str) -> str:
        return self._headers[name.title()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._headers)

    def __len__(self) -> int:
        return len(self._headers)


class SimulatedRateLimitError(SimulatedFailure, RuntimeError):
    """An injected 429 reply."""

    status_code = 429
    retry_after = 1  # The shortest wait that the header can ask for, since a test on real time sleeps it.
    headers = _Headers({"Retry-After": str(retry_after)})


class SimulatedUnauthorizedError(SimulatedFailure, RuntimeError):
    """An injected 401 reply."""

    status_code = 401


_BUILT_IN: dict[ErrorClass, type[SimulatedFailure]] = {
    ErrorClass.TRANSIENT: SimulatedConnectionError,
    ErrorClass.TIMEOUT: SimulatedTimeoutError,
    ErrorClass.SERVER: SimulatedServerError,
    ErrorClass.PERMANENT: SimulatedInvalidArgsError,
    ErrorClass.RATE_LIMITED: SimulatedRateLimitError,
    ErrorClass.UNAUTHORIZED: SimulatedUnauthorizedError,
}
_STANDARD: dict[type, ErrorClass] = {
    ConnectionError: ErrorClass.TRANSIENT,
    TimeoutError: ErrorClass.TIMEOUT,
    ToolInvalidArgsError: ErrorClass.PERMANENT,
}


def as_error_class(value: object) -> ErrorClass:
    """Return the error class that ``value`` names."""
    if isinstance(value, BaseException | type):
        raise ValueError(f"{value!r} is not an error class, such as 'timeout'. To raise it, pass it as error=.")
    if type(value) is int:
        raise ValueError(
            f"{value} is not an error class, such as 'timeout' or '5xx'. For a count of calls, pass n={value}."
        )
    return ErrorClass(choice("error class", value, [each.value for each in ErrorClass]))


def as_error_source(source: Any) -> ErrorSource:
    """Return ``source`` if it can give an exception, so that a mistake shows before the agent runs."""
    if isinstance(source, type):
        build_error(source, "")
    elif not isinstance(source, BaseException) and not callable(source):
        raise TypeError(f"An error is an exception, its class, or a function that returns one, not {source!r}.")
    checked: ErrorSource = source
    return checked


def as_error_table(errors: object) -> dict[ErrorClass, ErrorSource]:
    """Return a tool's ``errors`` mapping, checked."""
    if errors is not None and not isinstance(errors, Mapping):
        raise TypeError(f"errors maps classes to exceptions, like {{'timeout': requests.Timeout}}, not {errors!r}.")
    table = {as_error_class(name): as_error_source(source) for name, source in (errors or {}).items()}
    for error_class in table:
        if error_class not in RAISING_ERRORS:
            raise ValueError(f"A {error_class.value!r} call raises no error of its own. Leave it out of errors=.")
    return table


def build_error(source: ErrorSource, message: str) -> BaseException:
    """Return the exception that ``source`` stands for."""
    if isinstance(source, BaseException):
        return source.with_traceback(None)
    error: object = None
    if isinstance(source, type):
        for args in ((), (message,)):  # The last that works is kept, so it has the message if it takes one.
            with suppress(TypeError):
                error = source(*args)
    else:
        error = source()
    if not isinstance(error, BaseException):
        raise TypeError(f"Can't make an exception from {source!r}. Pass a function of no arguments that returns one.")
    return error


def injected_error(tool: str, error_class: ErrorClass, source: ErrorSource | None) -> BaseException:
    """Return the exception for an injected failure: from ``source``, or the built-in one."""
    if source is None:
        source = _BUILT_IN[error_class]
    error = build_error(source, f"simulated {error_class} failure of {tool}")
    if isinstance(error, SimulatedFailure):
        error.tool = tool
        error.error_class = error_class
    return error


def class_of_status(status: int) -> ErrorClass | None:
    """Return the class that an HTTP status settles by itself."""
    if 500 <= status < 600:
        return ErrorClass.SERVER
    return {429: ErrorClass.RATE_LIMITED, 401: ErrorClass.UNAUTHORIZED}.get(status)


def classify(error: BaseException, table: Mapping[ErrorClass, ErrorSource]) -> ErrorClass | None:
    """Return the class of a real failure, if it has one."""
    status = status_of_error(error)
    if error_class := class_of_status(status):
        return error_class
    kinds = _STANDARD.copy()
    for name, source in reversed(list(table.items())):  # Of two classes with one type, the first wins.
        with suppress(Exception):  # A broken factory is reported when a fault needs it.
            sample = source
            if not isinstance(sample, BaseException):
                sample = build_error(source, "")
            if status_of_error(sample) in (0, status):  # One type may serve for every HTTP status.
                kinds[type(sample)] = name
    for kind in type(error).__mro__:
        if kind in kinds:
            return kinds[kind]
    return None


def status_of_error(error: Any) -> int:
    """Return the HTTP status that an exception carries, or 0."""
    for path in ("status_code", "response.status_code", "status"):
        with suppress(Exception):
            return operator.index(operator.attrgetter(path)(error))
    return 0
