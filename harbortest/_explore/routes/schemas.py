"""Reads JSON Schema as documents really write it: with references, unions and recursion."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

_MOST_HOPS = 30
_CONTAINERS = ("object", "array")


class Schemas:
    """The schemas of one document, or of one tool."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root

    def follow(self, node: Any, where: str) -> dict[str, Any]:
        """Return what a node refers to, with what is written beside the reference. ``where`` is for an error."""
        for _ in range(_MOST_HOPS):
            if isinstance(node, bool) or node is None:
                return {}
            if not isinstance(node, Mapping):
                raise unusable(where, f"it should be an object, and is {node!r:.60}")
            if not isinstance(node.get("$ref"), str):
                return dict(node)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            target = self._look_up(node["$ref"], where)
            node = {**target, **beside} if isinstance(target, Mapping) else target
        raise unusable(where, "its $ref leads back to itself")

    def _look_up(self, reference: str, where: str) -> Any:
        if not reference.startswith("#"):
            raise unusable(where, f"its $ref {reference!r} is in another file. Bundle the document into one")
        node: Any = self._root
        for step in reference.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = {str(position): item for position, item in enumerate(node)}
            if not isinstance(node, Mapping) or key not in node:
                raise unusable(where, f"its $ref {reference!r} leads nowhere")
            node = node[key]
        return node

    def takes_null(self, node: Any, where: str) -> bool:
        """Tell whether a schema allows ``null``, as any version of OpenAPI writes that."""
        schema = self.follow(node, where)
        choices = [schema, *(schema.get("anyOf") or ()), *(schema.get("oneOf") or ())]
        types = [self.follow(choice, where).get("type") for choice in choices]
        return bool(schema.get("nullable")) or any("null" in each for each in types if isinstance(each, str | list))

    def plain(self, node: Any, where: str, depth: int = 0) -> dict[str, Any]:
        """Return a schema with one ``type``, and no reference or union at its top. Of a union, one choice is taken."""
        schema = self.follow(node, where)
        if depth > _MOST_HOPS // 5:  # A union that holds itself.
            return {"type": "null"}
        parts = [self.plain(part, where, depth + 1) for part in schema.pop("allOf", None) or ()]
        for keyword in ("anyOf", "oneOf"):
            choices = [self.plain(choice, where, depth + 1) for choice in schema.pop(keyword, None) or ()]
            if choices:
                parts.append(min(choices, key=_awkwardness))
        for part in parts:
            schema = _merged(part, schema)
        if not isinstance(schema.get("properties") or {}, Mapping):
            raise unusable(where, "its properties should be an object")
        schema["type"] = _type_of(schema)
        return schema


def _merged(part: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    merged = {key: value for key, value in part.items() if value != "any"} | schema
    if "properties" in part and "properties" in schema:
        merged["properties"] = {**part["properties"], **schema["properties"]}
    merged["required"] = [*required_of(part), *required_of(schema)]
    return merged


def _awkwardness(choice: dict[str, Any]) -> int:
    """Rank the choices of a union. One that can hold a canary is best."""
    if choice["type"] == "null":
        return 3
    if is_file(choice) or (choice["type"] == "string" and "enum" not in choice):
        return 0
    return 1 if choice["type"] in _CONTAINERS else 2


def _type_of(schema: dict[str, Any]) -> str:
    declared = schema.get("type")
    if isinstance(declared, list):
        declared = next((each for each in declared if each != "null"), "null")
    if isinstance(declared, str):
        return declared
    if "properties" in schema or "additionalProperties" in schema:
        return "object"
    if "items" in schema:
        return "array"
    return "any"


def required_of(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of an object's required properties. Some documents put a flag there instead."""
    required = schema.get("required")
    return list(required) if isinstance(required, list | tuple) else []


def is_file(schema: Mapping[str, Any]) -> bool:
    """Tell whether a schema stands for an upload, as any version of OpenAPI writes that."""
    return schema.get("type") == "file" or schema.get("format") == "binary" or "contentMediaType" in schema


def unusable(where: str, problem: str) -> ValueError:
    """Return the error for a document or a definition that can't be used."""
    return ValueError(f"Can't use {where}: {problem}.")
