"""Takes a worktree away. What is in it and not in a commit is moved to another folder first, never deleted."""

import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.text import count
from neta.repo import objects, worktrees
from neta.repo.git import Git, git_at
from neta.repo.loose_files import agents_own
from neta.repo.names import listing, real, shown
from neta.repo.snapshot import Snapshot, take
from neta.repo.submodules import with_own_work
from neta.repo.worktrees import Worktree


class Removal(NamedTuple):
    gone: bool
    remark: str = ""  # why it was kept, or where its files went


class Shelved(BaseModel):
    """A stored format: all that it takes to bring a discarded worktree back."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    worktree: Worktree
    tip: str
    ref: str  # which keeps its commits
    state: Snapshot = Snapshot()
    files: Path  # the folder to which its uncommitted files go


def remove(worktree: Worktree, keep_in: Path, generated: Collection[str] = (), landed: str | None = None) -> Removal:
    """Delete the worktree and its branch, unless they hold work that the target lacks.

    `generated` names untracked paths that are nobody's work, and `landed` a commit that landed as part of another.
    """
    try:
        checkout, git = worktrees.open_both(worktree)
    except Refused as gone:
        return Removal(False, str(gone))
    state, kept = take(git, Snapshot()), f"Kept {worktree.folder} (branch {worktree.branch}):"
    if work := [name for name, file in state.files.items() if name not in generated or file.committed or file.staged]:
        return Removal(False, f"{kept} it has uncommitted changes to {listing(work)}.")
    tips = filter(None, (state.head, git.commit_of(f"refs/heads/{worktree.branch}")))
    arrived = filter(None, (worktrees.target_tip(checkout, worktree), worktree.base, landed))
    if unmerged := int(git.text("rev-list", "--count", *tips, "--not", *arrived, "--")):
        return Removal(False, f"{kept} it has {count(unmerged, 'unmerged commit')}.")
    return _take_away(checkout, git, worktree, state, keep_in, ())


def clear_unused(checkout: Git, folder: Path, branch: str) -> None:
    """What a crash left of a worktree that no record names, unless somebody has worked in it or on its branch."""
    tip, git = checkout.commit_of(f"refs/heads/{branch}"), git_at(folder)
    if tip and checkout.text("rev-list", "-1", tip, "--not", "HEAD", f"--exclude={branch}", "--branches", "--"):
        return
    if git and (git.git_dir / "index").exists() and ((now := take(git, Snapshot())).files or now.head != tip):
        return
    if tip or folder.exists():
        worktrees.delete(checkout, folder)
        checkout.attempt("branch", "--delete", "--force", branch)


def shelve(worktree: Worktree, keep_in: Path) -> Shelved:
    """Changes nothing that `clear` or `bring_back` could not finish."""
    checkout, git = worktrees.open_both(worktree)
    state = take(git, Snapshot())
    assert state.head
    ref = objects.keep_commit(checkout, state.head)
    return Shelved(worktree=worktree, tip=state.head, ref=ref, state=state, files=_unused(keep_in))


def clear(shelved: Shelved) -> Removal:
    checkout, git = worktrees.open_both(shelved.worktree)
    if own_tip := git.commit_of(f"refs/heads/{shelved.worktree.branch}"):
        objects.keep_commit(checkout, own_tip)
    return _take_away(checkout, git, shelved.worktree, shelved.state, shelved.files, map(real, shelved.state.files))


def bring_back(shelved: Shelved, copy: Sequence[str] = ()) -> Worktree:
    worktree = shelved.worktree
    if not worktrees.checkout_of(worktree).commit_of(shelved.tip):
        raise objects.no_longer_stored()
    fresh = not worktree.folder.exists()
    worktree = worktrees.reopen(worktree, copy, shelved.tip)
    if fresh:
        files = shelved.state.by_path()
        objects.set_entries(worktrees.open_both(worktree)[1], {path: file.staged for path, file in files.items()})
        for path in (path for path, file in files.items() if not file.working):
            (worktree.folder / path).unlink(missing_ok=True)
    if shelved.files.exists():
        _move_into(shelved.files, worktree.folder)
    return worktree


def _take_away(
    checkout: Git, git: Git, worktree: Worktree, state: Snapshot, keep_in: Path, dirty: Iterable[str]
) -> Removal:
    kept = f"Kept {worktree.folder} (branch {worktree.branch}):"
    if state.unfinished:
        return Removal(False, f"{kept} a {state.unfinished} is unfinished there.")
    if inner := with_own_work(git, worktree.base):
        return Removal(False, f"{kept} {listing(map(shown, inner))} has work that is in no other repository.")
    if (git.git_dir / "locked").exists():
        return Removal(False, f"{kept} it is locked.")
    made, unseen = agents_own(worktree, git), [real(name) for name in take(git).files if name not in state.files]
    paths = sorted({path.removesuffix("/") for path in (*dirty, *made, *unseen) if os.path.lexists(git.root / path)})
    keep_in = _unused(keep_in)
    try:
        for path in paths:
            if os.path.lexists(git.root / path):
                private_folder((keep_in / path).parent)
                shutil.move(git.root / path, keep_in / path)
    except OSError as error:
        _move_into(keep_in, git.root)
        return Removal(False, f"{kept} its uncommitted files cannot be moved to {keep_in}: {error.strerror}.")
    worktrees.delete(checkout, worktree.folder)
    checkout.attempt("branch", "--delete", "--force", worktree.branch)  # git keeps it if somebody has it checked out
    moved = f"files that were in no commit are kept in {keep_in}: {listing(map(shown, paths))}"
    return Removal(True, moved if paths else "")


def _unused(folder: Path) -> Path:
    names = (folder.with_name(f"{folder.name}-{number}") for number in range(2, 1 << 30))
    return next(name for name in names if not name.exists()) if folder.exists() else folder


def _move_into(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()) if source.is_dir() else []:
        there = target / entry.name
        if all(path.is_dir() and not path.is_symlink() for path in (entry, there)):
            _move_into(entry, there)
            continue
        if there.is_dir() and not there.is_symlink():
            shutil.rmtree(there)  # as the commit has it
        there.unlink(missing_ok=True)
        shutil.move(entry, there)
    if source.is_dir():
        source.rmdir()
