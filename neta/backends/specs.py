"""What a backend is told when it is to work or lead, and what it answers."""

from dataclasses import dataclass, field
from pathlib import Path

from neta.acp.client import split_model
from neta.acp.peer import Json
from neta.base.files import write_private
from neta.base.home import own_command
from neta.base.prices import list_price
from neta.confine.bounds import Bounds
from neta.confine.sandbox import Sandbox

SERVER = "neta"  # the name of our MCP server, in every agent
EXEC_TOOL = "neta_exec"


@dataclass(frozen=True, kw_only=True)
class AgentPlace:
    """Where an agent runs."""

    directory: Path
    protected: list[Path]  # the working tree and its git directory
    scratch: Path
    folder: Path  # private to this agent, for the files that its backend writes
    session_folder: Path  # holds the reports and flavors that it may be pointed to
    sandbox: Sandbox
    env: dict[str, str]
    relay: list[str]  # the command of our MCP server; empty for none

    def read_only(self, argv: list[str], *also_writable: Path) -> list[str]:
        return self.sandbox.wrap(argv, self.protected, [self.scratch, *also_writable])

    def confined(self, argv: list[str]) -> list[str]:
        """With the rights of this agent's commands."""
        return self.read_only(argv)


@dataclass(frozen=True, kw_only=True)
class WorkerSpec(AgentPlace):
    """An agent driven over ACP: a worker, or the leader of `neta run`."""

    title: str
    writer: bool = False
    model: str | None = None
    deny: list[str] = field(default_factory=list)
    ask: list[str] = field(default_factory=list)
    bounds: Bounds | None = None  # of a confined writer

    @property
    def free(self) -> bool:
        return self.writer and not self.bounds

    def confined(self, argv: list[str]) -> list[str]:
        if self.bounds:
            return self.sandbox.bound(argv, self.bounds)
        return argv if self.writer else self.read_only(argv)

    def bounds_file(self) -> str:
        assert self.bounds
        return str(write_private(self.folder / "bounds.json", self.bounds.saved()))

    def file_check(self) -> list[str]:
        """The command of a hook that holds the agent's file tools to the bounds."""
        return own_command(self.bounds_file(), module="neta.backends.bounds_hook")


@dataclass(frozen=True, kw_only=True)
class LeaderSpec(AgentPlace):
    """A leader in its own interface."""

    instructions: Path
    tools: list[str]  # ours that are approved in advance
    conversation: str | None  # known from an earlier run
    prompted: bool  # and it has had a message, so it is to be resumed
    arguments: list[str]
    strict_mcp: bool
    interactive: bool


@dataclass(frozen=True)
class AgentCommand:
    argv: list[str]
    env: dict[str, str]
    session: Json = field(default_factory=dict)  # for a worker: more parameters of session/new and session/resume
    conversation: str | None = None  # for a leader whose conversation id is chosen in advance
    awaits_hub: bool = False  # a leader that asks its model nothing until the hub has answered it


@dataclass(frozen=True)
class Tokens:
    total: int
    input: int = 0  # all of it, the cached parts too
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def list_price(self, model: str) -> float | None:
        """In US dollars, for an agent that does not say. None if the model or the split of its tokens is unknown."""
        name, parts = split_model(model)[0].rpartition("/")[2], (self.input, self.output)
        return list_price(name, *parts, self.cache_read, self.cache_write) if any(parts) else None
