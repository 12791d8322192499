"""A conversation's parts, and what a turn works out from them."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from zlib import crc32

from msgspec import Struct, field

from neta.base.text import encodable
from neta.confine.processes import Processes
from neta.neo.base.events import Watcher
from neta.neo.base.messages import User
from neta.neo.config.model import Config
from neta.neo.core.setup import Setup
from neta.neo.history import compaction
from neta.neo.history.sessions import SavedSession, Sessions
from neta.neo.prompt import system
from neta.neo.prompt.library import Library, Skill
from neta.neo.providers import text_tool_calls
from neta.neo.providers.catalog import context_tokens
from neta.neo.providers.client import Client, ModelReply
from neta.neo.providers.wire import Block, Request
from neta.neo.tools.base import ToolRegistry
from neta.neo.tools.commands import Commands
from neta.neo.tools.context import ToolContext
from neta.neo.tools.known_files import KnownFiles
from neta.neo.tools.permissions import Permissions
from neta.neo.tools.workspace import WorkspaceBounds
from neta.repo.layout import Layout

RESULT_LIMIT = 60_000


async def _nobody_types() -> None:
    return None


class ConversationState(Struct, dict=True):
    setup: Setup
    config: Config  # live: a change takes effect with the next request
    config_files: list[Path]
    layout: Layout
    workspace: WorkspaceBounds
    client: Client
    permissions: Permissions
    tools: ToolRegistry
    sessions: Sessions
    session: SavedSession
    processes: Processes
    base_prompt: str = system.CORE
    library: Library = field(default_factory=Library)  # found afresh at the start of each turn
    built_in_skills: list[Skill] = field(default_factory=list)
    sections: list[Callable[[], str]] = field(default_factory=list)  # the last blocks of the system prompt
    warnings: list[str] = field(default_factory=list)  # not yet shown
    notes: list[str] = field(default_factory=list)  # for the next request
    phase: str | None = None
    interjection: Callable[[], Awaitable[User | None]] = _nobody_types  # the next line typed during the turn

    def __post_init__(self) -> None:
        self.commands = Commands()
        self.files = KnownFiles(lambda: self.session)

    @property
    def logs(self) -> Path:
        return self.workspace.logs / self.session.id

    def steer(self, note: str) -> None:
        """Add a note to the next request, of this turn or the next. It never causes a request."""
        self.notes.append(encodable(note))

    def take_warnings(self) -> list[str]:
        taken, self.warnings = self.warnings, []
        return taken

    async def consult(self, request: Request) -> ModelReply:
        """A request on the side, which is paid for but is no part of the conversation."""
        reply = await self.client.ask(request)
        self.session.spend(reply.spend)
        return reply

    def tool_context(self, watcher: Watcher) -> ToolContext:
        return ToolContext(
            self.workspace,
            self.layout,
            self.config,
            self.permissions,
            self.processes,
            self.result_limit,
            self.tools.names,
            watcher.approve,
            self.commands,
            self.files,
            self.logs,
        )

    def frame(self) -> tuple[Request, int]:
        """A request without its messages, and about how many tokens that is."""
        tools = list(self.tools)
        blocks = system.stable_blocks(self.base_prompt, self.tools, self.library, self.config.active_skills)
        if self.config.tool_calls == "text" and tools:
            blocks.append(Block(text_tool_calls.instructions(tools), stable=True))
            tools = []
        repository = self.layout.root if self.layout.git_dir else None
        blocks.append(system.environment(self.workspace.root, repository, self.permissions.mode == "read-only"))
        blocks += [Block(f"# Instructions from {file}\n{text}") for file, text in self.library.instructions]
        blocks += [Block(text) for section in self.sections if (text := section())]
        whole = "".join(block.text for block in blocks) + json.dumps([(t.name, t.description, t.schema) for t in tools])
        binding = f"{crc32(whole.encode(errors='replace')):08x}-{self.session.rewrites}"
        return Request(blocks, (), tools, self.session.id, binding), compaction.text_tokens(whole)

    @property
    def context_size(self) -> int:
        return context_tokens(self.config)

    @property
    def result_limit(self) -> int:
        """The characters that one result may have: about a quarter of the context at most."""
        return max(1500, min(RESULT_LIMIT, self.context_size))
