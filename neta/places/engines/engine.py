"""What every kind of place does: start neta's far side with its stdio, and clear up after it."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from neta import __version__
from neta.base.errors import Refused
from neta.places.engines.clients import ClientFailed, ask
from neta.settings.model import PlaceSettings

FAR = "far"  # the hidden command that is neta's far side
# An engine's own deadline comes this much after the far side's, which ends gently and says why.
DEADLINE_MARGIN = 120
# Where `neta places NAME --install` puts neta, as the shell there spells it. Each version has its own folder.
INSTALLED = f"${{NETA_DIR:-$HOME/.neta}}/far/.installed/{__version__}"
# A login that runs one command often lacks the PATH of an interactive one.
USUAL_PATH = 'PATH="$PATH:$HOME/.local/bin"'
_OURS_FIRST = f'[ -x "{INSTALLED}/neta" ] && exec "{INSTALLED}/neta" {FAR}'


@dataclass(frozen=True)
class Label:
    """Says whose a container or a job is. Each part is lower-case letters and digits."""

    owner: str  # one neta home, so that a sweep leaves other people's alone
    session: str
    worker: str
    link: str = field(default_factory=lambda: os.urandom(3).hex())

    def __str__(self) -> str:
        return f"neta-{self.owner}-{self.session}-{self.worker}-{self.link}"

    @classmethod
    def read(cls, name: str) -> "Label | None":
        found = re.fullmatch("neta" + "-([a-z0-9]+)" * 4, name)
        return cls(*found.groups()) if found else None


class Engine:
    """Its methods raise Refused, with the cause and the cure."""

    start_seconds: float = 60  # until the far side answers, unless the settings say
    keeps_files = True  # from one link to the next
    scarce = False  # a link holds what other workers queue for, so it is closed while its writer is reviewed
    opens_at_once = 6  # a server drops connections when too many are logging in
    has_image = False  # if so, neta comes with that and cannot be installed

    def __init__(self, name: str, settings: PlaceSettings) -> None:
        self.name, self.settings = name, settings

    async def open(self, label: Label) -> list[str]:
        """Make what must exist first. Returns the command whose stdio is that of `neta far`."""
        return self.command(self._far_side())

    def _far_side(self) -> list[str]:
        steps = [USUAL_PATH, *([] if self.settings.program else [_OURS_FIRST]), 'exec "$@"']
        return ["sh", "-c", "; ".join(steps), "sh", self.settings.program or "neta", FAR]

    def command(self, argv: list[str]) -> list[str]:
        """The command that runs `argv` there, once."""
        raise NotImplementedError

    async def close(self, label: Label) -> None:
        """Remove whatever is left of a link. Called however it ended, and after a failed `open` too."""

    async def sweep(self, owner: str, abandoned: Callable[[Label], bool]) -> list[Label]:
        """Remove what this owner's ended links have left, and say what that was."""
        labels = filter(None, map(Label.read, await self._names(owner)))
        left = [label for label in labels if label.owner == owner and abandoned(label)]
        for label in left:
            await self.close(label)
        return left

    async def _names(self, owner: str) -> Iterable[str]:
        """Of the containers or jobs that exist. Other people's may be among them."""
        return []

    async def _ask(self, what: str, argv: list[str], stdin: bytes = b"") -> str:
        try:
            return await ask(what, argv, stdin)
        except ClientFailed as failure:
            raise Refused(f"For the place {self.name}, {failure} {self.cure(str(failure))}".strip()) from failure

    def cure(self, said: str) -> str:
        """For a link that ended before the far side answered. `said` is the end of what was printed."""
        return ""

    def installing(self) -> str:
        """The cure for a neta there that is missing, or of another version."""
        if self.settings.program:
            return f"Correct places.{self.name}.program, or remove it and run `neta places {self.name} --install`."
        return f"`neta places {self.name} --install` puts this version there."

    def by_hand(self, command: str) -> str:
        """How a person runs a command there that needs a terminal, such as an agent's login."""
        return f"Run there: {command}"


class Command(Engine):
    def command(self, argv: list[str]) -> list[str]:
        program, *arguments = self.settings.command or [""]
        return [os.path.expanduser(program), *arguments, *argv]
