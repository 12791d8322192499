"""What a person has allowed from now on: for this session, or for the project."""

import hashlib
import json
import os
import shlex
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import private_folder, read_text, write_private, writing
from neta.base.locks import locked
from neta.base.text import one_line
from neta.neo.base.actions import Action
from neta.neo.base.schema import as_data, build
from neta.neo.config.model import home
from neta.repo.layout import Layout

FORMAT = 1
FILE_LIMIT = 16 << 20
EDITS = "edit"  # stands for every tool that writes files


class Grant(Struct, frozen=True):
    tool: str
    exactly: str = ""  # the action's own `grant`
    prefix: tuple[str, ...] = ()  # of the shell's commands

    def __str__(self) -> str:
        if self.prefix:
            return f"`{shlex.join(self.prefix)} …`"
        if self.tool == "shell":
            return f"`{one_line(self.exactly, 200)}`"
        if self.tool == EDITS:
            return f"edits of {one_line(self.exactly)}" if self.exactly else "file edits"
        return one_line(f"{self.tool} {self.exactly}")


class ProjectGrants:
    """Kept in the user's own folder, by the repository's place, so that nothing in a clone can supply them."""

    def __init__(self, layout: Layout) -> None:
        self._project = str(layout.common_dir or layout.root)
        self.file = home() / "approvals" / f"{hashlib.sha256(os.fsencode(self._project)).hexdigest()[:32]}.json"

    def read(self) -> list[Grant]:
        if not os.path.lexists(self.file):
            return []
        try:
            document = json.loads(read_text(self.file, FILE_LIMIT))
            if document["format"] != FORMAT:
                raise Refused(f"{self.file} was written by a newer Neo. Upgrade neta to use it.")
            return build(list[Grant], document["grants"])
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"The approvals in {self.file} are damaged. Mend the file, or remove it.") from error

    def change(self, add: list[Grant], remove: list[Grant]) -> None:
        with writing(self.file), locked(private_folder(self.file.parent) / "lock"):
            grants = [as_data(grant) for grant in dict.fromkeys([*self.read(), *add]) if grant not in remove]
            write_private(self.file, json.dumps({"format": FORMAT, "project": self._project, "grants": grants}))


def allows(grants: list[Grant], tool: str, action: Action, root: Path) -> bool:
    if action.every_time:
        return False
    if _exact(tool, action, root) in grants:
        return True
    if action.command is None or not (known := [grant.prefix for grant in grants if grant.prefix]):
        return False
    from neta.neo.tools.prefixes import covers

    return covers(known, action.command, root)


def needed(grants: list[Grant], tool: str, action: Action, root: Path) -> list[Grant]:
    """What would allow this action and its like."""
    if action.command is None:
        return [_exact(tool, action, root)]
    from neta.neo.tools.prefixes import wanted

    more = wanted([grant.prefix for grant in grants if grant.prefix], action.command, root)
    return [Grant("shell", prefix=prefix) for prefix in more] or [_exact(tool, action, root)]


def _is_ordinary(path: Path, root: Path) -> bool:
    """What lies in .git can make a later, harmless command run anything."""
    return path.is_relative_to(root) and ".git" not in str(path.relative_to(root)).lower().split("/")


def _exact(tool: str, action: Action, root: Path) -> Grant:
    if action.kind == "edit":
        return Grant(EDITS, "" if all(_is_ordinary(path, root) for path in action.written) else str(action.path))
    return Grant(tool if action.command is None else "shell", action.grant)
