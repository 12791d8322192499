"""Checks input against a pydantic model, and words each fault for whoever wrote the input."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from neta.base.errors import Refused
from neta.base.text import folded, one_line, unknown

Model = TypeVar("Model", bound=BaseModel)
FAULTS_SHOWN = 3


class Saved(BaseModel):
    """A part of a file that a person wrote. A known key is taken in any letter case; an unknown one is a fault."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = {folded(key): key for key in _fields(cls)}
        spelt: dict[str, Any] = {}
        for key, value in data.items():
            name = known.get(folded(key)) or str(key)
            if name in spelt:
                raise ValueError(f"'{name}' is given twice, in different spellings; keep one")
            spelt[name] = value
        return spelt


def validate(model: type[Model], data: object, source: str) -> Model:
    """`source` opens the message: a file's path, or a tool's name."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes its field go missing; the misspelling is the one to show first.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise Refused(f"{source}: " + " ".join(_explain(model, fault) for fault in faults[:FAULTS_SHOWN])) from error


def listed(value: object) -> object:
    """One string where a list of them belongs."""
    return [value] if isinstance(value, str) else value


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    path = [step for step in fault["loc"] if step != "[key]"]
    if fault["type"] == "extra_forbidden":
        return _at(path[:-1]) + unknown("field", str(path[-1]), _keys_at(model, path[:-1]))
    if fault["type"] == "missing":
        return f"{_at(path[:-1])}'{path[-1]}' is required."
    if fault["type"] == "value_error":
        return _at(path) + str(fault["ctx"]["error"]).rstrip(".") + "."
    wanted = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return f"{_at(path)}{wanted}; got {one_line(repr(fault['input']), 60)}."


def _at(path: list[str | int]) -> str:
    dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"{one_line(dotted.lstrip('.'))}: " if path else ""


def _keys_at(annotation: Any, path: list[str | int]) -> list[str]:
    """The keys of the model that `path` leads to, through lists, dictionaries and unions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = _fields(annotation)
        return _keys_at(fields.get(str(path[0])), path[1:]) if path else [key for key in fields if key[0] != "$"]
    if get_origin(annotation) in (list, tuple, dict):
        path = path[1:]
    return next((keys for inner in get_args(annotation) if (keys := _keys_at(inner, path))), [])
