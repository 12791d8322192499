"""What Claude Code takes from a project, and a worker's start without the parts that nobody has approved."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from neta.acp.peer import Json, as_object
from neta.backends import programs
from neta.backends.project_files import Part, ProjectFiles, read_json, strings
from neta.backends.specs import AgentCommand
from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.front_matter import front_matter
from neta.settings.documents import merge

_SERVERS = ".mcp.json"
_SETTINGS = ("settings.json", "settings.local.json")
_HARMLESS = (
    *("attribution", "includeCoAuthoredBy", "includeGitInstructions", "language", "claudeMdExcludes"),
    *("$schema", "permissions", "model", "effortLevel", "alwaysThinkingEnabled", "outputStyle", "respectGitignore"),
    *("enableAllProjectMcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers", "companyAnnouncements"),
)
_INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules")
_READ_THEM = (
    "A folder may hold a CLAUDE.md or CLAUDE.local.md that you have not been given. Read it before you work there. "
    "The project's skills are not loaded; you may read them in .claude/skills."
)
_STATE_LIMIT = 256 << 20  # it holds the history of every project


def config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").resolve()


class ClaudeProject(ProjectFiles):
    cure = "`neta trust`, or in Claude Code"

    def find(self) -> Iterator[Part]:
        for folder in self.folders:
            for file in (folder / ".claude" / name for name in _SETTINGS):
                yield from self.keys_of(file, read_json(file), _HARMLESS)
            servers = read_json(folder / _SERVERS)
            if servers is None:
                yield self.whole(folder / _SERVERS)
            for name, server in as_object((servers or {}).get("mcpServers", servers)).items():
                yield self.part(folder / _SERVERS, name, server)
        for file in sorted(self._definitions()):
            with suppress(Refused):
                if hooks := front_matter(read_text(file))[0].get("hooks"):
                    yield self.part(file, "hooks", hooks)

    def _definitions(self) -> set[Path]:
        """Skills and commands, which may bring hooks. A subfolder's are loaded once the agent works there."""
        folders = {folder / ".claude" for folder in self.folders}
        if self.root in self.folders and os.path.lexists(self.root / ".git"):
            listed = programs.ask(["git", "ls-files", "-z", "*/.claude/*"], self.env, self.root)
            names = listed.stdout.split("\0") if listed else []
            folders |= {self.root / name.partition("/.claude/")[0] / ".claude" for name in names if name}
        patterns = ("skills/*/SKILL.md", "commands/**/*.md")
        return {file for folder in folders for pattern in patterns for file in folder.glob(pattern)}

    def approved(self, part: Part) -> bool:
        if not any(record.get("hasTrustDialogAccepted") is True for record in self._records):
            return False
        if not _is_server(part):
            return True
        files = [folder / ".claude" / name for folder in self.known_as for name in _SETTINGS]
        choices = [*self._records, *(read_json(f) or {} for f in (*files, config_folder(self.env) / "settings.json"))]
        if any(part.key in strings(each.get("disabledMcpjsonServers")) for each in choices):
            return False
        return any(
            each.get("enableAllProjectMcpServers") is True or part.key in strings(each.get("enabledMcpjsonServers"))
            for each in choices
        )

    @cached_property
    def _records(self) -> list[Json]:
        state = read_json(Path(self.env.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"), _STATE_LIMIT)
        return [as_object(as_object((state or {}).get("projects")).get(str(folder))) for folder in self.known_as]

    def restrict(self, command: AgentCommand) -> AgentCommand:
        if not self.withheld:
            return command
        if all(map(_is_server, self.withheld)):
            return _with_options(command, {"settings": {"disabledMcpjsonServers": [p.key for p in self.withheld]}})
        # Leaving out the project's settings leaves out its instructions too, but those of an added folder are read.
        above = (self.directory, *self.directory.parents)
        instructed = [f for f in above if f != Path.home() and any((f / name).exists() for name in _INSTRUCTIONS)]
        ours = command.session["_meta"]["claudeCode"]["options"]["settings"]["permissions"]["deny"]
        settings = {"permissions": {"deny": [*ours, *self._deny_rules()]}}
        options = {
            "settingSources": ["user"],
            "additionalDirectories": list(map(str, instructed)),
            "settings": settings,
        }
        session = merge(_with_options(command, options).session, {"_meta": {"systemPrompt": {"append": _READ_THEM}}})
        return replace(
            command, env={**command.env, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}, session=session
        )

    def _deny_rules(self) -> Iterator[str]:
        for folder in self.folders:
            for document in (read_json(folder / ".claude" / name) or {} for name in _SETTINGS):
                for rule in strings(as_object(document.get("permissions")).get("deny")):
                    yield _anchored(rule, folder)


def under(folder: Path) -> str:
    """A folder in a permission rule. `?` stands in for characters that such a pattern would give a meaning."""
    return "/" + "".join("?" if character in "*[]()\\!#" else character for character in str(folder))


def _anchored(rule: str, folder: Path) -> str:
    """One slash means the project's folder only in the project's own files."""
    return re.sub(r"^(Read|Edit|Write)\(/(?!/)", lambda found: f"{found[1]}({under(folder)}/", rule)


def _is_server(part: Part) -> bool:
    return Path(part.file).name == _SERVERS and bool(part.key)


def _with_options(command: AgentCommand, options: Json) -> AgentCommand:
    return replace(command, session=merge(command.session, {"_meta": {"claudeCode": {"options": options}}}))
