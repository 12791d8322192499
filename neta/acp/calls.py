"""An agent's tool call, gathered from the updates that describe it piece by piece."""

import difflib
import shlex
from dataclasses import dataclass, field

from neta.acp.client import objects
from neta.acp.peer import Json, as_object

OUTPUT_KEPT = 4000


@dataclass
class ToolCall:
    kind: str = "other"
    title: str = ""
    status: str = "pending"
    input: Json = field(default_factory=dict)
    diffs: list[Json] = field(default_factory=list)
    output: str = ""  # the start of what its command printed, where that is streamed apart from its content
    name: str = ""  # the tool's own, if the agent gives it
    answer: str = ""  # the text of its latest content

    def absorb(self, update: Json) -> None:
        for name in ("kind", "title", "status", "name"):
            if isinstance(value := update.get(name), str) and value:
                setattr(self, name, value)
        self.input = as_object(update.get("rawInput")) or self.input
        parts = content if isinstance(content := update.get("content"), list) else []
        texts = [as_object(as_object(part).get("content")).get("text") for part in parts]
        self.answer = "\n".join(text for text in texts if isinstance(text, str)).strip() or self.answer
        self.diffs = [part for part in objects(update.get("content")) if part.get("type") == "diff"] or self.diffs
        printed = as_object(as_object(update.get("_meta")).get("terminal_output_delta")).get("data")
        if isinstance(printed, str):
            self.output += printed[: OUTPUT_KEPT - len(self.output)]

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str | None:
        command = self.input.get("command", self.input.get("cmd"))
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return command if isinstance(command, str) and command else None


def unified_diff(path: str, old: str, new: str, lines: int | None = None) -> str:
    """Of the first so many lines."""
    return "\n".join(
        difflib.unified_diff(old.splitlines()[:lines], new.splitlines()[:lines], path, path, n=2, lineterm="")
    )
