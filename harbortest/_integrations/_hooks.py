"""What the modules for agent frameworks share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import metadata
from typing import Any

from .._errors import HarborError
from .._tools.failures import ErrorSource, as_error_table
from .._tools.spec import ToolSpec
from .._tools.watch import EVERY_INSTANCE, Watches, WatchOptions


def hook(owner: Any, name: str, library: str) -> Any:
    """Return ``owner.name``, without which watching would miss calls. ``library`` is the name that pip knows."""
    try:
        return getattr(owner, name)
    except AttributeError:
        holder = getattr(owner, "__name__", type(owner).__name__)
        raise HarborError(
            f"watch() needs {holder}.{name}, which {library} {metadata.version(library)} doesn't have. "
            "Install a version that harbortest's extra for it allows, or watch your own functions instead."
        ) from None


def watch_tool(
    watches: Watches,
    options: WatchOptions,
    name: str,
    *functions: Any,
    instance: object = EVERY_INSTANCE,
    hide: Iterable[str] = (),
) -> list[ToolSpec]:
    """Watch the functions of one tool, such as its sync and async forms, under the name that the model sees."""
    options = replace(options, name=options.name or name, hide=(*options.hide, *hide))
    return [watches.add_function(each, options, instance=instance, shares_name=True) for each in functions]


def model_options(options: WatchOptions, errors: Mapping[Any, ErrorSource]) -> WatchOptions:
    """Return the options for a model: the shared name and its library's ``errors``, unless the user gave others."""
    table = as_error_table(errors) | as_error_table(options.errors)
    return replace(options, name=options.name or "model", kind="model", errors=table)


def watch_model(
    watches: Watches, options: WatchOptions, *methods: Any, errors: Mapping[Any, ErrorSource]
) -> list[ToolSpec]:
    """Watch a model's methods: bound ones for that instance only, a class's for every instance."""
    return [watches.add_function(each, model_options(options, errors), shares_name=True) for each in methods]


def refuse_name(target: object, options: WatchOptions) -> None:
    """Refuse ``name=`` for an object that stands for several tools, which would all get it."""
    if options.name is not None:
        raise ValueError(f"name= names one tool or model, not a whole {type(target).__name__}. Watch that one alone.")


def nothing_to_watch(target: object) -> ValueError:
    """Return the error for a framework's object in which no tool or model was found."""
    return ValueError(
        f"watch() found no tool or model in this {type(target).__name__}, so nothing would be recorded. "
        "Pass the tools, models or functions that it calls."
    )
