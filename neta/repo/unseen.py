"""Files that came from where no snapshot looks. Undo must not take them for new ones."""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from neta.repo import objects
from neta.repo.capture import settled
from neta.repo.changes import ignored_among
from neta.repo.disk import lstat
from neta.repo.git import Git
from neta.repo.names import folders_above, real
from neta.repo.objects import SUBMODULE
from neta.repo.snapshot import Snapshot
from neta.repo.work import Chains


def unknown_before(
    git: Git, before: Snapshot, after: Snapshot, working: Chains, arrived: Collection[str] = ()
) -> list[str]:
    """Files that cannot be put back, or that look new and may well be the only copy of something older.

    `arrived` has those that `moved_in` found between two snapshots on the way.
    """
    unknown = {
        path
        for path, chain in working.items()
        if any(not edit.saved or edit.old.startswith(SUBMODULE) or edit.new.startswith(SUBMODULE) for edit in chain)
    }
    created = [path for path, chain in working.items() if not chain[0].old and path not in unknown]
    if before.version == 1:
        return sorted(unknown | _ignored_back_then(git, before, created))
    ignored = set(map(real, before.ignored))
    unknown |= {path for path in created if not ignored.isdisjoint([path, *(f"{f}/" for f in folders_above(path))])}
    restorable = {objects.id_of(edit.old) for chain in working.values() for edit in chain}
    newcomers = {path for path in created if objects.id_of(working[path][-1].new) not in restorable}
    return sorted(unknown | moved_in(git, before, after, newcomers) | newcomers.intersection(arrived))


def vanished_ignored(git: Git, before: Snapshot, after: Snapshot) -> list[str]:
    """As they are shown."""
    return [name for name in before.ignored if name not in after.ignored and not os.path.lexists(git.root / real(name))]


def overwritten_ignored(before: Snapshot, after: Snapshot) -> list[str]:
    """As they are shown. Files inside an ignored folder are not looked at."""
    files = (name for name in before.ignored if not name.endswith(("/", '/"', ".pyc")))
    return [name for name in files if after.ignored.get(name, before.ignored[name]) != before.ignored[name]]


def moved_in(git: Git, before: Snapshot, after: Snapshot, paths: Iterable[str]) -> set[str]:
    """A move keeps a file's date and its inode; a copy of what was then deleted has at least its size."""
    gone = [before.ignored[name] for name in vanished_ignored(git, before, after)]
    sizes, inodes = {size for size, _, _ in gone}, {inode for _, inode, _ in gone}
    files = {path: found for path in paths if (found := lstat(git.root / path))}
    began = int(before.taken * 1e9)
    return {p for p, f in files.items() if settled(f.st_mtime_ns, began) or f.st_ino in inodes or f.st_size in sizes}


def _ignored_back_then(git: Git, then: Snapshot, paths: Collection[str]) -> set[str]:
    """For a snapshot that does not list the ignored files. Such a file may well have been there, unseen."""
    if not paths:
        return set()
    entries = objects.tree_entries(git, then.head) | {path: file.working for path, file in then.by_path().items()}
    places = {".gitignore", *(f"{folder}/.gitignore" for path in paths for folder in folders_above(path))}
    rules = {path: entries[path] for path in places if objects.is_blob(entries.get(path, ""))}
    contents = objects.read_blobs(git, map(objects.id_of, rules.values()))
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        for path, version in rules.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(contents.get(objects.id_of(version), b""))
        stand_in = Git(
            Path(folder), git.git_dir, git.common_dir, {"GIT_DIR": str(git.git_dir), "GIT_WORK_TREE": folder}
        )
        return set(ignored_among(stand_in, paths))
