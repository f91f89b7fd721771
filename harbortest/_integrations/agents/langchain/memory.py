"""Watches a LangGraph graph's checkpointer and store. Their calls are of the kind ``memory``."""

from collections.abc import Iterable
from typing import Any

from ...._tools.interceptor import watch_of
from ...._tools.spec import ToolSpec
from ...._tools.watch import Watches, WatchOptions
from ..tool_watches import is_a, watch_methods
from .library import LANGGRAPH

_STORE_METHODS = ("get", "search", "put", "delete", "list_namespaces")
# Only reads. A graph writes twice a step, from other threads, and a write to the wrong place shows when it is read.
_CHECKPOINTER_METHODS = ("get_tuple", "list")
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def watch_memory(graph: object, watches: Watches) -> bool:
    """Watch a compiled graph's checkpointer and store, and tell whether it has either."""
    checkpointer = LANGGRAPH.attribute(graph, "checkpointer")
    has_checkpointer = is_a(checkpointer, "langgraph.BaseCheckpointSaver")
    if has_checkpointer and not watch_of(checkpointer.get_tuple):
        for spec in _watch_class_of(checkpointer, "checkpointer", _CHECKPOINTER_METHODS, watches):
            spec.record_arguments_with(_address, list(_ADDRESS))
            spec.read_result = _checkpoint

    store = LANGGRAPH.attribute(graph, "store")
    has_store = is_a(store, "langgraph.BaseStore")
    if has_store and not watch_of(store.get):
        methods = list(_STORE_METHODS)
        # Such a store batches the calls of all its callers, each of which is recorded already.
        if not is_a(store, "langgraph.AsyncBatchedBaseStore"):
            methods.append("batch")
        for spec in _watch_class_of(store, "store", methods, watches):
            spec.read_result = _items
    return has_checkpointer or has_store


def _watch_class_of(owner: object, name: str, methods: Iterable[str], watches: Watches) -> list[ToolSpec]:
    """Watch every instance of the owner's class, since a graph copies its checkpointer, and may be rebuilt."""
    specs = []
    for method in methods:
        sync_and_async = [LANGGRAPH.attribute(type(owner), method), LANGGRAPH.attribute(type(owner), f"a{method}")]
        options = WatchOptions(f"{name}.{method}", "memory")
        specs += watch_methods(watches, options, owner, sync_and_async, is_like=lambda other: True)
    for spec in specs:
        spec.names.append(name)  # So that tools=["store"] names all its methods.
    return specs


def _address(checkpointer: object, config: Any, *args: object, **kwargs: object) -> dict[str, object]:
    """Keep where a checkpoint is. The rest of a config reaches state that all callers share."""
    configurable = (config or {}).get("configurable", {})
    return {name: configurable.get(name) for name in _ADDRESS}


def _checkpoint(saved: Any) -> object:
    if saved is None:
        return None
    writes = [write[1:] for write in saved.pending_writes or ()]  # Each starts with a task's id.
    return {"values": saved.checkpoint["channel_values"], "writes": writes}


def _items(result: Any) -> object:
    if isinstance(result, list):
        return [_items(item) for item in result]
    if is_a(result, "langgraph.Item"):
        return {"namespace": result.namespace, "key": result.key, "value": result.value}
    return result
