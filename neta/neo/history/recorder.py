"""Works out what a call changed, from a snapshot on each side of it. What happens between calls is somebody else's.

Every call blocks, and the imports are slow.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.text import one_line
from neta.neo.history.sessions import control_folders
from neta.neo.history.turns import BRIEF_SECONDS, CallChanges
from neta.repo import objects
from neta.repo.activity import read_activity
from neta.repo.attribution import attribute
from neta.repo.changes import ignored_among
from neta.repo.disk import read_exact
from neta.repo.evidence import Evidence
from neta.repo.git import Git, find_git
from neta.repo.layout import Layout
from neta.repo.names import listing, shown
from neta.repo.observer import paths_named
from neta.repo.snapshot import Snapshot, take
from neta.repo.status import index_entries
from neta.repo.undo import as_git_would
from neta.repo.unseen import overwritten_ignored, vanished_ignored
from neta.repo.work import Edit, Work


def side_store(layout: Layout) -> Git:
    """A repository of Neo's own over the same files. It sees none of them, and holds only what it is handed."""
    folder = control_folders(layout)[0] / "kept.git"
    return Git(layout.root, folder, folder, {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(layout.root)})


class _Start(Struct):
    arguments: str
    files: list[str]  # that a file tool is about to write
    before: Snapshot | None
    aside: dict[str, str]  # the exact entries of those files that git does not see
    time: float


class ChangeRecorder:
    """For one turn."""

    def __init__(self, layout: Layout, directory: Path, git_log: Path) -> None:
        self._layout, self._directory, self._git_log = layout, directory, git_log
        self._git = find_git(directory)
        self._store: Git | None = None
        self._last: Snapshot | None = None
        self._commits: set[str] = set()

    def begin(self, changes: CallChanges, arguments: str, files: Sequence[Path]) -> _Start:
        root, git = self._layout.root, self._git
        inside = [str(file.relative_to(root)) for file in files if file.is_relative_to(root)]
        if outside := [shown(str(file)) for file in files if not file.is_relative_to(root)]:
            changes.lasting.append(f"files outside the project: {listing(outside)}")
        if not (git or files):
            changes.lasting.append(f"whatever `{changes.title}` changed, as this is not a git repository")
        unseen = [path for path in inside if not git or self._in_inner_repository(path)]
        if git and (rest := [path for path in inside if path not in unseen]):
            ignored = ignored_among(git, rest)
            unseen += ignored - index_entries(git, ignored).keys()
        aside = self._kept(unseen)
        self._git_log.unlink(missing_ok=True)
        return _Start(arguments, inside, take(git, self._last) if git else None, aside, time.monotonic())

    def end(self, changes: CallChanges, start: _Start) -> None:
        brief = changes.brief = time.monotonic() - start.time < BRIEF_SECONDS
        edits = [(path, start.aside[path], new) for path, new in self._kept(list(start.aside)).items()]
        working = {
            path: [Edit(as_git_would(old), as_git_would(new), old, new)] for path, old, new in edits if old != new
        }
        if working:
            changes.aside.append(Work(working=working).model_dump())
        if self._git and start.before:
            named = paths_named(self._git, self._directory, start.arguments) if brief and not start.files else set()
            self._attribute(self._git, changes, start, sorted({*named, *start.files}))

    def _attribute(self, git: Git, changes: CallChanges, start: _Start, named: list[str]) -> None:
        if not (before := start.before) or find_git(self._directory) != git:
            raise Refused(f"{git.root} or its .git is gone.")
        after = self._last = take(git, before)
        activity = read_activity(git, self._git_log)
        self._git_log.unlink(missing_ok=True)
        ignored = {*overwritten_ignored(before, after), *vanished_ignored(git, before, after)}
        if ignored := ignored - set(map(shown, start.aside)):
            changes.lasting.append(f"ignored files that a command changed or deleted: {listing(sorted(ignored))}")
        if after == before and not activity:
            return
        evidence = Evidence(last=before, named=named)
        evidence.advance(git, after)
        found = attribute(git, before, evidence, activity, self._commits)
        works = [work for work in (*found.elsewhere, found.work) if any(work.layers) or work.commits]
        self._commits |= {commit.id for work in works for commit in work.commits}
        changes.works += [work.model_dump() for work in works]
        changes.lasting += [f"the deletion of {loss}" for loss in found.losses]
        if before.branch != after.branch:
            changes.lasting.append(f"the switch from {one_line(before.branch or 'a detached HEAD')}")
        if any(command.name == "push" and not command.failed for command in activity):
            changes.lasting.append("what was pushed")

    def _in_inner_repository(self, path: str) -> bool:
        folders = Path(path).parents[:-1]
        return ".git" in Path(path).parts or any(os.path.lexists(self._layout.root / one / ".git") for one in folders)

    def _kept(self, paths: list[str]) -> dict[str, str]:
        if not paths:
            return {}
        store = self._store = self._store or self._open_store()
        entries = read_exact(store, paths)
        objects.keep(store, [objects.id_of(entry) for entry in entries.values() if objects.is_blob(entry)])
        return entries

    def _open_store(self) -> Git:
        store = side_store(self._layout)
        if not (store.git_dir / "info/exclude").exists():
            private_folder(store.git_dir)
            store.run("init", "--quiet", "--template=")
            write_private(store.git_dir / "info/exclude", "*\n")
        objects.release_old(store)
        store.attempt("prune", f"--expire={objects.KEEP_DAYS}.days.ago")
        return store
