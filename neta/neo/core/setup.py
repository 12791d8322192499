"""All that shapes a conversation besides the config files: the command line, or the program that starts it."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from neta.neo.base.schema import Json
from neta.neo.config.load import Loaded, load
from neta.neo.config.model import McpServer
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.keys import Keys

# chat: a person at the shell or the full screen. run: one task, unattended. acp: behind an editor, or neta.
Surface = Literal["chat", "run", "acp"]


class Setup(Struct):
    directory: Path
    surface: Surface = "run"
    overrides: Json = field(default_factory=dict)  # config keys, laid over the files
    config_file: Path | None = None
    profile: str | None = None
    resume: str | None = None  # an existing session, by any unambiguous prefix
    latest: bool = False  # go on with this folder's latest session
    personal: bool = False  # a person started it, and not neta, a schedule or a loop
    session_id: str | None = None  # exactly this session, new or not
    read_only: bool = False  # for good
    instructions_file: Path | None = None
    mcp_servers: list[McpServer] = field(default_factory=list)
    agents: bool = True  # whether the `agent` tool may be offered
    allow_exec: bool = False
    idle_command: list[str] = field(default_factory=list)
    first_prompt: str | None = None
    keys: Keys = field(default_factory=Keys)  # shared with every conversation that this one starts

    def load(self) -> Loaded:
        loaded = load(self.directory, PROVIDERS, self.overrides, self.config_file)
        if (self.read_only or loaded.config.permissions == "read-only") and not self.overrides.get("ralph"):
            loaded.config.ralph = False  # a file's standing wish for the loop would have every prompt refused
        return loaded

    @property
    def confirm_exec(self) -> bool:
        return self.surface == "chat" and not self.allow_exec
