"""The one way in which neta changes a branch, an index and the files: all or nothing, and keeping what it replaces."""

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.repo import objects
from neta.repo.disk import read_exact
from neta.repo.git import Git
from neta.repo.names import folders_above, listing, nul_separated, shown
from neta.repo.objects import ABSENT, LINK, SUBMODULE, Edits
from neta.repo.status import index_entries

_JOURNAL = "neta-rewrite.json"  # in the git folder, while a rewrite is under way
_DRAFTS = ".neta-drafts"
_BYTES_AT_ONCE = 64 << 20
_BUSY_SECONDS = 1  # for which an editor's `git status` may lock the index


class Conflict(Refused):
    """Two changes to the same files cannot both be kept. Nothing was changed."""

    def __init__(self, message: str, paths: Iterable[str]) -> None:
        """The files take the place of {files} in the message."""
        self.files = sorted(map(shown, paths))
        super().__init__(message.replace("{files}", listing(self.files)))


class Overtaken(Refused):
    """Somebody changed the branch or the files since the rewrite was planned. Nothing was changed."""


class HalfDone(Refused):
    """A rewrite failed, and so did taking it back. `finish_cut_short` can complete it."""


class Rewrite(BaseModel):
    """A stored format, so that one cut short by a crash can be finished. Each edit starts from what is there now."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    branch: str | None  # None where HEAD is detached
    old_head: str | None
    new_head: str | None
    reason: str  # for the reflog
    checked_out: bool = True
    staged: Edits = {}
    files: Edits = {}  # exact entries

    def apply(self, git: Git, standing_in: Path | None = None) -> str | None:
        """Returns the ref that keeps the replaced files, if there were any. `standing_in` stays, even if emptied."""
        try:
            kept = self._keep(git)
            with _drafts(git, self.files) as drafts:  # all that needs room on the disk comes first
                self._refuse_if_overtaken(git)
                journal = write_private(git.git_dir / _JOURNAL, json.dumps(self.model_dump()))
                try:
                    self._carry_out(git, drafts, standing_in)
                except HalfDone:
                    raise
                except (Refused, OSError):
                    journal.unlink()
                    raise
                journal.unlink()
        except OSError as error:
            raise Refused(
                f"Cannot write in {git.root}: {error}. Nothing was changed. Check the free space and the permissions."
            ) from error
        git.attempt("update-index", "-q", "--refresh")  # only spares the next status some reading
        return kept

    def has_begun(self, git: Git) -> bool:
        """For after a crash. The branch moves first, if it moves at all."""
        if self.new_head != self.old_head:
            tip = git.commit_of(self._ref)
            went_on = tip and self.new_head and git.is_ancestor(self.new_head, tip)
            rewinds = self.old_head and self.new_head and git.is_ancestor(self.new_head, self.old_head)
            return tip == self.new_head or bool(went_on and not rewinds)
        done = self._reversed()._where_unchanged(git)
        return bool(done.staged or done.files)

    def _carry_out(self, git: Git, drafts: Mapping[str, Path], standing_in: Path | None) -> None:
        self._move_head(git, self.old_head, self.new_head)
        try:
            _set_index(git, self.staged)
            _put_in_place(git.root, self.files, drafts, standing_in)
        except (Refused, OSError):
            self._take_back(git, standing_in)
            raise

    def _reversed(self) -> "Rewrite":
        staged, files = (
            {p: (new, old) for p, (old, new) in e.items() if old != new} for e in (self.staged, self.files)
        )
        return self.model_copy(update={"staged": staged, "files": files})

    @property
    def _ref(self) -> str:
        return f"refs/heads/{self.branch}" if self.branch else "HEAD"

    def _keep(self, git: Git) -> str | None:
        versions = [version for edit in (*self.staged.values(), *self.files.values()) for version in edit]
        objects.keep(git, objects.require_blobs(git, versions))
        replaced = {path: old for path, (old, _) in self.files.items() if old}
        return objects.keep_files(git, replaced) if replaced else None

    def _where_unchanged(self, git: Git) -> "Rewrite":
        index, on_disk = index_entries(git, list(self.staged)), read_exact(git, self.files)
        # What `git add --intent-to-add` leaves is no file to `git status`.
        staged = {p: e for p, e in self.staged.items() if e[0] == e[1] or _as_staged(index.get(p), e[0])}
        files = {path: edit for path, edit in self.files.items() if on_disk[path] == edit[0]}
        return self.model_copy(update={"staged": staged, "files": files})

    def _refuse_if_overtaken(self, git: Git) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while self.staged and os.path.exists(git.git_dir / "index.lock") and time.monotonic() < deadline:
            time.sleep(0.02)
        moved = git.commit_of(self._ref) != self.old_head or (git.branch() == self.branch) != self.checked_out
        if moved or self._where_unchanged(git) != self:
            raise Overtaken(f"Somebody changed {git.root} just now, so neta changed nothing. Try again.")

    def _move_head(self, git: Git, old: str | None, new: str | None) -> None:
        if old != new:
            git.run("update-ref", "-m", self.reason, *((self._ref, new) if new else ("-d", self._ref)), old or "")

    def _take_back(self, git: Git, standing_in: Path | None) -> None:
        try:
            done = self._reversed()._where_unchanged(git)
            with _drafts(git, done.files, "back") as drafts:
                _put_in_place(git.root, done.files, drafts, standing_in)
            _set_index(git, done.staged)
            self._move_head(git, self.new_head, self.old_head)
        except (Refused, OSError) as error:
            raise HalfDone(
                f"{git.root} is half changed, and could not be put back: {error}. No file was lost. "
                "Mend that, then give the same command again."
            ) from error


def was_cut_short(git: Git) -> bool:
    return os.path.exists(git.git_dir / _JOURNAL)


def finish_cut_short(git: Git) -> None:
    """With the writer slot held. Does what a crash left undone, except where somebody has changed a file since."""
    if not was_cut_short(git):
        return
    rewrite = Rewrite.model_validate(json.loads((git.git_dir / _JOURNAL).read_bytes()))
    if rewrite.checked_out and git.branch() == rewrite.branch and rewrite.has_begun(git):
        tip = git.commit_of("HEAD")
        rewrite._where_unchanged(git).model_copy(update={"old_head": tip, "new_head": tip}).apply(git)
    (git.git_dir / _JOURNAL).unlink(missing_ok=True)


def in_the_way(root: Path, edits: Edits) -> set[str]:
    """What stands on disk where the edits would create a file."""
    leaving = {path for path, (_, new) in edits.items() if not new}
    return {found for path, (old, new) in edits.items() if new and not old for found in _occupant(root, path, leaving)}


def _as_staged(found: tuple[str, str] | None, expected: str) -> bool:
    version = found[0] if found else ABSENT
    return version == expected or (not expected and objects.id_of(version) in objects.EMPTY_BLOBS)


def _occupant(root: Path, path: str, leaving: set[str]) -> set[str]:
    for folder in folders_above(path):
        if os.path.islink(root / folder) or os.path.isfile(root / folder):
            return {folder} - leaving
    if os.path.islink(root / path) or not os.path.isdir(root / path):
        return {path} if os.path.lexists(root / path) else set()
    inside = (file for file in (root / path).rglob("*") if file.is_symlink() or not file.is_dir())
    return {path} if any(str(file.relative_to(root)) not in leaving for file in inside) else set()


def _set_index(git: Git, edits: Edits) -> None:
    flags = index_entries(git, list(edits))
    objects.set_entries(git, {path: new for path, (_, new) in edits.items()})
    for option, letters in (("--skip-worktree", "sS"), ("--assume-unchanged", "hs")):
        if flagged := [path for path, (_, letter) in flags.items() if letter in letters and edits[path][1]]:
            git.run("update-index", option, "-z", "--stdin", stdin=nul_separated(flagged))
    for path, (old, new) in edits.items():
        with suppress(OSError):  # a submodule that was never checked out is an empty folder
            if new.startswith(SUBMODULE):
                (git.root / path).mkdir(parents=True)
            elif old.startswith(SUBMODULE):
                (git.root / path).rmdir()


@contextmanager
def _drafts(git: Git, edits: Edits, name: str = "new") -> Iterator[Mapping[str, Path]]:
    """The new files, whole, on the working tree's own disk and out of git's sight."""
    written = {path: new for path, (_, new) in edits.items() if new}
    if not written:
        yield {}
        return
    near = git.git_dir if git.git_dir.stat().st_dev == git.root.stat().st_dev else git.root
    folder = near / f"{_DRAFTS}-{name}"
    shutil.rmtree(folder, ignore_errors=True)  # left by a crash
    try:
        folder.mkdir(mode=0o700)
        (folder / ".gitignore").write_text("*\n")
        drafts = {path: folder / str(number) for number, path in enumerate(written)}
        for path, content in _contents(git, written):
            if written[path].startswith(LINK):
                os.symlink(content, drafts[path])
                continue
            with drafts[path].open("xb") as file:
                file.write(content)
                os.fchmod(file.fileno(), int(written[path][3:6], 8))
        yield drafts
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _contents(git: Git, entries: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    sizes = objects.require_blobs(git, entries.values())
    pending = [(path, objects.id_of(version)) for path, version in entries.items()]
    while pending:
        batch, room = [], _BYTES_AT_ONCE
        while pending and room > 0:
            batch.append(pending.pop())
            room -= sizes[batch[-1][1]]
        contents = objects.read_blobs(git, (blob for _, blob in batch))
        yield from ((path, contents[blob]) for path, blob in batch)


def _put_in_place(root: Path, edits: Edits, drafts: Mapping[str, Path], standing_in: Path | None) -> None:
    for path in edits.keys() - drafts.keys():
        (root / path).unlink(missing_ok=True)
        for folder in (root / folder for folder in reversed(folders_above(path))):
            if (standing_in and standing_in.is_relative_to(folder)) or not folder.is_dir() or any(folder.iterdir()):
                break
            folder.rmdir()
    for path, draft in drafts.items():
        file = root / path
        if file.is_dir() and not file.is_symlink():
            for emptied, _, _ in os.walk(file, topdown=False):
                os.rmdir(emptied)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(file)
