"""Watches a LangGraph graph's checkpointer and store. Their calls are of the kind ``memory``."""

from collections.abc import Callable
from typing import Any

from .._libraries import hook
from .._tools.interceptor import watch_of
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a

_STORE_METHODS = ("get", "search", "put", "delete", "list_namespaces")
# Only reads. A graph writes twice a step, from other threads, and a write to the wrong place shows when it is read.
_CHECKPOINTER_METHODS = ("get_tuple", "list")
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def watch_memory(graph: Any, watches: Watches) -> bool:
    """Watch what a compiled graph remembers with, and tell whether it has any memory."""
    checkpointer, store = hook(graph, "checkpointer", "langgraph"), hook(graph, "store", "langgraph")
    has_checkpointer = is_a(checkpointer, "langgraph.BaseCheckpointSaver")
    has_store = is_a(store, "langgraph.BaseStore")
    if has_checkpointer and not watch_of(checkpointer.get_tuple):
        _watch(watches, "checkpointer", checkpointer, _CHECKPOINTER_METHODS, _checkpoint, _address)
    if has_store and not watch_of(store.get):
        # Such a store batches the calls of all its callers, each of which is recorded already.
        batch = () if is_a(store, "langgraph.AsyncBatchedBaseStore") else ("batch",)
        _watch(watches, "store", store, (*_STORE_METHODS, *batch), _items, None)
    return has_checkpointer or has_store


def _watch(
    watches: Watches,
    name: str,
    owner: Any,
    methods: tuple[str, ...],
    read_result: Callable[[Any], Any],
    bind: Callable[..., dict[str, Any]] | None,
) -> None:
    """Watch every instance of the owner's class, since a graph copies its checkpointer, and may be rebuilt."""
    for method in methods:
        forms = [hook(type(owner), each, "langgraph") for each in (method, f"a{method}")]
        options = WatchOptions(f"{name}.{method}", "memory")
        for spec in _hooks.watch_methods(watches, options, owner, forms, lambda other: True):
            spec.names.append(name)
            spec.read_result = read_result
            if bind is not None:
                spec.bind, spec.argument_names = bind, list(_ADDRESS)


def _address(checkpointer: Any, config: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Keep where a checkpoint is. The rest of a config reaches state that all callers share."""
    configurable = (config or {}).get("configurable", {})
    return {name: configurable.get(name) for name in _ADDRESS}


def _checkpoint(saved: Any) -> Any:
    if saved is None:
        return None
    return {"values": saved.checkpoint["channel_values"], "writes": [write[1:] for write in saved.pending_writes or ()]}


def _items(result: Any) -> Any:
    if isinstance(result, list):
        return [_items(each) for each in result]
    if is_a(result, "langgraph.Item"):
        return {"namespace": result.namespace, "key": result.key, "value": result.value}
    return result
