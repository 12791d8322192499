"""What people write for the model: instructions, skills, commands, phases and profiles."""

import re
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.front_matter import front_matter
from neta.base.text import one_line, outside_code, unknown
from neta.neo.config.model import Config, Phase, home
from neta.neo.prompt.files import HOLDERS, PromptFiles
from neta.neo.prompt.instructions import Instructions, standing
from neta.settings.folders import project_folders

DESCRIPTION_LIMIT = 1024
_QUOTED = r""""[^"]*"|'[^']*'"""
_INLINE = re.compile(r"(?<!\S)!`[^`\n]+`")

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


class Skill(Struct):
    name: str
    description: str
    body: str
    folder: Path | None = None
    for_model: bool = True  # else only a person invokes it, and the model is not told of it


class SavedCommand(Struct):
    description: str
    body: str


class Profile(Struct):
    body: str
    tools: list[str] | None


class Library(Struct):
    phases: dict[str, Phase] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    commands: dict[str, SavedCommand] = field(default_factory=dict)
    instructions: Instructions = field(default_factory=list)  # the outermost first
    warnings: list[str] = field(default_factory=list)

    @property
    def loadable(self) -> list[str]:
        """The skills that the model may load."""
        return [name for name, skill in self.skills.items() if skill.folder and skill.for_model]

    def expand(self, text: str) -> tuple[str, str | None]:
        """A prompt with the bodies that it invokes, by `$name` or a leading `/name`; and the phase that it starts."""
        leading = re.match(r"/([\w.-]+)(?:\s+|\Z)", text)
        name, rest = (leading[1], text[leading.end() :]) if leading else ("", "")
        if name in self.phases:
            rest, _ = self.expand(rest)
            return f'<phase name="{name}">\n{self.phases[name].prompt}\n</phase>\n\n{rest}'.rstrip(), name
        typed = text.partition('\n\n<file path="')[0]  # a $name in an attached file invokes nothing
        arguments = typed[len(name) + 1 :].strip()
        mentioned = re.findall(r"(?<![\w$])\$([\w-]+(?:\.[\w-]+)*)", typed)
        bodies = {one: rendered(self.skills[one]) for one in mentioned if one in self.skills}
        if name in self.commands:
            bodies[name] = f'<command name="{name}">\n{filled(self.commands[name].body, arguments)}\n</command>'
        elif skill := self.skills.get(name):  # a skill's scripts have a $1 of their own
            bodies[name] = rendered(replace(skill, body=skill.body.replace("$ARGUMENTS", arguments)))
        return "\n\n".join([text, *bodies.values()]), None


def filled(body: str, arguments: str) -> str:
    """`$1` is the first word, unless the command counts from `$0`. A word that was not given stays as written."""
    words = [word[1:-1] if re.fullmatch(_QUOTED, word) else word for word in re.findall(rf"{_QUOTED}|\S+", arguments)]
    first = 0 if re.search(r"\$0\b", outside_code(body)) else 1

    def value(found: re.Match[str]) -> str:
        if not (found[1] or found[2]):
            return arguments
        place = int(found[1]) if found[1] else int(found[2]) - first
        return words[place] if 0 <= place < len(words) else found[0]

    note = "\n[Each !`command` above has not been run. Run it to get its output.]" if _INLINE.search(body) else ""
    return re.sub(r"\$ARGUMENTS(?:\[(\d)\])?|\$(\d)(?!\d)", value, body) + note


def rendered(skill: Skill) -> str:
    place = f' folder="{skill.folder}"' if skill.folder else ""
    return f'<skill name="{skill.name}"{place}>\n{skill.body}\n</skill>'


def discover(directory: Path, root: Path, config: Config) -> Library:
    """A nearer folder wins over a farther one, and the project over the user."""
    files, folders = PromptFiles(root), project_folders(directory, root)[::-1]
    library = Library(instructions=standing(folders, files, config.other_agents_files), warnings=files.warnings)
    names = HOLDERS if config.other_agents_files else (home().name,)
    for holder in dict.fromkeys(folder / name for folder in (Path.home(), *folders) for name in names):
        for file in sorted(holder.glob("skills/*/SKILL.md")):
            if text := files.optional(file):
                header, body = front_matter(text)
                name = header.get("name", "")
                name = name if re.fullmatch(r"[\w.-]+", name) else "-".join(file.parent.name.split())
                for_model = header.get("disable-model-invocation", "").lower() not in ("true", "yes")
                library.skills[name] = Skill(name, _described(header, body), body, file.parent.resolve(), for_model)
        for name, file in _command_files(holder / "commands").items():
            if text := files.optional(file):
                header, body = front_matter(text)
                library.commands[name] = SavedCommand(_described(header, body), body)
    built_in = {name: phase for name, phase in PHASES.items() if name not in library.commands}
    library.phases = {name: phase for name, phase in (built_in | config.phases).items() if phase}
    return library


def profile(name: str, directory: Path, root: Path) -> Profile:
    holders = (home(), *(folder / ".neo" for folder in reversed(project_folders(directory, root))))
    files = {file.stem: file for holder in holders for file in sorted(holder.glob("agents/*.md"))}
    if name not in files:
        raise Refused(f"{unknown('agent profile', name, files)} A profile is a file: .neo/agents/NAME.md.")
    header, body = front_matter(PromptFiles(root).read(files[name]))
    if not body:
        raise Refused(f"{files[name]} is empty. Write the profile's instructions in it.")
    return Profile(body, re.findall(r"[\w*][\w*-]*", header["tools"]) if "tools" in header else None)


def _described(header: dict[str, str], body: str) -> str:
    return one_line(header.get("description") or body.lstrip("# ").partition("\n")[0], DESCRIPTION_LIMIT)


def _command_files(folder: Path) -> dict[str, Path]:
    """By the file's name. Where two folders hold the same name, the deeper one has its folder's in front."""
    found: dict[str, Path] = {}
    for file in (file for depth in range(3) for file in sorted(folder.glob("*/" * depth + "*.md"))):
        spellings = (file.stem, "-".join(file.relative_to(folder).with_suffix("").parts))
        short, long = (re.sub(r"[^\w.-]+", "-", spelling) for spelling in spellings)
        found[long if short in found else short] = file
    return found
