"""The state of a working tree at one moment: its commit, and whatever differs from that commit."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.repo.capture import working_entries
from neta.repo.git import Git, GitFailed, find_git
from neta.repo.names import real, shown
from neta.repo.objects import ABSENT
from neta.repo.status import UNMERGED, Tracked, read_status

_ATTEMPTS = 3
_UNTRACKED = Tracked(ABSENT, ABSENT, None)


class Versions(NamedTuple):
    """A file's three entries, in the form that `objects` describes."""

    committed: str
    staged: str
    working: str


class Snapshot(BaseModel):
    """A stored format. Two are equal when nothing changed between them. Names are as `names.shown` gives them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    head: str | None = None  # None before the first commit
    branch: str | None = None  # None when HEAD is detached
    operation: str | None = None  # "merge", "rebase" and so on, while one is unfinished
    files: dict[str, Versions] = {}

    @property
    def dirty(self) -> list[str]:
        """The uncommitted paths, from the top of the repository."""
        return list(self.files)

    @property
    def unfinished(self) -> str | None:
        """The operation under way; conflicts with none, as `git stash pop` leaves them, count as a merge."""
        return self.operation or next(("merge" for file in self.files.values() if file.staged == UNMERGED), None)

    def by_path(self) -> dict[str, Versions]:
        return {real(name): versions for name, versions in self.files.items()}


def snapshot(directory: Path) -> Snapshot | None:
    """None outside a repository or without git; Refused when git cannot read the repository."""
    git = find_git(directory)
    return take(git) if git else None


def take(git: Git) -> Snapshot:
    for _ in range(_ATTEMPTS):
        status = read_status(git)
        try:
            working = working_entries(git, status)
        except (GitFailed, OSError) as error:  # most often a file that went away since the status
            failure = error
            continue
        files = {}
        for path in sorted(working):
            tracked = status.tracked.get(path, _UNTRACKED)
            files[shown(path)] = Versions(tracked.committed, tracked.staged, working[path])
        branch = status.branch and shown(status.branch)
        return Snapshot(head=status.head, branch=branch, operation=git.operation(), files=files)
    raise Refused(f"Cannot record the uncommitted files of {git.root}: {failure}") from failure
