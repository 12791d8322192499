"""What a tool call would do, said before it is done, and what came of it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from neta.neo.base.messages import Image

# none: runs in every mode. change: follows the mode. confirm: a person must allow it, in every mode.
Effect = Literal["none", "change", "confirm"]
Kind = Literal["read", "edit", "search", "execute", "fetch", "think", "other"]  # as ACP names them


class ToolOutput(Struct):
    text: str
    failed: bool = False
    images: list[Image] = field(default_factory=list)


class Diff(Struct):
    path: Path
    old: str | None  # None for a new file
    new: str

    def unified(self) -> str:
        import difflib

        old, new = (self.old or "").splitlines(), self.new.splitlines()
        return "\n".join(difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm=""))


class Action(Struct):
    title: str  # whole, and so possibly long: it is what a person approves
    run: Callable[[], Awaitable[ToolOutput | str]]  # raises Refused to fail with a message for the model
    effect: Effect = "change"
    kind: Kind = "other"
    path: Path | None = None
    diff: Diff | None = None
    why: str = ""  # what makes it a change, if that is not plain
    grant: str = ""  # what "always" allows besides the tool's name: this very command, say
    every_time: bool = False  # no standing approval spares the question
    so_far: Callable[[], str] = str  # its output, if it is stopped on the way
    command: str | None = None  # the line of shell that it runs in the workspace, if that is all it does

    @property
    def written(self) -> list[Path]:
        """Every file that a file tool writes or deletes. Undo keeps those that git does not see."""
        return [self.path] if self.kind == "edit" and self.path else []
