"""A tool turns a call into an Action, which says what would happen before anything does."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base import schema
from neta.neo.base.messages import Image
from neta.neo.base.schema import Json

if TYPE_CHECKING:
    from neta.neo.core.conversation import Conversation

Arguments = TypeVar("Arguments")

# none: runs in every mode. change: follows the mode. confirm: a person must allow it, in every mode.
Effect = Literal["none", "change", "confirm"]
Kind = Literal["read", "edit", "search", "execute", "fetch", "think", "other"]  # as ACP names them


@dataclass
class Output:
    text: str
    failed: bool = False
    images: list[Image] = field(default_factory=list)


@dataclass
class Diff:
    path: Path
    old: str | None  # None for a new file
    new: str

    def unified(self) -> str:
        import difflib

        old, new = (self.old or "").splitlines(), self.new.splitlines()
        return "\n".join(difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm=""))


@dataclass
class Action:
    title: str  # whole, and so possibly long: it is what a person approves
    run: Callable[[], Awaitable[Output | str]]  # raises Refused to fail with a message for the model
    effect: Effect = "change"
    kind: Kind = "other"
    path: Path | None = None
    diff: Diff | None = None
    why: str = ""  # what makes it a change, if that is not plain
    grant: str = ""  # what "always" allows besides the tool's name: this very command, say


@dataclass
class Tool:
    name: str
    description: str
    schema: Json
    prepare: Callable[[Json, "Conversation"], Action]  # changes nothing; raises Refused
    parallel: bool = False  # it only reads, so its calls may run side by side
    guidance: str = ""  # its capability section: in the system prompt only while it is registered


def tool(
    name: str,
    description: str,
    arguments: type[Arguments],
    prepare: Callable[[Arguments, "Conversation"], Action],
    *,
    parallel: bool = False,
    guidance: str = "",
) -> Tool:
    """A tool whose arguments are a dataclass, which gives both the schema and the check."""

    def checked(given: Json, conversation: "Conversation") -> Action:
        stated = {key: value for key, value in given.items() if value is not None}
        return prepare(schema.parse(arguments, stated, name), conversation)

    return Tool(name, description, schema.schema(arguments), checked, parallel, guidance)


class Registry:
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
