"""Turns an OpenAPI 2, 3.0 or 3.1 document into operations."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from .operations import FORM, JSON, MULTIPART, PATH_PARAMETER, Operation, Parameter
from .schemas import Schemas, is_file, unusable

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_LOCATIONS = ("path", "query", "header", "cookie")


class Document:
    """An OpenAPI document. The host that it names is never used: ``send`` alone decides where requests go."""

    def __init__(self, content: object) -> None:
        if not isinstance(content, Mapping) or not isinstance(content.get("paths"), Mapping):
            raise unusable("the OpenAPI document", f"it has no 'paths' object. It starts {content!r:.80}")
        self._content = content
        self.schemas = Schemas(content)

    def base_path(self) -> str:
        """Return what comes before each path, such as ``/api/v1``."""
        base = str(self._content.get("basePath") or "")
        servers = self._content.get("servers")
        if isinstance(servers, list) and servers:
            server = self.schemas.follow(servers[0], "the document's servers[0]")
            url = str(server.get("url", ""))
            for name, variable in (server.get("variables") or {}).items():
                url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
            base = urlsplit(url).path
        return f"/{base.strip('./')}".rstrip("/")

    def operations(self) -> list[Operation]:
        """Return every operation with nothing but its method and path, so that one that is skipped is never read."""
        found = []
        for path, item in self._content["paths"].items():
            if str(path).startswith("x-"):
                continue
            if not str(path).startswith("/"):
                raise unusable(f"the document's path {path!r}", "it should start with a slash")
            item = self.schemas.follow(item, f"the document's path {path}")
            found += [Operation(method.upper(), path) for method in item if str(method).upper() in METHODS]
        return found

    def describe(self, operation: Operation) -> None:
        """Fill in what an operation takes."""
        where = f"the document's {operation.key}"
        item = self.schemas.follow(self._content["paths"][operation.path], where)
        entry = self.schemas.follow(item.get(operation.method.lower()), where)
        declared = {}
        for holder in (item, entry):
            listed = holder.get("parameters") or []
            if not isinstance(listed, list):
                raise unusable(where, "its parameters should be a list")
            for position, node in enumerate(listed):
                parameter = self.schemas.follow(node, f"{where}, parameters[{position}]")
                if "name" not in parameter or "in" not in parameter:
                    raise unusable(f"{where}, parameters[{position}]", "it needs a 'name' and an 'in'")
                declared[parameter["in"], parameter["name"]] = parameter
        for name in PATH_PARAMETER.findall(operation.path):
            declared.setdefault(("path", name), {"type": "string"})
        for (location, name), parameter in declared.items():
            if location in _LOCATIONS and (location != "path" or f"{{{name}}}" in operation.path):
                is_required = location == "path" or bool(parameter.get("required"))
                operation.parameters.append(Parameter(location, name, _schema_of(parameter), is_required))
        if "requestBody" in entry:
            self._describe_body(operation, entry["requestBody"], f"{where}, requestBody")
        else:
            _describe_old_body(operation, list(declared.values()))

    def _describe_body(self, operation: Operation, node: Any, where: str) -> None:
        content = self.schemas.follow(self.schemas.follow(node, where).get("content"), where)
        bodies = {
            kind.partition(";")[0].strip().replace("*/*", JSON): self.schemas.follow(each, where).get("schema") or {}
            for kind, each in content.items()
        }
        if MULTIPART in bodies and self._takes_a_file(bodies[MULTIPART], where):
            operation.media_type = MULTIPART
        elif bodies:
            operation.media_type = next((kind for kind in bodies if kind.endswith("json")), next(iter(bodies)))
        operation.body = bodies.get(operation.media_type)

    def _takes_a_file(self, body: Any, where: str) -> bool:
        for name, node in (self.schemas.plain(body, where).get("properties") or {}).items():
            schema = self.schemas.plain(node, where)
            if schema["type"] == "array":
                schema = self.schemas.plain(schema.get("items"), where)
            if is_file(schema) or is_file_shown_as_a_link(name, schema):
                return True
        return False


def is_file_shown_as_a_link(name: object, schema: Mapping[str, Any]) -> bool:
    """Tell an upload from Django REST framework, whose documents give it the type that it has in a reply."""
    is_named_so = str(name).lower().endswith(("file", "upload", "attachment", "document"))
    return is_named_so and schema.get("format") == "uri" and not schema.get("readOnly")


def _schema_of(parameter: dict[str, Any]) -> Any:
    """Return a parameter's schema. In OpenAPI 2 the parameter is its own."""
    schema = parameter.get("schema", parameter)
    if "example" in parameter and isinstance(schema, Mapping):
        return {**schema, "example": parameter["example"]}
    return schema


def _describe_old_body(operation: Operation, parameters: list[dict[str, Any]]) -> None:
    """OpenAPI 2 lists a body, or each field of a form, among the parameters."""
    form = {each["name"]: each for each in parameters if each.get("in") == "formData"}
    if form:
        required = [name for name, each in form.items() if each.get("required")]
        operation.body = {"type": "object", "properties": form, "required": required}
        operation.media_type = MULTIPART if any(map(is_file, form.values())) else FORM
    for parameter in parameters:
        if parameter.get("in") == "body":
            operation.body = parameter.get("schema") or {}
