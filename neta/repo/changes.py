"""What differs between two snapshots, path by path: in HEAD, in the index and on disk."""

from dataclasses import dataclass

from neta.base.errors import Refused
from neta.repo.git import Git, GitFailed
from neta.repo.names import folders_above
from neta.repo.objects import ABSENT, KEEP_DAYS, UNSAVED, tree_changes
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
        old, new = _versions(old_files, path, old_head), _versions(new_files, path, new_head)
        if old.staged != new.staged:
            staged[path] = (old.staged, new.staged)
        if old.working != new.working:
            working[path] = (old.working, new.working)
    return Changes(committed, staged, working)


def is_saved(edit: tuple[str, str]) -> bool:
    return not any(version.startswith(UNSAVED) for version in edit)


def no_longer_stored() -> Refused:
    return Refused(
        f"Git no longer has this change: uncommitted files are kept for {KEEP_DAYS} days, and rewritten commits "
        "until git prunes them. Look for what remains with `git log` and `git reflog`."
    )


def _versions(files: dict[str, Versions], path: str, committed: str) -> Versions:
    if path in files:
        return files[path]
    # Inside a folder that was not saved file by file, nobody knows whether this one was there.
    unknown = committed == ABSENT and any(f"{folder}/" in files for folder in folders_above(path))
    return Versions(committed, committed, UNSAVED if unknown else committed)
