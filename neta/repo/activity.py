"""Which git commands a writer's own processes ran, and when.

Git itself says so: it appends its trace events to the file that `marking` names. Unlike a mark in the reflog, this
changes nothing that the user or the writer can see, and `git switch -` goes on working.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from neta.repo.git import Git
from neta.repo.layout import find_layout

COMMITTING = ("commit", "commit-tree", "merge", "revert", "rebase", "cherry-pick", "am")
# The variables with which hook managers are turned off, and the values that do it.
HOOK_SWITCHES = {
    **dict.fromkeys(("SKIP", "LEFTHOOK_EXCLUDE", "HUSKY_SKIP_HOOKS", "OVERCOMMIT_DISABLE"), ".+"),
    **dict.fromkeys(("HUSKY", "LEFTHOOK"), "0|false"),
}
_EVENTS = re.compile(rb'\{"event":"(start|def_repo|def_param|cmd_name|child_start|child_exit|exit)"')
_LAST_MOMENT = 1  # seconds that a command which was killed may have run after its last event


@dataclass
class GitCommand:
    argv: list[str]
    # When it was at work itself. A hook or an editor can take minutes, in which others may commit.
    stretches: list[tuple[float, float]]
    name: str = ""
    hierarchy: str = ""  # such as pull/rebase/commit
    worktree: str = ""
    failed: bool = False
    ended: bool = False
    variables: dict[str, str] = field(default_factory=dict)  # those of HOOK_SWITCHES that were set
    waits_for: set[int] = field(default_factory=set)

    @property
    def amends(self) -> bool:
        return self.name == "commit" and any(word.startswith("--am") for word in self.argv)

    @property
    def replays(self) -> bool:
        """Whether its commits are copies of others."""
        return not {"rebase", "cherry-pick"}.isdisjoint(self.hierarchy.split("/"))

    @property
    def operands(self) -> list[str]:
        given = self.argv[self.argv.index(self.name) + 1 :] if self.name in self.argv else []
        return [word for word in given if not word.startswith("-")]

    @property
    def moves_stash(self) -> bool:
        return self.name == "stash" and self.operands[:1] not in (["list"], ["show"])

    def has_option(self, letters: str, *long: str) -> bool:
        """Short options may be run together, as in -qi."""
        words = [word.partition("=")[0] for word in self.argv]
        return any(word in long or (re.fullmatch(r"-\w+", word) and set(word) & set(letters)) for word in words)

    def may_touch(self, path: str) -> bool:
        """Going by the paths that it was given, if any."""
        words = [os.path.normpath(word) for word in self.operands if not word.startswith("HEAD")]
        return not words or any(word.endswith(".") or "*" in word or f"/{word}/" in f"/{path}/" for word in words)

    def absorb(self, event: dict[str, Any], moment: float) -> None:
        if not self.waits_for:
            self.stretches[-1] = (self.stretches[-1][0], moment)
        match event["event"]:
            case "def_repo":
                self.worktree = self.worktree or event.get("worktree", "")
            case "def_param":
                self.variables[event["param"]] = event["value"]
            case "cmd_name":
                self.name, self.hierarchy = event["name"], event["hierarchy"]
            case "child_start" if event.get("child_class") in ("hook", "editor"):
                self.waits_for.add(event["child_id"])
            case "child_exit" if event["child_id"] in self.waits_for:
                self.waits_for.remove(event["child_id"])
                self.stretches.append((moment, moment))
            case "exit":
                self.failed, self.ended = event["code"] != 0, True


def marking(log: Path) -> dict[str, str]:
    """For the environment of the processes whose commands are to be known."""
    options = {"EVENT": str(log), "EVENT_BRIEF": "0", "EVENT_NESTING": "1", "ENV_VARS": ",".join(HOOK_SWITCHES)}
    return {f"GIT_TRACE2_{name}": value for name, value in options.items()}


def read_activity(git: Git, log: Path, since: float = 0) -> list[GitCommand]:
    """The commands that ran in this repository, oldest first."""
    commands: dict[str, GitCommand] = {}
    with suppress(FileNotFoundError), log.open("rb") as lines:
        for line in filter(_EVENTS.match, lines):
            with suppress(ValueError, KeyError):  # a line that a full disk cut short
                event = json.loads(line.decode(errors="surrogateescape"))
                moment = datetime.fromisoformat(event["time"]).timestamp()
                if event["event"] == "start" and moment >= since:
                    commands[event["sid"]] = GitCommand(event["argv"], [(moment, moment)])
                commands[event["sid"]].absorb(event, moment)
    for command in (command for command in commands.values() if not (command.ended or command.waits_for)):
        command.stretches[-1] = (command.stretches[-1][0], command.stretches[-1][1] + _LAST_MOMENT)
    places = {command.worktree for command in commands.values()} - {""}
    here = {place for place in places if find_layout(Path(place)).common_dir == git.common_dir and os.path.isdir(place)}
    return [command for command in commands.values() if command.worktree in here]
