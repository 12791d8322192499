"""One conversation: its parts, and the few things that can be done to it. `assemble.open_conversation` makes one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import crc32

import anyio

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.confine.processes import Processes
from neta.neo.base.events import Outcome, Watcher
from neta.neo.base.messages import Image, User
from neta.neo.config.model import Config
from neta.neo.core.setup import Setup
from neta.neo.core.turn import Turn
from neta.neo.history import compaction
from neta.neo.history.sessions import Session, Sessions
from neta.neo.prompt import system
from neta.neo.prompt.library import Library, Skill, discover
from neta.neo.providers import text_tool_calls
from neta.neo.providers.catalog import context_tokens
from neta.neo.providers.client import Client
from neta.neo.providers.wire import Block, Request
from neta.neo.tools.base import Registry
from neta.neo.tools.permissions import Permissions
from neta.neo.tools.workspace import Workspace
from neta.repo.layout import Layout

if TYPE_CHECKING:
    from neta.neo.core.background import Background
    from neta.neo.tools.browser.tabs import Tabs

RESULT_LIMIT = 60_000


@dataclass
class Conversation:
    setup: Setup
    config: Config  # live: a change takes effect with the next request
    config_files: list[Path]
    layout: Layout
    workspace: Workspace
    client: Client
    permissions: Permissions
    tools: Registry
    sessions: Sessions
    session: Session
    base_prompt: str = system.CORE
    processes: Processes = field(default_factory=Processes)
    library: Library = field(default_factory=Library)  # found afresh at the start of each turn
    built_in_skills: list[Skill] = field(default_factory=list)
    sections: list[Callable[[], str]] = field(default_factory=list)  # the last blocks of the system prompt
    warnings: list[str] = field(default_factory=list)  # not yet shown
    notes: list[str] = field(default_factory=list)  # for the next request
    phase: str | None = None
    turn: Turn | None = None
    background: "Background | None" = None  # in a chat only
    browser: "Tabs | None" = None  # shared by the tool and /browser

    async def ask(self, text: str, watcher: Watcher, images: Sequence[Image] = ()) -> Outcome:
        """Run one turn. A provider's failure is an Outcome; Refused means that the turn could not start or be saved."""
        turn = self._begin(watcher)
        try:
            text, phase = self.library.expand(encodable(text))
            self.phase = phase or self.phase
            if compaction.text_tokens(text) > self.context_size:
                raise Refused(
                    f"The prompt is about {compaction.text_tokens(text):,} tokens, and context_tokens is "
                    f"{self.context_size:,}. Shorten it, or put the material in a file."
                )
            return await turn.run(User(text, list(images)))
        finally:
            self.turn = None

    async def compact(self, watcher: Watcher) -> Outcome:
        turn = self._begin(watcher)
        try:
            return await turn.run(None)
        finally:
            self.turn = None

    def cancel(self) -> None:
        """End the running turn, if there is one, with `stop` cancelled. The session stays whole."""
        if self.turn:
            self.turn.scope.cancel()

    def steer(self, note: str) -> None:
        """Add a note to the next request, of this turn or the next. It never causes a request."""
        self.notes.append(encodable(note))

    def switch(self, session: Session) -> None:
        """Go on in another session: `sessions.new()` or `sessions.resume(id)`."""
        self.session.close()
        self.session, self.phase = session, None

    def take_warnings(self) -> list[str]:
        taken, self.warnings = self.warnings, []
        return taken

    def refresh_library(self) -> None:
        found = discover(self.workspace.root, self.layout.root, self.config)
        found.skills = {skill.name: skill for skill in self.built_in_skills} | found.skills
        self.warnings += [warning for warning in found.warnings if warning not in self.library.warnings]
        self.workspace.readable = [skill.folder for skill in found.skills.values() if skill.folder]
        self.library = found

    def frame(self) -> tuple[Request, int]:
        """A request without its messages, and about how many tokens that is."""
        tools = list(self.tools)
        blocks = system.stable_blocks(self.base_prompt, self.tools, self.library)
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
    def context_used(self) -> int:
        """An estimate, in tokens."""
        return self.turn.used if self.turn else self.frame()[1] + self.session.tokens

    @property
    def result_limit(self) -> int:
        """The characters that one result may have: about a quarter of the context at most."""
        return max(1500, min(RESULT_LIMIT, self.context_size))

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.processes.aclose()
            await self.client.aclose()
        self.session.close()

    def _begin(self, watcher: Watcher) -> Turn:
        if self.turn:
            raise Refused("A turn is already running in this session. Wait for it, or cancel it.")
        self.refresh_library()
        self.turn = Turn(self, watcher)
        return self.turn
