"""What differs between two snapshots, path by path: in HEAD, in the index and on disk."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from neta.repo.disk import beyond_link
from neta.repo.git import Git, GitFailed
from neta.repo.names import folders_above, nul_separated, real, shown
from neta.repo.objects import ABSENT, Edits, no_longer_stored, tree_changes
from neta.repo.snapshot import Snapshot, Versions
from neta.repo.work import Edit


@dataclass(frozen=True)
class Changes:
    committed: Edits
    staged: Edits
    working: dict[str, Edit]


def changes_between(git: Git, before: Snapshot, after: Snapshot) -> Changes:
    try:
        committed = tree_changes(git, before.head, after.head)
    except GitFailed as error:
        if all(head is None or git.commit_of(head) for head in (before.head, after.head)):
            raise
        raise no_longer_stored() from error
    old_files, new_files = before.by_path(), after.by_path()
    staged: Edits = {}
    working: dict[str, Edit] = {}
    for path in sorted({*committed, *old_files, *new_files}):
        old_head, new_head = committed.get(path) or ((old_files.get(path) or new_files[path]).committed,) * 2
        old = old_files.get(path) or Versions(old_head, old_head, old_head)
        new = new_files.get(path) or Versions(new_head, new_head, new_head)
        unknown = _in_crowded_folder(path, old_files, old_head) or _in_crowded_folder(path, new_files, new_head)
        if old.staged != new.staged:
            staged[path] = (old.staged, new.staged)
        if old.working != new.working and not unknown:
            working[path] = Edit(old.working, new.working, _exact(before, path, old), _exact(after, path, new))
    for name, was in before.exact.items():
        if (now := after.exact.get(name, was)) != was:  # perhaps in nothing that git stores
            same = old_files[real(name)].working if name in before.files else now
            working.setdefault(real(name), Edit(same, same, was, now))
    untracked = [path for path, file in old_files.items() if not file.committed and path not in new_files]
    for path in _only_ignored(git, [path for path in untracked if path not in committed]):
        working.pop(path, None)
    return Changes(committed, staged, working)


def _exact(snapshot: Snapshot, path: str, file: Versions) -> str | None:
    return snapshot.exact.get(shown(path)) if file.working else ABSENT


def _only_ignored(git: Git, vanished: list[str]) -> list[str]:
    """An untracked file also drops out of the status by becoming ignored, though nothing happened to it."""
    present = [path for path in vanished if os.path.lexists(git.root / path) and not beyond_link(git.root, path)]
    return ignored_among(git, present) if present else []


def ignored_among(git: Git, paths: Iterable[str]) -> list[str]:
    request = nul_separated(f"./{path}" for path in paths)
    matched = git.records("check-ignore", "--no-index", "-z", "--stdin", stdin=request, ok=(0, 1))
    return [path.removeprefix("./") for path in matched]


def _in_crowded_folder(path: str, files: dict[str, Versions], committed: str) -> bool:
    """Whether a snapshot could not tell if this file was there. The folder's own entry speaks for it."""
    return not committed and path not in files and any(f"{folder}/" in files for folder in folders_above(path))
