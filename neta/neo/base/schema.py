"""Checks JSON against a Struct, and describes the Struct to a model.

The check is msgspec's: importing pydantic would add a third to Neo's start, and making dataclasses a fifth.
"""

import re
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, fields

from neta.base.errors import Refused
from neta.base.text import folded, one_line, unknown

Json = dict[str, Any]
Shape = TypeVar("Shape")

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_SWITCH_WORDS = dict.fromkeys(("yes", "y", "on", "t", "1.0"), True) | dict.fromkeys(
    ("no", "n", "off", "f", "0.0"), False
)


UNLISTED = msgspec.Meta(title="unlisted")  # for `Annotated`: an argument that is understood, but not offered


def about(description: str | None = None, *, least: float | None = None) -> msgspec.Meta:
    """For `Annotated`: a description for the model, or a lower bound."""
    return msgspec.Meta(description=description, ge=least)


def parse(shape: type[Shape], data: object, source: str) -> Shape:
    """`source` opens the message of the Refused that a fault raises."""
    try:
        return build(shape, _respelt(shape, data, ""))
    except (ValueError, msgspec.ValidationError) as error:
        fault, _, place = str(error).partition(" - at `$")
        fault = re.sub(r"Object missing required field `(.*)`", r"'\1' is required", fault).rstrip(".")
        raise Refused(f"{source}: {one_line(place.strip('.`')) + ': ' if place.strip('`') else ''}{fault}.") from error


def checked(shape: type, data: object, source: str) -> Json:
    """Only the keys that `data` sets, spelt and typed as `shape` declares them."""
    typed = _stated(msgspec.to_builtins(parse(shape, data, source)), _respelt(shape, data, ""))
    # A grant of trust is a digest of this, in which 60 stays 60 only if all is written exactly; else it is 60.0.
    with suppress(msgspec.ValidationError):
        if typed == data:
            msgspec.convert(data, shape)
            typed = data
    return dict(typed)


def build(shape: type[Shape], data: object) -> Shape:
    """An instance from data that has been checked."""
    return msgspec.convert(data, shape, strict=False, dec_hook=lambda kind, text: kind(text))  # the hook makes a Path


def as_data(record: msgspec.Struct) -> Json:
    """A deep copy in JSON's types, which `build` takes back."""
    data: Json = msgspec.to_builtins(record, enc_hook=str)  # the hook meets a Path
    return data


def schema(kind: Any) -> Json:
    """JSON Schema, with nothing that a model does not need: it is paid for in every request."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return schema(inner[0]) | ({"description": inner[1].description} if inner[1].description else {})
    if origin in (Union, UnionType):
        options = [schema(option) for option in inner if option is not NoneType]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": schema(inner[0])}
    if origin is dict:
        return {"type": "object"}
    if not _fields(kind):
        return {} if kind is Any else {"type": _JSON_TYPES[kind]}
    properties = {one.name: schema(one.type) for one in _fields(kind) if UNLISTED not in get_args(one.type)}
    required = [one.name for one in _fields(kind) if one.required]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


@cache
def _fields(kind: Any) -> tuple[FieldInfo, ...]:
    return fields(kind) if isinstance(kind, type) and issubclass(kind, msgspec.Struct) else ()


def _respelt(kind: Any, value: Any, place: str) -> Any:
    """Keys, words and numbers as people and models write them. An unknown name is a fault, with the nearest one."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated or (origin in (Union, UnionType) and inner[1:] == (NoneType,)):
        return _respelt(inner[0], value, place)
    if origin is list and isinstance(value, list):
        return [_respelt(inner[0], item, f"{place}[{number}]") for number, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _respelt(inner[1], item, f"{place}.{key}") for key, item in value.items()}
    if isinstance(value, dict) and _fields(kind):
        known, spelt = {folded(one.name): one for one in _fields(kind)}, {}
        for key, item in value.items():
            if not (one := known.get(folded(key))):
                raise _fault(unknown("field", key, (one.name for one in _fields(kind))), place)
            if one.name in spelt:
                raise _fault(f"'{one.name}' is given twice, in different spellings; keep one", place)
            spelt[one.name] = _respelt(one.type, item, f"{place}.{one.name}")
        return spelt
    if origin is Literal and isinstance(value, str):
        if (word := value.strip().lower()) not in inner:
            raise _fault(f"Expected one of {', '.join(map(repr, inner))}, got {one_line(repr(value), 60)}", place)
        return word
    if kind is bool and isinstance(value, str | float):
        return _SWITCH_WORDS.get(str(value).lower(), value)
    if int in inner and isinstance(value, bool):
        return int(value)
    if kind in (int, float) and isinstance(value, str | bool):
        with suppress(ValueError):
            return float(value)
    return value


def _fault(text: str, place: str) -> ValueError:
    return ValueError(f"{text} - at `${place}`")  # as msgspec words it


def _stated(typed: Any, given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _stated(typed[key], item) for key, item in given.items()}
    return list(map(_stated, typed, given)) if isinstance(given, list) else typed
