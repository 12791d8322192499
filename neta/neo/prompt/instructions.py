"""AGENTS.md and its like, with the files that they import."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from neta.base.text import outside_code
from neta.neo.config.model import home
from neta.neo.prompt.files import PromptFiles

DEEPEST = 5
MOST_FILES = 50
IMPORTED_LIMIT = 200_000  # characters, in all
_FOREIGN = {".git", "node_modules", "site-packages", "vendor"}  # a dependency's files instruct nobody
_IMPORT = re.compile(r"(?:(?<=\s)|(?<=[(*_])|\A)@((?:\\ |[^\s`])+)")

Instructions = list[tuple[Path, str]]


def standing(folders: Iterable[Path], files: PromptFiles, others: bool) -> Instructions:
    """The user's, then each folder's. `others` lets other agents' files stand in."""
    own = _first([home() / "AGENTS.md", *([Path.home() / ".claude/CLAUDE.md"] if others else [])])
    return _gathered([*own, *(file for folder in folders for file in _in_folder(folder, others))], files)


def further_down(workspace: Path, paths: Iterable[Path], files: PromptFiles, others: bool) -> Instructions:
    """Those of the folders between the workspace and these paths."""
    folders = (folder for path in paths for folder in (*reversed(path.parents), path) if workspace in folder.parents)
    own = [folder for folder in dict.fromkeys(folders) if _FOREIGN.isdisjoint(folder.relative_to(workspace).parts)]
    return _gathered([file for folder in own for file in _in_folder(folder, others)], files)


def _in_folder(folder: Path, others: bool) -> list[Path]:
    if not others:
        return _first([folder / "AGENTS.md"])
    shared = _first([folder / "AGENTS.md", folder / "CLAUDE.md", folder / ".claude/CLAUDE.md"])
    return shared + _first([folder / "CLAUDE.local.md"])


def _first(candidates: list[Path]) -> list[Path]:
    return [file for file in candidates if os.path.lexists(file)][:1]


def _gathered(starts: list[Path], files: PromptFiles) -> Instructions:
    found: Instructions = []
    seen: set[str] = set()
    imported: list[int] = []

    def take(file: Path, own: bool, depth: int) -> None:
        if (real := os.path.realpath(file)) in seen:
            return
        seen.add(real)
        if depth and not own and not files.in_project(file):
            files.warnings.append(f"{file} is imported from the project but lies outside it. It is left out.")
        elif depth > DEEPEST or (depth and (len(imported) >= MOST_FILES or sum(imported) > IMPORTED_LIMIT)):
            limits = f"{DEEPEST} deep, {MOST_FILES} files or {IMPORTED_LIMIT:,} characters"
            files.warnings.append(f"Imports stop at {limits}, so {file} is left out.")
        elif (text := files.optional(file, own)) and not (depth and re.search("[\0-\x08]", text)):
            found.append((file, text))
            imported.extend([len(text)] if depth else [])
            for target in _imports(text, Path(real).parent):
                take(target, own, depth + 1)

    for start in starts:
        take(start, files.is_own(start), 0)
    return found


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """An `@word` that names no file is a person, a decorator or a package."""
    for word in _IMPORT.findall(outside_code(text)):
        name = word.replace("\\ ", " ").replace("\0", "")
        for spelling in (name, name.partition("#")[0].rstrip(".,;:!?)*_")):
            if os.path.isfile(file := folder / os.path.expanduser(spelling)):
                yield Path(os.path.normpath(file))
                break
