"""A tool's JSON Schema, as small as it can be: every leader pays for it in every request."""

from typing import Any

from pydantic import BaseModel

_KEPT = ("type", "enum", "description", "required")


def tool_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    return _compact({**schema, "description": None}, schema.get("$defs", {}))


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without references and unions, which some providers refuse. The hub itself checks the limits."""
    if "anyOf" in schema:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return _compact({**schema["anyOf"][0], **rest}, definitions)
    if "$ref" in schema:
        target = definitions[schema["$ref"].rpartition("/")[2]]
        return _compact({**target, "description": schema.get("description")}, definitions)
    small = {key: schema[key] for key in _KEPT if schema.get(key)}
    if "properties" in schema:
        small["properties"] = {name: _compact(inner, definitions) for name, inner in schema["properties"].items()}
    if "items" in schema:
        small["items"] = _compact(schema["items"], definitions)
    return small
