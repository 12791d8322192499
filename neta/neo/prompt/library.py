"""What people write for the model: AGENTS.md, skills, phases and profiles."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.front_matter import front_matter
from neta.base.text import one_line, unknown
from neta.neo.config.model import Config, Phase, home
from neta.settings.places import project_folders

FILE_LIMIT = 200_000

PHASES = {
    "plan": Phase(
        "Plan this work and change nothing. Read the code that it touches, then give the steps in order, the files "
        "that each changes, the risks, and how the result will be checked.",
        "Work out an approach without changing anything",
    ),
    "build": Phase(
        "Carry out this work, following the plan if there is one. Go in small steps, run the checks after each, and "
        "end with what changed and what you ran.",
        "Implement it and check it",
    ),
    "review": Phase(
        "Review this, or the uncommitted changes if nothing is named, and change nothing. Report real faults first, "
        "each with its file, its line and a way to show it. If you find none, say so.",
        "Look for faults in a change",
    ),
}


@dataclass
class Skill:
    name: str
    description: str
    body: str
    folder: Path | None = None


@dataclass
class Profile:
    body: str
    tools: list[str] | None


@dataclass
class Library:
    phases: dict[str, Phase] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    instructions: list[tuple[Path, str]] = field(default_factory=list)  # the outermost first
    warnings: list[str] = field(default_factory=list)

    def expand(self, text: str) -> tuple[str, str | None]:
        """A prompt with the bodies that it invokes, by `$name` or a leading `/name`; and the phase that it starts."""
        leading = re.match(r"/([\w.-]+)(?:\s+|\Z)", text)
        name = leading[1] if leading else ""
        if leading and name in self.phases:
            rest, _ = self.expand(text[leading.end() :])
            return f'<phase name="{name}">\n{self.phases[name].prompt}\n</phase>\n\n{rest}'.rstrip(), name
        invoked = dict.fromkeys([name, *re.findall(r"(?<![\w$])\$([\w-]+(?:\.[\w-]+)*)", text)])
        return "\n\n".join([text, *(rendered(self.skills[one]) for one in invoked if one in self.skills)]), None


def rendered(skill: Skill) -> str:
    place = f' folder="{skill.folder}"' if skill.folder else ""
    return f'<skill name="{skill.name}"{place}>\n{skill.body}\n</skill>'


def discover(directory: Path, root: Path, config: Config) -> Library:
    """A nearer folder wins over a farther one, and the project over the user."""
    library = Library({name: phase for name, phase in (PHASES | config.phases).items() if phase})
    folders = project_folders(directory, root)[::-1]
    for file in dict.fromkeys((home() / "AGENTS.md", *(folder / "AGENTS.md" for folder in folders))):
        if text := _optional(file, root, library.warnings):
            library.instructions.append((file, text))
    for holder in dict.fromkeys((home(), *(folder / ".neo" for folder in folders))):
        for file in sorted(holder.glob("skills/*/SKILL.md")):
            if text := _optional(file, root, library.warnings):
                header, body = front_matter(text)
                name = header.get("name", "")
                name = name if re.fullmatch(r"[\w.-]+", name) else "-".join(file.parent.name.split())
                description = one_line(header.get("description") or body.lstrip("# ").partition("\n")[0], 300)
                library.skills[name] = Skill(name, description, body, file.parent.resolve())
    return library


def profile(name: str, directory: Path, root: Path) -> Profile:
    holders = (home(), *(folder / ".neo" for folder in reversed(project_folders(directory, root))))
    files = {file.stem: file for holder in holders for file in sorted(holder.glob("agents/*.md"))}
    if name not in files:
        raise Refused(f"{unknown('agent profile', name, files)} A profile is a file: .neo/agents/NAME.md.")
    header, body = front_matter(_contained(files[name], root))
    if not body:
        raise Refused(f"{files[name]} is empty. Write the profile's instructions in it.")
    return Profile(body, re.findall(r"[\w*][\w*-]*", header["tools"]) if "tools" in header else None)


def _contained(file: Path, root: Path) -> str:
    """A cloned project must not link one of the user's private files into the prompt."""
    if not file.is_relative_to(home()) and not Path(os.path.realpath(file)).is_relative_to(root):
        raise Refused(f"{file} links to a file outside the project. Copy it in, or put it under ~/.neo.")
    return read_text(file, FILE_LIMIT)


def _optional(file: Path, root: Path, warnings: list[str]) -> str:
    try:
        return _contained(file, root).strip() if os.path.lexists(file) else ""
    except Refused as error:
        warnings.append(f"{error} It is left out.")
        return ""
