"""What differs between two snapshots, path by path: in HEAD, in the index and on disk."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from neta.base.errors import Refused
from neta.repo.git import Git, GitFailed
from neta.repo.names import folders_above, nul_separated
from neta.repo.objects import KEEP_DAYS, UNSAVED, tree_changes
from neta.repo.snapshot import Snapshot, Versions

Span = tuple[Snapshot, Snapshot]
Edits = dict[str, tuple[str, str]]  # the old and the new entry of each path


@dataclass(frozen=True)
class Changes:
    committed: Edits
    staged: Edits
    working: Edits


def changes_between(git: Git, before: Snapshot, after: Snapshot) -> Changes:
    try:
        committed = tree_changes(git, before.head, after.head)
    except GitFailed as error:
        if all(head is None or git.commit_of(head) for head in (before.head, after.head)):
            raise
        raise no_longer_stored() from error
    old_files, new_files = before.by_path(), after.by_path()
    staged: Edits = {}
    working: Edits = {}
    for path in sorted({*committed, *old_files, *new_files}):
        old_head, new_head = committed.get(path) or ((old_files.get(path) or new_files[path]).committed,) * 2
        old = old_files.get(path) or Versions(old_head, old_head, old_head)
        new = new_files.get(path) or Versions(new_head, new_head, new_head)
        unknown = _in_crowded_folder(path, old_files, old_head) or _in_crowded_folder(path, new_files, new_head)
        if old.staged != new.staged:
            staged[path] = (old.staged, new.staged)
        if old.working != new.working and not unknown:
            working[path] = (old.working, new.working)
    untracked = [path for path, file in old_files.items() if not file.committed and path not in new_files]
    for path in _only_ignored(git, [path for path in untracked if path not in committed]):
        working.pop(path, None)
    return Changes(committed, staged, working)


def is_saved(edit: tuple[str, str]) -> bool:
    return not any(version.startswith(UNSAVED) for version in edit)


def no_longer_stored() -> Refused:
    return Refused(
        f"Git no longer has this change: uncommitted files are kept for {KEEP_DAYS} days, and rewritten commits "
        "until git prunes them. Look for what remains with `git log` and `git reflog`."
    )


def _only_ignored(git: Git, vanished: list[str]) -> list[str]:
    """An untracked file also drops out of the status by becoming ignored, though nothing happened to it."""
    present = [path for path in vanished if os.path.lexists(git.root / path) and not _beyond_link(git, path)]
    return ignored_among(git, present) if present else []


def _beyond_link(git: Git, path: str) -> bool:
    return any(os.path.islink(git.root / folder) for folder in folders_above(path))


def ignored_among(git: Git, paths: Iterable[str]) -> list[str]:
    request = nul_separated(f"./{path}" for path in paths)
    matched = git.records("check-ignore", "--no-index", "-z", "--stdin", stdin=request, ok=(0, 1))
    return [path.removeprefix("./") for path in matched]


def _in_crowded_folder(path: str, files: dict[str, Versions], committed: str) -> bool:
    """Whether a snapshot could not tell if this file was there. The folder's own entry speaks for it."""
    return not committed and path not in files and any(f"{folder}/" in files for folder in folders_above(path))
