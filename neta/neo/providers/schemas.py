"""Somebody else's JSON Schema, in a form that providers take for a tool. Its server still checks each call."""

import re

from neta.acp.client import objects
from neta.acp.peer import as_object
from neta.neo.base.schema import Json

_UNIONS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = frozenset((*_UNIONS, "$ref", "enum", "const", "not", "if", "then", "else"))
_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_DEPTH = 5  # references may go round in a circle


def with_object_root(schema: Json) -> Json:
    """One object at the root, which offers the properties of every alternative. The same object if it is one."""
    if schema.get("type") == "object" and "properties" in schema and _NOT_AT_THE_ROOT.isdisjoint(schema):
        return schema
    merged, needs = _merged(schema, schema, _DEPTH), []
    for branch in (*objects(schema.get("anyOf")), *objects(schema.get("oneOf"))):
        needs.append(" and ".join(_merged(branch, schema, _DEPTH)["required"]))
    hint = f"Give {', or '.join(dict.fromkeys(needs))}." if len(set(needs)) > 1 and all(needs) else ""
    described = {"description": f"{schema.get('description', '')} {hint}".strip()} if hint else {}
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    return kept | {"type": "object"} | {key: value for key, value in merged.items() if value != []} | described


def _merged(schema: Json, root: Json, depth: int) -> Json:
    schema = _resolved(schema, root)
    properties, required = dict(as_object(schema.get("properties"))), _names(schema.get("required"))
    for union in _UNIONS if depth else ():
        branches = [_merged(branch, root, depth - 1) for branch in objects(schema.get(union))]
        offered: dict[str, list[object]] = {}
        for branch in branches:
            for name, value in branch["properties"].items():
                offered[name] = [*(other for other in offered.get(name, []) if other != value), value]
            everywhere = (n for n in branch["required"] if all(n in other["required"] for other in branches))
            required += branch["required"] if union == "allOf" else everywhere
        joint = "allOf" if union == "allOf" else "anyOf"
        properties = {name: {joint: ways} if ways[1:] else ways[0] for name, ways in offered.items()} | properties
    return {"properties": properties, "required": list(dict.fromkeys(required))}


def simplified(schema: object, root: Json | None = None, depth: int = _DEPTH) -> Json:
    """Only names, types, descriptions and choices of words: what the strictest server understands."""
    root = root or as_object(schema)
    given = _resolved(as_object(schema), root)
    ways = [_resolved(way, root) for union in _UNIONS for way in objects(given.get(union))]
    given = next((way for way in ways if way.get("type") != "null"), {}) | given
    stated = [kind for kind in _names(given.get("type")) or [str(given.get("type"))] if kind in _TYPES]
    kind = stated[0] if stated else "object" if "properties" in given else "array" if "items" in given else "string"
    simple: Json = {"type": kind}
    if isinstance(given.get("description"), str):
        simple["description"] = given["description"]
    words = [way.get("const") for way in ways] or given.get("enum") or [given.get("const")]
    if kind == "string" and _names(words) == words:
        simple["enum"] = words
    if kind == "array":
        simple["items"] = simplified(given.get("items"), root, depth - 1) if depth else {"type": "string"}
    if kind == "object":
        named = as_object(given.get("properties")) if depth else {}
        usable = [name for name in named if re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII)]
        simple["properties"] = {name: simplified(named[name], root, depth - 1) for name in usable}
        if required := [name for name in _names(given.get("required")) if name in usable]:
            simple["required"] = required
    return simple


def _resolved(schema: Json, root: Json) -> Json:
    if not isinstance(reference := schema.get("$ref"), str):
        return schema
    target = root if reference.startswith("#") else {}
    for step in reference.split("/")[1:]:
        target = as_object(target.get(step.replace("~1", "/").replace("~0", "~")))
    return target | schema


def _names(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
