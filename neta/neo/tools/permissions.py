"""Whether an action may run, must be asked about, or is refused."""

from typing import Literal

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.actions import Action
from neta.neo.config.model import MODES, Mode


class Permissions:
    def __init__(self, mode: Mode, locked: bool = False) -> None:
        self._mode: Mode = "read-only" if locked else mode
        self._locked = locked
        self._grants: set[tuple[str, str]] = set()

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

    def grant(self, tool: str, action: Action) -> None:
        self._grants.add((tool, action.grant))

    def decide(self, tool: str, action: Action) -> Literal["run", "ask", "refuse"]:
        if action.effect == "none" or (action.effect == "change" and self._mode == "auto"):
            return "run"
        if action.effect == "change" and self._mode == "read-only":
            return "refuse"
        return "run" if (tool, action.grant) in self._grants else "ask"
