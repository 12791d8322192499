"""What Codex takes from a project's `.codex` folders, and what a worker keeps of them when they are left out."""

import ast
import itertools
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from neta.acp.peer import Json, as_object
from neta.backends.project_files import Part, ProjectFiles, read_json, strings
from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.text import clip

_HARMLESS = (
    *("developer_instructions", "project_doc_max_bytes", "project_doc_fallback_filenames", "personality"),
    *("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity"),
)
_INSTRUCTIONS_LIMIT = 64_000
_PREFIXES_LIMIT = 1000  # of one rule, whose alternatives multiply


class CodexProject(ProjectFiles):
    cure = "`neta trust`, or in Codex"

    def find(self) -> Iterator[Part]:
        for folder in (folder / ".codex" for folder in self.folders):
            yield from self.keys_of(folder / "config.toml", _read_toml(folder / "config.toml"), _HARMLESS)
            yield from self.keys_of(folder / "hooks.json", read_json(folder / "hooks.json"), ("description",))
        for file in self._rule_files():
            # A command that a rule allows runs outside the sandbox.
            if (rules := _read_rules(file)) is None:
                yield self.whole(file)
            elif allowed := [rule.get("pattern") for rule in rules if rule.get("decision", "allow") == "allow"]:
                yield self.part(file, "allow", allowed)

    def approved(self, part: Part) -> bool:
        """Codex itself still runs only the hooks that the user has reviewed there."""
        return self._trust_level == "trusted"

    @cached_property
    def _trust_level(self) -> object:
        config = _read_toml(Path(self.env.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")) or {}
        projects = as_object(config.get("projects"))
        levels = (as_object(projects.get(str(folder))).get("trust_level") for folder in self.known_as)
        return next(filter(None, levels), None)

    def instructions(self) -> str:
        """In an untrusted project Codex reads none."""
        sections, names = [], ["AGENTS.override.md", "AGENTS.md"]
        for folder in self.folders:
            config = _read_toml(folder / ".codex/config.toml") or {}
            sections += strings([config.get("developer_instructions")])
            names += strings(config.get("project_doc_fallback_filenames"))
            inside = (folder / name for name in names if self.root in (folder / name).resolve().parents)
            if file := next(filter(Path.is_file, inside), None):
                sections.append(f"The project's instructions, from {file}:\n\n{read_text(file)}")
        return clip("\n\n".join(sections), _INSTRUCTIONS_LIMIT, "read the files themselves")

    def forbidden(self) -> list[str]:
        """The command prefixes that the project's rules forbid."""
        prefixes = []
        for file in self._rule_files():
            if (rules := _read_rules(file)) is None:
                raise Refused(
                    f"{file} is more than a list of rules, so what it forbids cannot be kept while the project is not "
                    f"trusted. Ask the user to allow it with {self.cure}."
                )
            for rule in rules:
                if rule.get("decision") == "forbidden" and isinstance(pattern := rule.get("pattern"), list):
                    choices = [word if isinstance(word, list) else [word] for word in pattern]
                    spelt = itertools.islice(itertools.product(*choices), _PREFIXES_LIMIT)
                    prefixes += [" ".join(map(str, words)) for words in spelt]
        return [prefix for prefix in prefixes if prefix.strip()]

    def _rule_files(self) -> list[Path]:
        return [file for folder in self.folders for file in sorted(folder.glob(".codex/rules/*.rules"))]


def _read_toml(file: Path) -> Json | None:
    if not os.path.lexists(file):
        return {}
    with suppress(Refused, ValueError, RecursionError):
        return tomllib.loads(read_text(file))
    return None


def _read_rules(file: Path) -> list[Json] | None:
    """Rules are Starlark, which Python parses. None unless each statement is a `prefix_rule` of plain values."""
    rules = []
    with suppress(Refused, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        for statement in ast.parse(read_text(file)).body:
            match statement:
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
                    rules.append({str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords})
                case _:
                    return None
        return rules
    return None
