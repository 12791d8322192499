"""Puts given entries into HEAD, the index and the working tree, having first checked that nothing else is lost."""

import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.changes import Edits, ignored_among, no_longer_stored
from neta.repo.git import Git
from neta.repo.names import folders_above, listing, shown
from neta.repo.snapshot import Snapshot


class Conflict(Refused):
    """Two changes to the same files cannot both be kept. Nothing was changed."""

    def __init__(self, message: str, paths: Iterable[str]) -> None:
        """The files take the place of {files} in the message."""
        self.files = sorted(map(shown, paths))
        super().__init__(message.replace("{files}", listing(self.files)))


@dataclass(frozen=True)
class Rewrite:
    """Each edit goes from what is there now to what should be."""

    staged: Edits
    working: Edits
    old_head: str | None
    new_head: str | None
    reason: str  # for the reflog

    def obstacles(self, git: Git) -> set[str]:
        """Paths where writing would destroy something that git does not see, such as an ignored file."""
        unwatched = {record[2:] for record in git.records("ls-files", "-vz") if record[0] in "hsS"}
        return (unwatched & (self.working.keys() | self.staged.keys())) | in_the_way(git.root, self.working)

    def apply(self, git: Git, standing_in: Path) -> None:
        """The steps that can be refused come first, and each is taken back if the next one fails."""
        needed = {
            objects.id_of(new) for _, new in (*self.staged.values(), *self.working.values()) if objects.is_blob(new)
        }
        if needed - objects.blob_sizes(git, needed).keys():
            raise no_longer_stored()
        _move_head(git, self.old_head, self.new_head, self.reason)
        try:
            objects.set_entries(git, {path: new for path, (_, new) in self.staged.items()})
        except Refused:
            _move_head(git, self.new_head, self.old_head, f"{self.reason} (failed)")
            raise
        try:
            _write(git, {path: new for path, (_, new) in self.working.items()}, standing_in)
        except (Refused, OSError) as error:
            raise Refused(
                f"HEAD and the index were changed, but not every file: {error}. See `git status` for what is left."
            ) from error
        git.attempt("update-index", "-q", "--refresh")  # only spares the next status some reading


def ignored_back_then(git: Git, then: Snapshot, paths: Collection[str]) -> set[str]:
    """Those of the paths that git ignored at that time. Such a file may well have been there, unseen."""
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


def in_the_way(root: Path, edits: Edits) -> set[str]:
    """What stands on disk where the edits would create a file."""
    leaving = {path for path, (_, new) in edits.items() if not new}
    return {found for path, (old, new) in edits.items() if new and not old for found in _occupant(root, path, leaving)}


def _occupant(root: Path, path: str, leaving: set[str]) -> set[str]:
    for folder in folders_above(path):
        if os.path.islink(root / folder) or os.path.isfile(root / folder):
            return {folder} - leaving
    if os.path.islink(root / path) or not os.path.isdir(root / path):
        return {path} if os.path.lexists(root / path) else set()
    inside = (file for file in (root / path).rglob("*") if file.is_symlink() or not file.is_dir())
    return {path} if any(str(file.relative_to(root)) not in leaving for file in inside) else set()


def _move_head(git: Git, old: str | None, new: str | None, reason: str) -> None:
    if old != new:
        git.run("update-ref", "-m", reason, *(("HEAD", new) if new else ("-d", "HEAD")), old or "")


def _write(git: Git, entries: Mapping[str, str], standing_in: Path) -> None:
    for path in (path for path, version in entries.items() if not version):
        (git.root / path).unlink(missing_ok=True)
        for folder in (git.root / folder for folder in reversed(folders_above(path))):
            if standing_in.is_relative_to(folder) or not folder.is_dir() or any(folder.iterdir()):
                break
            folder.rmdir()
    if written := {path: version for path, version in entries.items() if version}:
        with objects.private_index(git) as private:
            objects.set_entries(private, written)
            private.run("checkout-index", "--force", "--all")
