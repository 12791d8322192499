"""Finds the changed files that decide what a check runs: its scripts, and the settings of the tools that it names.

Commands are followed by their words, through shell scripts, Makefiles and package.json, as those stood before.
"""

import configparser
import json
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import read_text
from neta.repo import objects
from neta.repo.git import Git
from neta.repo.objects import Edits

FOLLOWED_FILES = 50

# Tools, and their settings files in any folder. After "#" comes the only part of the file that counts.
_SETTINGS = {
    "make gmake": "Makefile makefile GNUmakefile *.mk",
    "just": "justfile Justfile .justfile",
    "task": "Taskfile.y*ml",
    "npm pnpm yarn bun": "package.json#scripts .npmrc bunfig.toml",
    "pytest py.test": "conftest.py pytest.ini .pytest.ini pytest.toml pyproject.toml#tool.pytest "
    "setup.cfg#tool:pytest tox.ini#pytest",
    "tox": "tox.ini tox.toml pyproject.toml#tool.tox",
    "nox": "noxfile.py",
    "coverage": ".coveragerc pyproject.toml#tool.coverage",
    "ruff": "ruff.toml .ruff.toml pyproject.toml#tool.ruff",
    "mypy": "mypy.ini .mypy.ini pyproject.toml#tool.mypy setup.cfg#mypy",
    "pyright": "pyrightconfig.json pyproject.toml#tool.pyright",
    "flake8": ".flake8 setup.cfg#flake8 tox.ini#flake8",
    "pylint": ".pylintrc pylintrc pyproject.toml#tool.pylint",
    "pre-commit": ".pre-commit-config.yaml",
    "jest": "jest.config.* jest.setup.* package.json#jest",
    "vitest": "vitest.config.* vitest.workspace.* vitest.setup.* vite.config.*",
    "mocha": ".mocharc* package.json#mocha",
    "playwright": "playwright.config.*",
    "eslint": "eslint.config.* .eslintrc* .eslintignore package.json#eslintConfig",
    "biome": "biome.json*",
    "tsc": "tsconfig*.json",
    "deno": "deno.json*",
    "cargo": "Cargo.toml#test Cargo.toml#lib Cargo.toml#lints Cargo.toml#workspace.members clippy.toml nextest.toml",
    "golangci-lint": ".golangci.*",
    "mvn mvnw": "pom.xml",
    "gradle gradlew": "build.gradle* settings.gradle*",
    "rake": "Rakefile *.rake",
    "rspec": ".rspec spec_helper.rb rails_helper.rb",
    "phpunit pest": "phpunit.xml*",
    "composer": "composer.json#scripts",
    "cmake ctest": "CMakeLists.txt CMakePresets.json",
}
_BY_TOOL = {tool: files.split() for tools, files in _SETTINGS.items() for tool in tools.split()}
_RECIPES = ("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "tox.ini", "package.json#scripts")
_RUNS_NEXT_WORD = re.compile(
    r"(?:ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|php|bun|run|env|exec|time|timeout|then|do|if"
)
_NAMES_SETTINGS = ("-c", "--config", "--config-file", "-f", "--file", "--project", "--rcfile")


def inputs_changed(git: Git, directory: Path, edits: Edits, commands: Sequence[str]) -> list[str]:
    if not edits:
        return []
    reach = _Reach(git, edits, {os.path.relpath(directory, git.root)}, set(), set())
    pending = list(commands)
    while pending:
        pending += reach.follow(pending.pop())
    return sorted(path for path in edits if path in reach.files or _alters(git, path, edits[path], reach.settings))


@dataclass
class _Reach:
    git: Git
    edits: Edits
    folders: set[str]  # where a command may be running
    files: set[str]
    settings: set[str]

    def follow(self, script: str) -> list[str]:
        """Note what a script uses, and return the scripts that it leads to."""
        further = []
        for line in re.split(r"[\n;&|()]+", re.sub(r"(?m)^\s*#.*", "", script)):
            words = re.findall(r"[\w./+:-]+", line.replace("--config=", "--config "))
            running = True
            for previous, word in zip(["", *words], words, strict=False):
                if previous in ("cd", "-C", "--prefix"):
                    self.folders |= set(self._paths(word)[:FOLLOWED_FILES])
                if running or previous in _NAMES_SETTINGS or word.endswith(".sh"):
                    further += [self._script(path) for path in self._paths(word) if self._is_new_file(path)]
                further += self._tool(word.rpartition("/")[2])
                passes_on = word.startswith("-") or word.isdigit() or f"{word}=" in line or f"={word}" in line
                running = bool(_RUNS_NEXT_WORD.fullmatch(word.rpartition("/")[2])) or (running and passes_on)
        return further

    def _tool(self, name: str) -> list[str]:
        self.settings.update(wanted := _BY_TOOL.get(name, ()))
        recipes = []
        for file, _, part in (setting.partition("#") for setting in wanted if setting in _RECIPES):
            for path in self._paths(file):
                if (mark := f"{path}#followed") not in self.settings:
                    self.settings.add(mark)
                    found = _part(path, self._earlier_text(path), part)
                    recipes += list(map(str, found.values())) if isinstance(found, dict) else [str(found or "")]
        return recipes

    def _paths(self, word: str) -> list[str]:
        relative = word.removeprefix(f"{self.git.root}/").lstrip("/")
        return sorted({os.path.normpath(os.path.join(folder, relative)) for folder in (*self.folders, ".")})

    def _is_new_file(self, path: str) -> bool:
        known = path in self.edits or (not path.startswith("..") and os.path.isfile(self.git.root / path))
        return known and path not in self.files

    def _script(self, path: str) -> str:
        self.files.add(path)
        text = self._earlier_text(path) if len(self.files) <= FOLLOWED_FILES else ""
        if not (path.endswith(".sh") or re.match(r"#!.*sh\b", text)):
            return ""
        self.folders.add(os.path.dirname(path) or ".")
        return text

    def _earlier_text(self, path: str) -> str:
        if path in self.edits:
            old = self.edits[path][0]
            return objects.read_texts(self.git, [old]).get(old, "")
        try:
            return read_text(self.git.root / path)
        except Refused:
            return ""  # absent, or no script


def _alters(git: Git, path: str, edit: tuple[str, str], settings: Iterable[str]) -> bool:
    name = path.rpartition("/")[2]
    parts = [part for pattern, _, part in (s.partition("#") for s in settings) if fnmatchcase(name, pattern)]
    if not parts or "" in parts:
        return bool(parts)
    texts = objects.read_texts(git, edit)
    old, new = (texts.get(version) for version in edit)
    return old is None or new is None or any(_part(path, old, part) != _part(path, new, part) for part in parts)


def _part(path: str, text: str, part: str) -> object:
    """One table of a settings file; the whole text where that cannot be told."""
    if not part or not text:
        return text or None
    found: object
    try:
        if path.endswith((".toml", ".json")):
            found = tomllib.loads(text) if path.endswith(".toml") else json.loads(text)
            for key in part.split("."):
                found = found.get(key) if isinstance(found, dict) else None
            return found
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections() if name.startswith(part)} or None
    except (ValueError, RecursionError, configparser.Error):
        return text
