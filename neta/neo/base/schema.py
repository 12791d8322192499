"""Checks JSON against a dataclass, and describes the dataclass to a model.

Importing pydantic takes as long as the rest of Neo's start, so input that is exactly right skips it. Everything else
goes to pydantic, which forgives what it can and words the fault as the rest of neta does.
"""

from dataclasses import MISSING, Field, field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

Json = dict[str, Any]
Shape = TypeVar("Shape")

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def about(description: str = "", default: Any = MISSING, *, least: float | None = None) -> Any:
    """A dataclass field with a description for the model, or a lower bound."""
    return field(default=default, metadata={"description": description, "least": least})


def parse(shape: type[Shape], data: object, source: str) -> Shape:
    """`source` opens the message of the Refused that a fault raises."""
    return build(shape, checked(shape, data, source))


def checked(shape: type, data: object, source: str) -> Json:
    """The keys that `data` sets, spelt and typed as `shape` declares them."""
    if isinstance(data, dict) and fits(shape, data):
        return data
    return forgiven(shape, data, source)


def forgiven(shape: type, data: object, source: str) -> Json:
    from neta.settings.validation import validate

    return dict(validate(_model(shape), data, source).model_dump(exclude_unset=True))


def build(shape: type[Shape], data: Json) -> Shape:
    """An instance from data that has been checked."""
    declared = _fields(shape)
    return shape(**{name: _built(declared[name].type, value) for name, value in data.items()})


def fits(kind: Any, value: Any) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(fits(option, value) for option in inner)
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if origin is list:
        return isinstance(value, list) and all(fits(inner[0], item) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(fits(inner[1], item) for item in value.values())
    if is_dataclass(kind):
        declared = _fields(kind)
        return (
            isinstance(value, dict)
            and all(name in declared and _fits_field(declared[name], item) for name, item in value.items())
            and all(name in value for name, one in declared.items() if _required(one))
        )
    return kind is Any or type(value) is kind or (kind is float and type(value) is int)


def schema(kind: Any) -> Json:
    """JSON Schema, with nothing that a model does not need: it is paid for in every request."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = [schema(option) for option in inner if option is not type(None)]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": schema(inner[0])}
    if origin is dict:
        return {"type": "object"}
    if not is_dataclass(kind):
        return {} if kind is Any else {"type": _JSON_TYPES[kind]}
    properties = {
        name: schema(one.type) | ({"description": text} if (text := one.metadata.get("description")) else {})
        for name, one in _fields(kind).items()
    }
    required = [name for name, one in _fields(kind).items() if _required(one)]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _fields(shape: Any) -> dict[str, Field[Any]]:
    return {one.name: one for one in fields(shape)}


def _required(one: Field[Any]) -> bool:
    return one.default is MISSING and one.default_factory is MISSING


def _fits_field(one: Field[Any], value: Any) -> bool:
    least = one.metadata.get("least")
    return fits(one.type, value) and (least is None or value is None or value >= least)


def _built(kind: Any, value: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _built(next(option for option in inner if fits(option, value)), value)
    if origin is list:
        return [_built(inner[0], item) for item in value]
    if origin is dict:
        return {key: _built(inner[1], item) for key, item in value.items()}
    return build(kind, value) if isinstance(kind, type) and is_dataclass(kind) else value


@cache
def _model(shape: type) -> Any:
    import pydantic

    from neta.settings.validation import Saved

    declared: dict[str, Any] = {
        name: (_annotation(one.type), pydantic.Field(... if _required(one) else None, ge=one.metadata.get("least")))
        for name, one in _fields(shape).items()
    }
    return pydantic.create_model(shape.__name__, __base__=Saved, **declared)


def _annotation(kind: Any) -> Any:
    from pydantic import BeforeValidator

    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return Annotated[kind, BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)]
    if origin in (Union, UnionType):
        return Union[tuple(map(_annotation, inner))]  # noqa: UP007
    if origin in (list, dict):
        return origin[tuple(map(_annotation, inner))]
    return _model(kind) if isinstance(kind, type) and is_dataclass(kind) else kind
