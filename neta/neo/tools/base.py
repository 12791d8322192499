"""A tool turns a call into an Action, which says what would happen before anything does."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base import schema
from neta.neo.base.actions import Action
from neta.neo.base.schema import Json
from neta.neo.tools.context import ToolContext

Arguments = TypeVar("Arguments")


class Tool(Struct):
    name: str
    description: str
    schema: Json
    prepare: Callable[[Json, ToolContext], Action]  # changes nothing; raises Refused
    parallel: bool = False  # it only reads, so its calls may run side by side
    guidance: str = ""  # its capability section: in the system prompt only while it is registered


def tool(
    name: str,
    description: str,
    arguments: type[Arguments],
    prepare: Callable[[Arguments, ToolContext], Action],
    *,
    parallel: bool = False,
    guidance: str = "",
) -> Tool:
    """A tool whose arguments are a Struct, which gives both the schema and the check."""

    def checked(given: Json, context: ToolContext) -> Action:
        stated = {key: value for key, value in given.items() if value is not None}
        return prepare(schema.parse(arguments, stated, name), context)

    return Tool(name, description, schema.schema(arguments), checked, parallel, guidance)


class ToolRegistry:
    def __init__(self, only: list[str] | None = None) -> None:
        """`only` is a profile's tool list; its names may hold wildcards."""
        self._tools: dict[str, Tool] = {}
        self._only = only

    def add(self, tools: Iterable[Tool]) -> None:
        from fnmatch import fnmatchcase

        for one in tools:
            if self._only is None or any(fnmatchcase(one.name, pattern) for pattern in self._only):
                self._tools[one.name] = one

    def remove(self, name: str) -> None:
        self._tools.pop(name, None)

    def get(self, name: str) -> Tool:
        if name not in self._tools:
            raise Refused(unknown("tool", name, self._tools))
        return self._tools[name]

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())
