"""Worktrees in which agents work side by side, and how their commits come home.

At every moment each commit is on the worktree's branch, so a crash loses none, and each step can be repeated.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.repo import objects
from neta.repo.copying import Copier
from neta.repo.git import Git, GitFailed, git_at, require_git
from neta.repo.handoff import Commit, commits_between
from neta.repo.names import listing
from neta.repo.rewrite import Conflict, in_the_way
from neta.repo.snapshot import Snapshot, take
from neta.repo.status import UNMERGED, read_status

_REBASE_MARK = "neta-rebase"  # in the worktree's git folder while a rebase of ours runs


class Worktree(BaseModel):
    """A stored format."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    checkout: Path  # the top of the working tree that it came from
    folder: Path  # its own top
    cwd: Path  # the place in it that matches the folder which it was made from
    branch: str


class Behind(Refused):
    """The checkout has commits that the worktree lacks: rebase, then land again."""


def create(directory: Path, folder: Path, branch: str, copy: Sequence[str] = ()) -> Worktree:
    """A worktree on a new branch at the checkout's HEAD, with the ignored paths in `copy` copied in."""
    git, folder = require_git(directory), folder.resolve()
    head = git.commit_of("HEAD")
    if head is None:
        raise Refused(f"A worktree needs a commit to start from, and {git.root} has none. Make a first commit.")
    if branch.startswith("-") or git.attempt("check-ref-format", f"refs/heads/{branch}")[0]:
        raise Refused(f"'{one_line(branch, 80)}' cannot be the name of a branch. Use letters, digits and dashes.")
    if git.commit_of(f"refs/heads/{branch}"):
        raise Refused(f"The branch {branch} already exists. Choose another name, or delete that branch.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(f"{folder} already exists. Choose another place for the worktree, or remove it.")
    copier = Copier(git.root, folder)
    extras = copier.matching(copy)
    worktree = Worktree(
        checkout=git.root, folder=folder, cwd=folder / directory.resolve().relative_to(git.root), branch=branch
    )
    try:
        git.run("worktree", "add", "--quiet", "-b", branch, str(folder), head)
        copier.copy_all(extras)
        worktree.cwd.mkdir(parents=True, exist_ok=True)
    except Refused:
        git.attempt("worktree", "remove", "--force", str(folder))  # nobody has worked in it yet
        git.attempt("update-ref", "-d", f"refs/heads/{branch}", head)
        raise
    return worktree


def rebase(worktree: Worktree) -> str:
    """Put the worktree's commits on top of the checkout's HEAD, and return that commit's id.

    Raises Conflict, with the worktree as it was.
    """
    checkout, git = _open(worktree)
    mark = git.git_dir / _REBASE_MARK
    if mark.exists() and git.operation() == "rebase":
        git.run("rebase", "--abort")
    mark.unlink(missing_ok=True)
    tip, onto = _committed_tip(git), _head(checkout)
    if git.is_ancestor(onto, tip):
        return onto
    git = git.with_identity().configured("rebase.updateRefs=false", "rerere.enabled=false")
    mark.touch()
    try:
        git.run("rebase", "--quiet", "--no-autostash", "--no-autosquash", onto)
    except GitFailed:
        conflicts = [path for path, file in read_status(git).tracked.items() if file.staged == UNMERGED]
        if git.operation():
            git.run("rebase", "--abort")
        mark.unlink()
        if not conflicts:
            raise
        raise Conflict(
            f"{worktree.branch} conflicts with newer commits in {{files}}. "
            f"In {worktree.folder}, run `git rebase {onto[:12]}`, resolve the conflicts and finish the rebase.",
            conflicts,
        ) from None
    mark.unlink()
    return onto


def land(worktree: Worktree) -> list[Commit]:
    """Fast-forward the checkout to the worktree's HEAD, and return the commits that it gained.

    Raises Behind when a rebase is due, and Conflict when uncommitted files of the checkout are in the way.
    """
    checkout, git = _open(worktree)
    tip, head, now = _committed_tip(git), _head(checkout), take(checkout)
    if checkout.is_ancestor(tip, head):
        return []
    if now.unfinished:
        raise Refused(
            f"Cannot land {worktree.branch}: a {now.unfinished} is unfinished in {checkout.root}. Finish or abort it."
        )
    if not checkout.is_ancestor(head, tip):
        raise Behind(f"Cannot land {worktree.branch}: {checkout.root} has newer commits. Rebase it first.")
    arrived = _already_arrived(checkout, now, tip, worktree.branch)
    if arrived:
        objects.set_entries(checkout, arrived)
        checkout.attempt("update-index", "-q", "--refresh")
    checkout.run("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", tip)
    return commits_between(checkout, head, tip)


def unlanded(worktree: Worktree) -> tuple[Snapshot, Snapshot]:
    """The span from the last commit that it shares with the checkout to the worktree as it is now."""
    checkout, git = _open(worktree)
    return Snapshot(head=git.text("merge-base", _head(checkout), _head(git)), branch=worktree.branch), take(git)


def remove(worktree: Worktree, litter: Collection[str] = ()) -> str | None:
    """Delete the worktree and its branch and return None; or keep both, and return a sentence that says why.

    `litter` names untracked paths that are nobody's work.
    """
    try:
        checkout, git = _open(worktree)
    except Refused as gone:
        return str(gone)
    kept = f"Kept {worktree.folder} (branch {worktree.branch}):"
    state, head = take(git), _head(checkout)
    if state.unfinished:
        return f"{kept} a {state.unfinished} is unfinished there."
    if work := [name for name, file in state.files.items() if name not in litter or file.committed or file.staged]:
        return f"{kept} it has uncommitted changes to {listing(work)}."
    branch_tip = git.commit_of(f"refs/heads/{worktree.branch}")
    if unmerged := int(git.text("rev-list", "--count", f"^{head}", *filter(None, (state.head, branch_tip)), "--")):
        return f"{kept} it has {count(unmerged, 'unmerged commit')}."
    try:
        checkout.run("worktree", "remove", *(["--force"] if state.dirty else []), str(worktree.folder))
    except GitFailed as refusal:
        return f"{kept} {refusal}"
    if branch_tip:
        checkout.attempt("branch", "--delete", worktree.branch)  # git keeps it if somebody has it checked out
    return None


def _open(worktree: Worktree) -> tuple[Git, Git]:
    checkout, git = git_at(worktree.checkout), git_at(worktree.folder)
    if checkout is None:
        raise Refused(f"{worktree.checkout} is no longer a git repository, or git is missing. Put it back first.")
    if git is None or git.common_dir != checkout.common_dir or git.git_dir == checkout.git_dir:
        raise Refused(
            f"The worktree {worktree.folder} is gone. Whatever it committed is still on the branch {worktree.branch}; "
            "`git worktree prune` makes git forget the folder."
        )
    return checkout, git


def _head(git: Git) -> str:
    if head := git.commit_of("HEAD"):
        return head
    raise Refused(f"{git.root} is on a branch with no commit. Switch to one that has some.")


def _committed_tip(git: Git) -> str:
    """The worktree's HEAD, once that holds all of its work on tracked files."""
    if operation := git.operation():
        raise Refused(f"A {operation} is unfinished in {git.root}. Finish or abort it there.")
    if changed := [name for name, file in take(git).files.items() if file.committed or file.staged]:
        raise Refused(f"{git.root} has uncommitted changes to {listing(changed)}. Commit or discard them there.")
    return _head(git)


def _already_arrived(checkout: Git, now: Snapshot, tip: str, branch: str) -> dict[str, str]:
    """The files that an interrupted landing has written. Any other uncommitted file in the way is a conflict."""
    incoming, dirty = objects.tree_changes(checkout, now.head, tip), now.by_path()
    overlap = {path: incoming[path] for path in incoming.keys() & dirty.keys()}
    arrived = {
        path: new
        for path, (old, new) in overlap.items()
        if dirty[path].working == new and dirty[path].staged in (old, new)
    }
    files = {
        path: edit for path, edit in incoming.items() if path not in arrived and objects.is_blob(edit[1] or edit[0])
    }
    conflicts = (overlap.keys() - arrived.keys()) | in_the_way(checkout.root, files)
    if conflicts:
        raise Conflict(
            f"Cannot land {branch}: it would overwrite uncommitted changes to {{files}} in {checkout.root}. "
            "Commit them or move them away, then land it again.",
            conflicts,
        )
    return arrived
