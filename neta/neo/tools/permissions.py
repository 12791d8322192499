"""Whether an action may run, must be asked about, or is refused."""

from collections.abc import Awaitable, Callable
from typing import Literal

import anyio

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer
from neta.neo.base.messages import ToolUse
from neta.neo.config.model import MODES, Mode

Approve = Callable[[ToolUse, Action], Awaitable[Answer]]


class Permissions:
    def __init__(self, mode: Mode, locked: bool = False) -> None:
        self._mode: Mode = "read-only" if locked else mode
        self._locked = locked
        self._grants: set[tuple[str, str]] = set()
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
            self._grants.clear()
        self._mode = mode

    async def require(self, call: ToolUse, action: Action, approve: Approve) -> None:
        """Ask if the mode calls for it, and refuse what may not run."""
        why = f" ({action.why.rstrip('.')})" if action.why else ""
        if self._decide(call.name, action) == "ask":
            async with self._asking:
                answer = await approve(call, action)
            if answer == "no":
                raise Refused("Not run: the user declined. Do not try it another way; ask what they want instead.")
            if answer == "nobody":
                cure = "" if action.effect == "confirm" else " The user can allow changes with --yes."
                raise Refused(f"Not run: it needs approval{why}, and nobody is there to give it.{cure}")
            if answer == "always":
                self._grants.add((call.name, action.grant))
        if self._decide(call.name, action) == "refuse":  # after the asking too: the mode may have changed
            raise Refused(f"Not run: this session is read-only{why}.")

    def _decide(self, tool: str, action: Action) -> Literal["run", "ask", "refuse"]:
        if action.effect == "none" or (action.effect == "change" and self._mode == "auto"):
            return "run"
        if action.effect == "change" and self._mode == "read-only":
            return "refuse"
        return "run" if (tool, action.grant) in self._grants else "ask"
