"""The state of a working tree at one moment: its commit, and whatever differs from that commit."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.repo.capture import working_entries
from neta.repo.disk import lstat
from neta.repo.git import Git, GitFailed, find_git
from neta.repo.names import real, shown
from neta.repo.objects import ABSENT, is_blob
from neta.repo.status import UNMERGED, Status, Tracked, index_entries, overlooked, read_status

IGNORED_PATHS = 2_000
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

    version: Literal[1, 2] = 2  # 1 has nothing after `files`
    head: str | None = None  # None before the first commit
    branch: str | None = None  # None when HEAD is detached
    operation: str | None = None  # "merge", "rebase" and so on, while one is unfinished
    files: dict[str, Versions] = {}
    exact: dict[str, str] = {}  # of those files, and of the clean ones that are watched
    overlooked: list[str] = []  # where `git status` does not tell all
    ignored: dict[str, tuple[int, int, int]] = {}  # size, inode and date; never the content, which may be secret
    stashes: list[str] = []
    taken: float = 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot):
            return False
        parts = ("head", "branch", "operation", "files")
        return all(getattr(self, part) == getattr(other, part) for part in parts) and all(
            other.exact.get(name, version) == version for name, version in self.exact.items()
        )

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


def snapshot(directory: Path, since: Snapshot | None = None) -> Snapshot | None:
    """None outside a repository or without git; Refused when git cannot read the repository."""
    git = find_git(directory)
    return take(git, since) if git else None


def take(git: Git, since: Snapshot | None = None) -> Snapshot:
    """To compare it with an earlier one, give that: the same files are then watched, and none is searched for."""
    unseen = list(map(real, since.overlooked)) if since else overlooked(git)
    for _ in range(_ATTEMPTS):
        taken, status = time.time(), read_status(git)
        clean = _look_at(git, status, unseen)
        try:
            working, exact = working_entries(git, status, map(real, since.exact if since else ()))
        except (GitFailed, OSError) as error:  # most often a file that went away since the status
            failure = error
            continue
        files = {}
        for path in sorted(working):
            tracked = status.tracked.get(path, _UNTRACKED)
            if path not in clean or (working[path] != tracked.staged and is_blob(working[path])):
                files[shown(path)] = Versions(tracked.committed, tracked.staged, working[path])
        return Snapshot(
            head=status.head,
            branch=status.branch and shown(status.branch),
            operation=git.operation(),
            files=files,
            exact={shown(path): version for path, version in exact.items()},
            overlooked=list(map(shown, unseen)),
            ignored=_ignored(git, status.ignored),
            stashes=stashes(git),
            taken=taken,
        )
    raise Refused(f"Cannot record the uncommitted files of {git.root}: {failure}") from failure


def _look_at(git: Git, status: Status, paths: Sequence[str]) -> set[str]:
    """Add these to the status, as if they had changed. Returns the ones that it did not have."""
    added = set()
    for path, (staged, _) in index_entries(git, paths).items():
        known = status.tracked.get(path)
        if is_blob(staged) and not (known and known.working_mode):
            status.tracked[path] = Tracked(known.committed if known else staged, staged, staged[:6])
            added |= set() if known else {path}
    return added


def _ignored(git: Git, paths: list[str]) -> dict[str, tuple[int, int, int]]:
    nearest = sorted(paths, key=lambda path: path.count("/", 0, -1))[:IGNORED_PATHS]
    found = {path: lstat(f"{git.root}/{path}".removesuffix("/")) for path in nearest}
    return {shown(path): (file.st_size, file.st_ino, file.st_mtime_ns) for path, file in found.items() if file}


def stashes(git: Git) -> list[str]:
    log = git.common_dir / "logs/refs/stash"
    lines = log.read_bytes().splitlines()[-100:] if os.path.exists(log) else []
    return [words[1].decode() for words in map(bytes.split, lines) if len(words) > 1]
