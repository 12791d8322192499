"""Whether an action may run, must be asked about, or is refused."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Declined
from neta.neo.base.messages import ToolUse
from neta.neo.config.model import MODES, Mode
from neta.neo.tools.grants import Grant, ProjectGrants, allows, needed

Approve = Callable[[ToolUse, Action], Awaitable[Answer]]


class Offer(Struct):
    """What the answers `always` and `project` would allow."""

    grants: list[Grant]
    lasting: bool  # whether `project` may be answered

    def __str__(self) -> str:
        first = self.grants[0]
        if first.exactly and first.tool in ("shell", "web_fetch", "neta_exec"):
            return "this host" if first.tool == "web_fetch" else "this very command"
        return ", ".join(map(str, self.grants))


class Permissions:
    def __init__(self, mode: Mode, locked: bool, root: Path, project: ProjectGrants | None = None) -> None:
        """Without `project`, as for neta's workers, nothing that was allowed elsewhere spares a question."""
        self._mode: Mode = "read-only" if locked else mode
        self._locked, self._root, self.project = locked, root, project
        self.for_session: list[Grant] = []
        self._asking = anyio.Lock()

    @property
    def mode(self) -> Mode:
        return self._mode

    @property
    def locked(self) -> bool:
        """Read-only for good. Whatever starts another agent or loop must refuse while this holds."""
        return self._locked

    def set_mode(self, name: str) -> None:
        mode = next((mode for mode in MODES if mode == name), None)
        if mode is None:
            raise Refused(unknown("mode", name, MODES))
        if self._locked and mode != "read-only":
            raise Refused("This session was started with --read-only. Start another without that flag to write.")
        if mode != self._mode:
            self.for_session.clear()
        self._mode = mode

    def granted(self) -> list[tuple[Grant, str]]:
        """Each with how far it reaches."""
        lasting = self.project.read() if self.project else []
        return [(one, "this project") for one in lasting] + [(one, "this session") for one in self.for_session]

    def forget(self, grants: list[Grant]) -> None:
        self.for_session = [grant for grant in self.for_session if grant not in grants]
        if self.project and self.project.file.exists():
            self.project.change([], grants)

    def offer(self, call: ToolUse, action: Action) -> Offer:
        lasting = bool(self.project) and action.effect == "change"
        # What is remembered must do without this session's own grants.
        return Offer(needed(self._remembered(action), call.name, action, self._root), lasting)

    async def require(self, call: ToolUse, action: Action, approve: Approve) -> None:
        """Ask if the mode calls for it, and refuse what may not run."""
        why = f" ({action.why.rstrip('.')})" if action.why else ""
        if self.decide(call.name, action) == "ask":
            async with self._asking:
                answer = await approve(call, action)
            if isinstance(answer, Declined):
                raise Refused(f"Not run: the user declined, and said: {answer.reason}")
            if answer == "no":
                raise Refused("Not run: the user declined. Do not try it another way; ask what they want instead.")
            if answer == "nobody":
                cure = "" if action.effect == "confirm" else " The user can allow changes with --yes."
                raise Refused(f"Not run: it needs approval{why}, and nobody is there to give it.{cure}")
            if answer != "once":
                self._grant(self.offer(call, action), answer == "project")
        if self.decide(call.name, action) == "refuse":  # after the asking too: the mode may have changed
            raise Refused(f"Not run: this session is read-only{why}.")

    def decide(self, tool: str, action: Action) -> Literal["run", "ask", "refuse"]:
        if action.effect == "none" or (action.effect == "change" and self._mode == "auto"):
            return "run"
        if action.effect == "change" and self._mode == "read-only":
            return "refuse"
        return "run" if allows([*self.for_session, *self._remembered(action)], tool, action, self._root) else "ask"

    def _remembered(self, action: Action) -> list[Grant]:
        """Read each time, so that what one Neo forgets, all do. A damaged file allows nothing."""
        with suppress(Refused):
            return self.project.read() if self.project and action.effect == "change" else []
        return []

    def _grant(self, offer: Offer, remember: bool) -> None:
        if remember and offer.lasting and self.project:
            self.project.change(offer.grants, [])
        else:
            self.for_session += [grant for grant in offer.grants if grant not in self.for_session]
