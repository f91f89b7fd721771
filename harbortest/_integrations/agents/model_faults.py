"""How a watched model fails.

A provider's model is run, and its HTTP requests fail, so that its own library raises the error. Any other
model is taken to be scripted. It isn't run, and raises an error that its framework's module chooses.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..._http.delegating import HandedDownCall
from ..._snapshot.classes import class_names, is_users
from ..._tools.failures import ErrorSource, as_error_table
from ..._tools.spec import ToolSpec
from ..._tools.watch import Watches, WatchOptions


def model_options(options: WatchOptions, scripted_errors: Mapping[Any, ErrorSource]) -> WatchOptions:
    """Return a model's options. The test's own name and errors take the place of the defaults."""
    errors = as_error_table(scripted_errors) | as_error_table(options.errors)
    return options._replace(name=options.name or "model", kind="model", errors=errors)


def is_providers_model(model: object, base: str, scripted_modules: Collection[str]) -> bool:
    """Tell whether a model's class is, or extends, one that a library has written for a provider.

    ``base`` is the framework's model class, as ``"package.Class"``. ``scripted_modules`` are the modules, with
    all below them, in which the framework keeps its abstract and fake models.
    """
    library_classes = (kind for kind in type(model).__mro__ if base in class_names(kind) and not is_users(kind))
    nearest = next(library_classes, None)
    if nearest is None or class_names(nearest)[0] == base:
        return False
    return not any(f"{nearest.__module__}.".startswith(f"{module}.") for module in scripted_modules)


def fail_in_its_requests(
    watches: Watches, options: WatchOptions, spec: ToolSpec, speaks_http: Callable[[Any], bool]
) -> None:
    """Give a model's faults to its requests if ``speaks_http(model)``, unless ``options`` has the test's own error."""
    overridden = as_error_table(options.errors)

    def make_exchange(model: object, /, *args: object, **kwargs: object) -> HandedDownCall:
        return HandedDownCall(watches, lambda: speaks_http(model), overridden)

    spec.make_exchange = make_exchange
