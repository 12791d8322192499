"""One conversation, and the few things that can be done to it. `open_conversation` in assemble/ makes one."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.neo.base.events import Watcher
from neta.neo.base.messages import Image, User
from neta.neo.base.schema import Json, as_data
from neta.neo.core.background import BackgroundJobs
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.recording import Recording
from neta.neo.core.session_model import choice_of, return_to_model
from neta.neo.core.state import ConversationState
from neta.neo.core.turn import Turn
from neta.neo.history import compaction
from neta.neo.history.sessions import SavedSession
from neta.neo.prompt.library import discover
from neta.neo.prompt.skill_tool import offer_skills

if TYPE_CHECKING:  # the browser's libraries load only when it is on
    from neta.neo.tools.browser.tabs import Tabs
    from neta.neo.tools.mcp.servers import RunningServer


class Conversation(ConversationState):
    turn: Turn | None = None
    background: BackgroundJobs | None = None  # in a chat only
    browser: "Tabs | None" = None  # shared by the tool and /browser
    servers: "Sequence[RunningServer]" = ()  # of MCP

    def __post_init__(self) -> None:
        super().__post_init__()
        chosen = not {"provider", "model", "base_url"}.isdisjoint(self.setup.overrides)
        if not chosen and (self.setup.personal or self.setup.surface != "run"):
            self.warnings += filter(None, [return_to_model(self)])
        try:
            if self.permissions.project:
                self.permissions.project.read()
        except Refused as error:
            self.warnings.append(str(error))

    async def ask(
        self, text: str, watcher: Watcher, images: Sequence[Image] = (), undoable: bool = False
    ) -> TurnOutcome:
        """Run one turn. A provider's failure is an outcome; Refused means that it could not start or be saved."""
        # Under neta, git's trace is the hub's.
        recorded = undoable and self.config.undo and "NETA_WORKER_ID" not in os.environ
        recording = Recording(self, watcher) if recorded else None
        turn = self._begin(recording or watcher, recorded)
        try:
            return await turn.run(self.message(text, images))
        finally:
            try:
                if recording:
                    await recording.end_call()
            finally:
                self.turn = None

    def message(self, text: str, images: Sequence[Image] = ()) -> User:
        """A person's words as the model gets them, with the phase and the skills that they name."""
        text, phase = self.library.expand(encodable(text))
        self.phase = phase or self.phase
        if compaction.text_tokens(text) > self.context_size:
            raise Refused(
                f"The prompt is about {compaction.text_tokens(text):,} tokens, and context_tokens is "
                f"{self.context_size:,}. Shorten it, or put the material in a file."
            )
        return User(text, list(images))

    async def compact(self, watcher: Watcher) -> TurnOutcome:
        turn = self._begin(watcher)
        try:
            return await turn.run(None)
        finally:
            self.turn = None

    def cancel(self) -> None:
        """End the running turn, if there is one, with `stop` cancelled. The session stays whole."""
        if self.turn:
            self.turn.scope.cancel()

    def switch(self, session: SavedSession) -> None:
        """Go on in another session: `sessions.new()` or `sessions.resume(id)`."""
        self.session.close()
        self.session, self.phase = session, None
        self.warnings += filter(None, [return_to_model(self)])

    def keep_model(self) -> None:
        """After the person has changed it. A session in which nothing was said stays unsaved."""
        if self.session.messages:
            self.session.note_model(choice_of(self.config))

    def refresh_library(self) -> None:
        found = discover(self.workspace.root, self.layout.root, self.config)
        found.skills = {skill.name: skill for skill in self.built_in_skills} | found.skills
        self.warnings += [warning for warning in found.warnings if warning not in self.library.warnings]
        self.workspace.readable = [skill.folder for skill in found.skills.values() if skill.folder]
        self.library = found
        offer_skills(self.tools, found)

    @property
    def context_used(self) -> int:
        """An estimate, in tokens."""
        return self.turn.used if self.turn else self.frame()[1] + self.session.tokens

    def require_background(self) -> BackgroundJobs:
        if self.background is None:
            raise Refused("This works only in the shell and the full screen.")
        return self.background

    def require_writing(self, what: str) -> None:
        if self.permissions.mode == "read-only":
            cure = "Start Neo without --read-only." if self.permissions.locked else "Set permissions to ask or auto."
            raise Refused(f"{what} changes files, and this session is read-only. {cure}")

    def unattended_config(self) -> Json:
        """The config as it stands now, for another conversation that acts without asking."""
        return as_data(self.config) | {"permissions": "auto", "workspace": str(self.workspace.root)}

    async def aclose(self) -> None:
        await self.client.aclose()
        self.session.close()

    def _begin(self, watcher: Watcher, recorded: bool = False) -> Turn:
        if self.turn:
            raise Refused("A turn is already running in this session. Wait for it, or cancel it.")
        self.refresh_library()
        self.turn = Turn(self, watcher, recorded)
        return self.turn
