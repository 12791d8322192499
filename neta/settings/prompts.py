"""Roles, flavors and charters: Markdown that the project overrides, then the user, then neta's own."""

from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.front_matter import front_matter
from neta.base.home import neta_home
from neta.base.text import one_line, unknown
from neta.settings.folders import entries, file_in, project_folders

SHIPPED = Path(__file__).resolve().parent.parent
# A wheel has roles and flavors inside the package; a checkout has them beside it.
TOP = SHIPPED if (SHIPPED / "roles").is_dir() else SHIPPED.parent
CHARTER_LIMIT = 8 << 20


@dataclass(frozen=True)
class Flavor:
    name: str
    description: str
    text: str


def shipped(name: str) -> str:
    return read_text(SHIPPED / "prompts" / f"{name}.md").strip()


# Read at once, so that an upgrade under a live session cannot take them away.
_ROLES = {file.stem: read_text(file) for file in sorted(TOP.glob("roles/*.md"))}
_FLAVORS = {file.parent.name: read_text(file) for file in sorted(TOP.glob("flavors/*/SKILL.md"))}
_CHARTER = shipped("charter")


class Prompts:
    def __init__(self, directory: Path, root: Path) -> None:
        self._root = root
        self._folders = project_folders(directory, root)

    def roles(self) -> dict[str, Path | str]:
        """Each role's file, or its text if it is one of ours."""
        files = [file for file in self._overlay("roles") if file.suffix.lower() == ".md" and file.name[0] != "."]
        return {**_ROLES, **{file.stem.lower(): file for file in files}}

    def role(self, name: str) -> str:
        roles = self.roles()
        if name not in roles:
            raise Refused(f"{unknown('role', name, roles)} A file .neta/roles/NAME.md adds one.")
        role = roles[name]
        return front_matter(role if isinstance(role, str) else self._read(role))[1]

    def flavors(self) -> list[Flavor]:
        found = ((folder.name.lower(), file_in(folder, "SKILL.md")) for folder in self._overlay("skills"))
        texts = {**_FLAVORS, **{name: self._read(file) for name, file in found if file}}
        return [_flavor(name, text) for name, text in texts.items()]

    def charter(self) -> str:
        """The project's charter, then the user's; without either, the default one."""
        project = next(filter(None, (file_in(folder, "CHARTER.md") for folder in self._folders)), None)
        files = {project: "project", file_in(neta_home(), "CHARTER.md"): "user"}
        texts = [(whose, self._read(file, CHARTER_LIMIT).strip()) for file, whose in files.items() if file]
        parts = [f"# The {whose}'s charter\n\n{text}" for whose, text in texts if text]
        if len(parts) == 2:
            parts.append("Where the two charters disagree, the project's holds.")
        return "\n\n".join(parts) or _CHARTER

    def _overlay(self, name: str) -> list[Path]:
        """Weakest first, so that a later entry replaces an earlier one of its name."""
        projects = [folder / ".neta" / name for folder in reversed(self._folders)]
        return [path for folder in (neta_home() / name, *projects) for path in entries(folder)]

    def _read(self, file: Path, limit: int = 1 << 20) -> str:
        # Else a cloned repository could have a private file sent to a model, by linking to it.
        in_project = self._root in file.parents and neta_home() not in file.parents
        if in_project and self._root not in file.resolve().parents:
            raise Refused(f"{file} is a link that leaves the project. Copy the file in, or keep it in {neta_home()}.")
        return read_text(file, limit)


def _flavor(name: str, text: str) -> Flavor:
    header, body = front_matter(text, comments=False)
    first_line = next((line.strip("# ") for line in body.splitlines() if line.strip("# ")), "")
    return Flavor(name, one_line(header.get("description") or first_line), text)
