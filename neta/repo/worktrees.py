"""Worktrees in which agents work side by side. At every moment each commit is on the worktree's branch, so a crash
loses none, and each step can be repeated."""

import fcntl
import glob
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.repo.copying import Copier
from neta.repo.disk import lstat
from neta.repo.git import Git, git_at, require_git
from neta.repo.names import real
from neta.repo.snapshot import Snapshot, stashes, take

CHECKOUT_WORKERS = 4
_GOING = ".going"
# Matches the files that have any of these attributes, by leaving out those that have none.
_CONVERTED = ":(exclude,attr:!text !eol !crlf !filter !ident !working-tree-encoding)"


class Worktree(BaseModel):
    """A stored format. Its change is the commits from `base` to its HEAD."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2  # 1 has nothing after `branch`
    checkout: Path  # the top of the working tree that it came from
    folder: Path  # its own top
    cwd: Path  # the place in it that matches the folder which it was made from
    branch: str
    base: str | None = None
    target: str | None = None  # the branch to land on; None for the checkout's HEAD, while that has the base
    provided: list[str] = []  # the paths that were copied in or set up: nobody's work, unless they change
    ready_at: float = 0  # when that was done
    stashes: list[str] = []  # the repository's, when it was made
    foreign: list[str] = []  # what others pushed to its pull request, which no ref here may have

    def ready(self, provided: Sequence[str]) -> "Worktree":
        return self.model_copy(update={"provided": list(provided), "ready_at": time.time()})


def create(
    directory: Path, folder: Path, branch: str, copy: Sequence[str] = (), on: tuple[str, str | None] | None = None
) -> Worktree:
    """On a new branch, with the ignored paths in `copy`. `on` is its base and target, if not the checkout's."""
    git, folder = require_git(directory), folder.resolve()
    target = on[1] if on else git.branch() or branch_in_use(git)
    head = on[0] if on else git.commit_of(f"refs/heads/{target}" if target else "HEAD")
    if head is None:
        raise Refused(f"A worktree needs a commit to start from, and {git.root} has none. Make a first commit.")
    if branch.startswith("-") or git.attempt("check-ref-format", f"refs/heads/{branch}")[0]:
        raise Refused(f"'{one_line(branch, 80)}' cannot be the name of a branch. Use letters, digits and dashes.")
    if git.commit_of(f"refs/heads/{branch}"):
        raise Refused(f"The branch {branch} already exists. Choose another name, or delete that branch.")
    cwd = folder / directory.resolve().relative_to(git.root)
    worktree = Worktree(
        checkout=git.root, folder=folder, cwd=cwd, branch=branch, base=head, target=target, stashes=stashes(git)
    )
    try:
        return worktree.ready(check_out(git, folder, cwd, ("-b", branch, head), copy))
    except Refused:
        git.attempt("update-ref", "-d", f"refs/heads/{branch}", head)
        raise


def check_out(git: Git, folder: Path, cwd: Path, what: Sequence[str], copy: Sequence[str]) -> list[str]:
    """`what` is for `git worktree add`, and ends with the commit or the branch. Returns the paths that it copied."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(f"{folder} already exists. Choose another place for the worktree, or remove it.")
    copier = Copier(git.root, folder)
    extras = copier.matching(copy)
    forget(git, folder)
    try:
        with _registering(git):
            git.run("worktree", "add", "--quiet", "--no-checkout", *what[:-1], str(folder), what[-1])
        _fill(folder)
        copier.copy_all(extras)
        cwd.mkdir(parents=True, exist_ok=True)
    except (Refused, OSError):
        delete(git, folder)  # nobody has worked in it yet
        raise
    return extras


def _fill(folder: Path) -> None:
    """The second half of `git worktree add`. It is slow, and so is done outside the lock."""
    if (git := git_at(folder)) and os.listdir(folder) == [".git"] and not (git.git_dir / "index").exists():
        workers = git.text("config", "checkout.workers", ok=(0, 1)) or min(os.cpu_count() or 1, CHECKOUT_WORKERS)
        git.configured(f"checkout.workers={workers}").run("reset", "--hard", "--quiet", "--no-recurse-submodules")


def checked_out_at(git: Git) -> int:
    """By the disk's own clock, while nobody has used the worktree."""
    return found.st_ctime_ns if (found := lstat(f"{git.git_dir}/index")) else 0


def dirty_since_checkout(git: Git, moment: int) -> set[str]:
    """Files that differ from their commit as git itself wrote them, as when line ends were committed unconverted."""
    if _written_as_stored(git):  # `git status` would read every file again, since all are as new as the index
        return set()
    files = {name: lstat(f"{git.root}/{real(name)}") for name in take(git, Snapshot()).files}
    return {name for name, file in files.items() if file and file.st_ctime_ns <= moment}


def _written_as_stored(git: Git) -> bool:
    """Whether nothing converts a file's content, and no two names can be one file."""
    found = git.records("config", "-z", "--get-regexp", r"^core\.(autocrlf|ignorecase|precomposeunicode)$", ok=(0, 1))
    return all(setting.endswith("\nfalse") for setting in found) and not git.run("ls-files", "--", _CONVERTED)


def reopen(worktree: Worktree, copy: Sequence[str] = (), tip: str | None = None) -> Worktree:
    """Mend one that has lost its `.git`, or check it out again if all of it is gone. `tip` is its last known commit."""
    git, folder, ref = checkout_of(worktree), worktree.folder, f"refs/heads/{worktree.branch}"
    if not os.path.lexists(folder / ".git"):
        if not git.commit_of(ref) and tip and git.commit_of(tip):
            git.run("update-ref", ref, tip, "")
        if not folder.exists() and git.commit_of(ref):
            return worktree.ready(check_out(git, folder, worktree.cwd, [worktree.branch], copy))
        if folder.is_dir() and git.commit_of(ref):
            _link_again(git, folder, worktree.branch)
    open_both(worktree)
    _fill(folder)  # a crash may have come between the two halves
    worktree.cwd.mkdir(parents=True, exist_ok=True)
    return worktree


def unlanded(worktree: Worktree) -> tuple[Snapshot, Snapshot]:
    """From where its own commits begin to the worktree as it is now."""
    checkout, git = open_both(worktree)
    now = take(git, Snapshot())
    return Snapshot(head=fork_point(checkout, worktree, now.head or "HEAD"), branch=now.branch), now


def fork_point(checkout: Git, worktree: Worktree, tip: str) -> str:
    """The base, unless the worktree has since been put on a later commit of the target, or has landed."""
    base, target = worktree.base, target_tip(checkout, worktree)
    shared = target and checkout.text("merge-base", target, tip, ok=(0, 1))
    if base and checkout.is_ancestor(base, tip) and not (shared and checkout.is_ancestor(base, shared)):
        return base
    if fork := shared or (base and checkout.text("merge-base", base, tip, ok=(0, 1))):
        return fork
    raise Refused(f"{worktree.branch} has no commit in common with the checkout. Take what you need from it with git.")


def rebased_on(worktree: Worktree, fork: str | None) -> Worktree:
    """The base only moves forward by itself. One that its commits have left behind tells which of them are copies."""
    forward = fork and (worktree.base is None or checkout_of(worktree).is_ancestor(worktree.base, fork))
    return worktree.model_copy(update={"base": fork}) if forward else worktree


def branch_in_use(git: Git) -> str | None:
    """During a rebase or a bisect, HEAD is detached from the branch that it will return to."""
    files = (git.git_dir / name for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"))
    named = (os.fsdecode(file.read_bytes()).strip().removeprefix("refs/heads/") for file in files if file.exists())
    return next((name for name in named if git.commit_of(f"refs/heads/{name}")), None)


def target_tip(checkout: Git, worktree: Worktree) -> str | None:
    return checkout.commit_of(f"refs/heads/{worktree.target}" if worktree.target else "HEAD")


def checkout_of(worktree: Worktree) -> Git:
    if checkout := git_at(worktree.checkout):
        return checkout
    raise Refused(f"{worktree.checkout} is no longer a git repository, or git is missing. Put it back first.")


def open_both(worktree: Worktree) -> tuple[Git, Git]:
    """The checkout, and the worktree."""
    checkout, git = checkout_of(worktree), git_at(worktree.folder)
    if git is None or git.common_dir != checkout.common_dir or git.git_dir == checkout.git_dir:
        what = "is gone from git, though its files are there" if worktree.folder.exists() else "is gone"
        raise Refused(
            f"The worktree {worktree.folder} {what}. Whatever it committed is on the branch {worktree.branch}, "
            "unless that was deleted."
        )
    return checkout, git


def delete(git: Git, folder: Path) -> None:
    """For a worktree that holds nobody's work. It goes at once, or a crash would leave it looking half deleted."""
    going = folder.with_name(f".{folder.name}{_GOING}")
    shutil.rmtree(going, ignore_errors=True)
    if not folder.is_symlink():
        with suppress(OSError):  # it is gone already, or must be deleted where it is
            folder.rename(going)
    shutil.rmtree(folder, ignore_errors=True)
    forget(git, folder)
    shutil.rmtree(going, ignore_errors=True)


def finish_deleting(parent: Path) -> None:
    for going in list(parent.glob(f".*{_GOING}")):
        shutil.rmtree(going, ignore_errors=True)


def forget(git: Git, folder: Path) -> None:
    """`git worktree prune` would also forget the user's own, such as one on a disk that is unplugged."""
    with _registering(git):
        if not os.path.lexists(folder / ".git") and (git_dir := _git_dir_of(git, folder)):
            shutil.rmtree(git_dir)
            with suppress(OSError):  # as git does, if it was the last
                git_dir.parent.rmdir()


@contextmanager
def _registering(git: Git) -> Iterator[None]:
    """Git has no lock on its list of worktrees, and fails on an entry that is half made or half removed."""
    folder = os.open(git.common_dir, os.O_RDONLY)
    try:
        with suppress(OSError):  # a network disk may lock no folder
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def linked_git_dirs(git: Git) -> dict[Path, Path]:
    """The git folder of each linked worktree, by its top."""
    found = {}
    for link in glob.glob("worktrees/*/gitdir", root_dir=git.common_dir, include_hidden=True):
        git_dir = (git.common_dir / link).parent
        with suppress(FileNotFoundError):  # it is being removed
            found[(git_dir / os.fsdecode((git_dir / "gitdir").read_bytes().rstrip(b"\n"))).resolve().parent] = git_dir
    return found


def _link_again(git: Git, folder: Path, branch: str) -> None:
    git_dir = _git_dir_of(git, folder)
    if git_dir is None:  # git has pruned it too, so it takes over the git folder of a new, empty worktree
        stand_in = folder.with_name(f"{folder.name}-{os.urandom(3).hex()}")
        with _registering(git):
            git.run("worktree", "add", "--quiet", "--no-checkout", str(stand_in), branch)
        git_dir = linked_git_dirs(git)[stand_in]
        require_git(stand_in).run("read-tree", "HEAD")
        (git_dir / "gitdir").write_bytes(os.fsencode(f"{folder}/.git\n"))
        shutil.rmtree(stand_in)
    (folder / ".git").write_bytes(os.fsencode(f"gitdir: {git_dir}\n"))


def _git_dir_of(git: Git, folder: Path) -> Path | None:
    return linked_git_dirs(git).get(folder.resolve())
