"""Where the files for the prompt may lie, and how they are read."""

import os
from pathlib import Path

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.files import read_text

FILE_LIMIT = 200_000
HOLDERS = (".claude", ".agents", ".neo")  # of skills and commands; a later one wins


class PromptFiles(Struct):
    root: Path
    warnings: list[str] = field(default_factory=list)

    def is_own(self, file: Path) -> bool:
        """The user's, and not a project's, though a project may lie in one of the user's folders."""
        holders = [Path.home() / name for name in HOLDERS]
        return any(
            file.is_relative_to(holder) and not (holder in self.root.parents and file.is_relative_to(self.root))
            for holder in holders
        )

    def in_project(self, file: Path) -> bool:
        """What lies in .git, such as a remote's token, is the person's and did not come with the project."""
        real = Path(os.path.realpath(file))
        return real.is_relative_to(self.root) and ".git" not in str(real.relative_to(self.root)).lower().split("/")

    def read(self, file: Path, own: bool = False) -> str:
        """A cloned project must not link one of the user's private files into the prompt."""
        if not (own or self.is_own(file) or self.in_project(file)):
            raise Refused(f"{file} links to a file outside the project. Copy it in, or put it under ~/.neo.")
        return read_text(file, FILE_LIMIT)

    def optional(self, file: Path, own: bool = False) -> str:
        try:
            return self.read(file, own).strip() if os.path.lexists(file) else ""
        except Refused as error:
            self.warnings.append(f"{error} It is left out.")
            return ""
