"""Turns the definitions of tools, as MCP, OpenAI, Anthropic and the agent frameworks write them, into operations."""

from collections.abc import Mapping
from typing import Any

from . import names
from .operations import Kind, Operation
from .schemas import unusable

_SCHEMA_NAMES = (
    "input_schema",
    "inputSchema",  # Second, since newer MCP releases warn when it is read.
    "parameters",
    "parameters_json_schema",  # Pydantic AI
    "params_json_schema",  # OpenAI Agents
    "tool_call_schema",  # LangChain. It leaves out the arguments that are injected.
)


def operations_of_tools(tools: Any) -> list[Operation]:
    """Return an operation for each definition, which is a mapping or an object."""
    listed = _part(tools, "tools") or tools  # An MCP client's reply holds the list.
    if isinstance(listed, str | Mapping) or not hasattr(listed, "__iter__"):
        raise TypeError(f"tools is a list of definitions, each with a name and a schema, not {tools!r:.80}.")
    operations: dict[str, Operation] = {}
    for position, definition in enumerate(listed):
        operation = _operation_of(definition, f"tools[{position}]")
        if operations.setdefault(operation.key, operation) is not operation:
            raise unusable(f"tools[{position}]", f"an earlier tool is named {operation.key!r} too")
    return list(operations.values())


def _operation_of(definition: Any, where: str) -> Operation:
    if _part(definition, "name") is None:
        definition = _part(definition, "function")  # OpenAI's chat completions.
    name = _part(definition, "name")
    if not isinstance(name, str) or not name:
        raise unusable(where, "it has no name. A tool is like {'name': 'get_note', 'inputSchema': {...}}")
    schema = _part(definition, *_SCHEMA_NAMES)
    if schema is not None and hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if schema is None and isinstance(definition, Mapping):
        schema = {}
    if not isinstance(schema, Mapping):
        raise unusable(f"{where}, {name}", "it has no JSON Schema under inputSchema, input_schema or parameters")
    operation = Operation("", name, body={"type": "object", "properties": {}, **schema})
    operation.declared_kind = _kind_of(definition, Operation("", name), schema)
    return operation


def _kind_of(definition: Any, named: Operation, schema: Mapping[str, Any]) -> Kind:
    if _part(_part(definition, "annotations"), "readOnlyHint", "read_only_hint"):
        return Kind.READ
    # A tool with no verb that takes only ids, such as order_status(order_id), answers a question.
    takes_only_ids = all(map(names.is_id, schema.get("properties") or ()))
    is_undoing = named.path.startswith("un")
    if named.kind is Kind.WRITE and takes_only_ids and named.words.isdisjoint(names.WRITING) and not is_undoing:
        if len(named.words) > 2 and names.words(named.path)[-1] in ("status", "detail", "info", "history", "summary"):
            return Kind.READ
        if not schema.get("properties"):
            return Kind.READ
    return named.kind


def _part(holder: Any, *spellings: str) -> Any:
    for name in spellings:
        value = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        if value is not None:
            return value
    return None
