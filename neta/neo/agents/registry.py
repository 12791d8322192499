"""A repository's agents on disk: a folder each, with its record and its lease."""

import itertools
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from neta.base.errors import Refused
from neta.base.files import private_folder, writing
from neta.base.text import one_line, unknown
from neta.neo.base.lease import Lease
from neta.neo.base.schema import Json
from neta.neo.base.stored import Stored, load_record, save_record
from neta.neo.config.model import home
from neta.neo.history.sessions import control_folders
from neta.repo.layout import Layout
from neta.repo.worktrees import Worktree

_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"


class Agent(Stored):
    name: str
    task: str
    session: str
    worktree: Worktree
    created: float
    state: Literal["running", "done", "failed", "stopped", "interrupted"] = "running"
    sandbox: str = "none"
    result: str = ""
    problem: str = ""
    usage: Json | None = None  # of its whole session


def own_folder(agent: Agent) -> Path:
    """For what its processes need outside its worktree."""
    return agent.worktree.folder.parent / ".own" / agent.session


def git_log_of(agent: Agent) -> Path:
    return own_folder(agent) / "git-commands"


class AgentRegistry:
    def __init__(self, layout: Layout) -> None:
        folders = control_folders(layout)
        self._folder = folders[0] / "agents"
        # Outside the repository: its tools do not see them, and one that loses its .git falls into no other.
        self.worktrees = next(folder for folder in folders if folder.parent == home() / "projects") / "worktrees"

    def folder(self, name: str) -> Path:
        return self._folder / name

    def lease(self, name: str) -> Lease:
        return Lease(self.folder(name) / "lease")

    def names(self) -> list[str]:
        return sorted(file.parent.name for file in self._folder.glob("*/agent.json"))

    def claim(self, wanted: str | None, is_free: Callable[[str], bool]) -> str:
        """Reserve a name; without a wish, the first of a1, a2 and so on that is free."""
        if wanted is not None and not re.fullmatch(_NAME, wanted.lower()):
            raise Refused(f"'{one_line(wanted, 80)}' cannot name an agent. Use up to 40 letters, digits, - and _.")
        numbered = filter(is_free, (f"a{number}" for number in itertools.count(1)))
        for name in [wanted.lower()] if wanted else numbered:
            with writing(self._folder), suppress(FileExistsError):
                (private_folder(self._folder) / name).mkdir(0o700)
                return name
        raise Refused(f"There is already an agent named {wanted}. Choose another name, or remove that one.")

    def get(self, name: str) -> Agent:
        name = name.lower()
        if name not in (names := self.names()):
            raise Refused(unknown("agent", name, names) + ("" if names else " There are none here."))
        # The lease is looked at before and after, or a run that begins or ends meanwhile would seem dead.
        held = self.lease(name).holder()
        agent = load_record(Agent, self.folder(name) / "agent.json")
        if agent is None:
            raise Refused(f"{name} has just been removed.")
        if agent.state == "running" and not (held or self.lease(name).holder()):
            agent.state, agent.problem = "interrupted", "The Neo that started it was killed."
        return agent

    def save(self, agent: Agent) -> None:
        save_record(agent, self.folder(agent.name) / "agent.json")

    def forget(self, name: str) -> None:
        with writing(self.folder(name)):
            shutil.rmtree(self.folder(name))
