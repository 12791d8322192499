"""An agent's tool call, gathered from the updates that describe it piece by piece."""

import shlex
from dataclasses import dataclass, field

from neta.acp.peer import Json, as_object


@dataclass
class ToolCall:
    kind: str = "other"
    title: str = ""
    status: str = "pending"
    input: Json = field(default_factory=dict)

    def absorb(self, update: Json) -> None:
        for name in ("kind", "title", "status"):
            if isinstance(value := update.get(name), str) and value:
                setattr(self, name, value)
        self.input = as_object(update.get("rawInput")) or self.input

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str | None:
        command = self.input.get("command", self.input.get("cmd"))
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return command if isinstance(command, str) and command else None
