"""Who changed the files of a shared checkout, told from when they changed."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from neta.repo.changes import Changes, changes_between
from neta.repo.disk import lstat
from neta.repo.git import Git
from neta.repo.names import folders_above
from neta.repo.snapshot import Snapshot
from neta.repo.unseen import moved_in
from neta.repo.work import Chains, chains_of, joined

_ALWAYS = 1e18


def in_operation(snapshot: Snapshot) -> set[str]:
    """The files that an unfinished merge, rebase or the like has staged."""
    files = snapshot.by_path() if snapshot.unfinished not in (None, "bisect") else {}
    return {path for path, file in files.items() if file.staged != file.committed}


class Evidence(BaseModel):
    """A stored format, gathered from one snapshot to the next. Its paths are real ones, which only `json` can carry."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    last: Snapshot
    quiet: list[tuple[float, float]] = []  # since `last`, the times in which nothing of the writer's could write
    heads: list[str | None] = []  # where HEAD was at the snapshots before `last`, while on the branch of that one
    own: Chains = {}  # all that may be the writer's
    head_moves: dict[str, list[tuple[str, str]]] = {}  # how those files changed in HEAD at the same times
    others: dict[str, bool] = {}  # files that somebody else changed, and whether that was the last change to them
    by_checks: list[str] = []  # files that appeared while the host's checks ran
    arrived: list[str] = []  # new files that look as if they were moved here
    named: list[str] = []  # the paths in the writer's tool calls
    doubtful: list[str] = []  # its files that changed again while the checks ran

    def quiet_from(self, moment: float) -> None:
        self.quiet.append((moment, _ALWAYS))

    def advance(self, git: Git, now: Snapshot) -> None:
        changes = self._changes_until(git, now)
        edits = changes.working
        created = (path for path, edit in edits.items() if not edit.old)
        self.arrived = sorted({*self.arrived, *moved_in(git, self.last, now, created)})
        self._sort(changes, {path for path in edits if self._changed_in_quiet(git.root, path)}, now)

    def advance_over_checks(self, git: Git, now: Snapshot) -> None:
        """The writer was not at work. Yet a check that formats its files must not keep them from being undone."""
        changes = self._changes_until(git, now)
        edits = changes.working
        self.by_checks = sorted({*self.by_checks, *(now.by_path().keys() - self.last.by_path().keys())})
        self.doubtful = sorted({*self.doubtful, *(edits.keys() & self.own.keys())})
        self._sort(changes, edits.keys() - self.own.keys(), now)

    def _changes_until(self, git: Git, now: Snapshot) -> Changes:
        return Changes({}, {}, {}) if now == self.last else changes_between(git, self.last, now)

    def _sort(self, changes: Changes, by_others: set[str], now: Snapshot) -> None:
        edits = changes.working
        # A merge that was unfinished at the last snapshot had put its files on disk by then.
        brought_in = in_operation(self.last) & self.own.keys()
        for path in ((edits.keys() - by_others) | brought_in) & changes.committed.keys():
            self.head_moves.setdefault(path, []).append(changes.committed[path])
        self.own = joined([self.own, chains_of({path: edits[path] for path in edits.keys() - by_others})])
        self.others |= {path: path in by_others for path in edits if path in by_others or path in self.others}
        if (now.head, now.branch) != (self.last.head, self.last.branch):
            self.heads = [*self.heads, self.last.head] if now.branch == self.last.branch else []
        self.last, self.quiet = now, [(start, end) for start, end in self.quiet if end > now.taken]

    def _changed_in_quiet(self, root: Path, path: str) -> bool:
        if not self.quiet:
            return False
        if found := lstat(root / path):
            return any(start <= found.st_ctime <= end for start, end in self.quiet)
        # A deletion is known only to lie between the last snapshot and its folder's latest change.
        folder = next(name for name in (*reversed(folders_above(path)), "") if os.path.lexists(root / name))
        latest = os.lstat(root / folder).st_ctime
        return any(start <= self.last.taken and latest <= end for start, end in self.quiet)
