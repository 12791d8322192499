"""What every kind of place does: start neta's far side with its stdio, and clear up after it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from neta.settings.model import PlaceSettings

FAR = "far"  # the hidden command that is neta's far side


@dataclass(frozen=True)
class Label:
    """Says whose a container or a job is. Each part is lower-case letters and digits."""

    owner: str  # one neta home, so that a sweep leaves other people's alone
    session: str
    worker: str
    link: str = field(default_factory=lambda: os.urandom(3).hex())

    def __str__(self) -> str:
        return f"neta-{self.owner}-{self.session}-{self.worker}-{self.link}"


class Engine:
    """Its methods raise Refused, with the cause and the cure."""

    start_seconds: float = 60  # until the far side answers, unless the settings say
    keeps_files = True  # from one link to the next
    opens_at_once = 6  # a server drops connections when too many are logging in

    def __init__(self, name: str, settings: PlaceSettings) -> None:
        self.name, self.settings = name, settings

    async def open(self, label: Label) -> list[str]:
        """Make what must exist first. Returns the command whose stdio is that of `neta far`."""
        return self.command([self.settings.program or "neta", FAR])

    def command(self, argv: list[str]) -> list[str]:
        """The command that runs `argv` there, once."""
        raise NotImplementedError

    async def close(self, label: Label) -> None:
        """Remove whatever is left of a link. Called however it ended, and after a failed `open` too."""

    async def sweep(self, owner: str, abandoned: Callable[[Label], bool]) -> list[Label]:
        """Remove what this owner's ended links have left, and say what that was."""
        return []

    def cure(self, said: str) -> str:
        """For a link that ended before the far side answered. `said` is the end of what was printed."""
        return ""


class Command(Engine):
    def command(self, argv: list[str]) -> list[str]:
        program, *arguments = self.settings.command or [""]
        return [os.path.expanduser(program), *arguments, *argv]
