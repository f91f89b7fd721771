"""The ``tools=`` and ``errors=`` with which a test chooses its faults."""

from collections.abc import Collection, Iterable

from ..._arguments import several
from ..._errors import ToolNotFoundError, did_you_mean
from ..._tools.failures import ErrorClass, as_error_class, as_error_source
from ..account.account import Account
from ..scenario.scenario import Error
from .faults import SeenCall, calls_to_fail

NO_ERROR_APPLIES = (
    "None of errors= can apply to the recorded calls, so nothing was failed. 'slow' needs a run on virtual time, "
    "'cancelled' an async run, and 'cut_short' a stream, text or bytes."
)


class FaultChoices:
    """``tools`` and ``errors`` are ``None`` where the test has left the choice to the kit."""

    def __init__(self, tools: Iterable[object] | None, errors: Iterable[object] | None) -> None:
        self.tools = None if tools is None else [tool_name("tools", tool) for tool in several(tools)]
        self.errors = None if errors is None else _as_errors(errors)
        if self.tools == [] or self.errors == []:
            raise ValueError("With no tools or no errors there is nothing to inject. Pass None for all of them.")

    def targets(self, calls: list[SeenCall]) -> list[SeenCall]:
        """Return the calls that are to be failed."""
        if self.tools is None:
            return calls_to_fail(calls)
        return [seen for seen in calls if set(seen.call.spec.names) & set(self.tools)]

    def note_left_out(self, usual: list[SeenCall], account: Account) -> None:
        """Enter in the account what these choices leave out."""
        chosen = {seen.tool for seen in self.targets(usual)}
        if left_out := {seen.tool for seen in calls_to_fail(usual)} - chosen:
            account.note(f"tools= leaves out {', '.join(sorted(left_out))}.")
        if self.errors is not None:
            account.note("Only the errors in errors= were tried.")


def tool_name(option: str, tool: object) -> str:
    """Return the name of a tool that an option gives by its name or as its function."""
    name = tool if isinstance(tool, str) else getattr(tool, "__name__", None)
    if not isinstance(name, str):
        raise TypeError(f"{option}= takes the names of tools, not {tool!r}.")
    return str.__str__(name)


def refuse_uncalled(option: str, tool: str, called: Collection[str], caller: str) -> None:
    """Refuse a name in an option if no call had it, so that a misspelt one can't pass for checked."""
    if tool not in called:
        raise ToolNotFoundError(f"{option}= names {tool!r}, which {caller} never called.{did_you_mean(tool, called)}")


def _as_errors(errors: object) -> list[Error]:
    if errors is ErrorClass:
        return list(ErrorClass)
    return [_as_error(error) for error in several(errors)]


def _as_error(error: object) -> Error:
    if isinstance(error, type) and issubclass(error, BaseException):
        as_error_source(error)
        return error
    if isinstance(error, BaseException):
        raise TypeError(
            f"errors takes error classes and exception types: pass {type(error).__name__}, not an instance."
        )
    return as_error_class(error)
