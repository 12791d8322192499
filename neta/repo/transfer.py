"""Carries a working tree from one repository to another: its commit, its files, and the objects that they need."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.git import Git
from neta.repo.names import nul_separated, shown
from neta.repo.snapshot import Snapshot, take

TIPS = 200
MENTIONS = 100
_LOOSE_OBJECTS = 100  # as git's own fetch: a pack for every few objects would slow the repository down

ObjectId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class TreeState(BaseModel):
    """A stored format."""

    head: ObjectId
    files: ObjectId | None = None  # the tree of what is on disk, if that differs from the commit
    left_out: list[str] = []  # uncommitted, and past the limits of a snapshot
    astray: str = ""  # why the files on disk are not these, if so

    def matches(self, other: "TreeState | None") -> bool:
        return other is not None and (self.head, self.files) == (other.head, other.files)


def read_state(git: Git, branch: str | None = None, private: Callable[[str], bool] = lambda _: False) -> TreeState:
    """Half-way through a rebase, or off its `branch`, a worktree counts as that branch's last commit.

    An untracked path that is `private` counts as ignored.
    """
    now = take(git, Snapshot())
    if branch and (now.unfinished or now.branch != branch):
        own = git.commit_of(f"refs/heads/{branch}")
        if own and (now.unfinished or not now.head or not git.is_ancestor(own, now.head)):
            why = f"a {now.unfinished} is unfinished" if now.unfinished else f"{branch} is not checked out"
            return TreeState(head=own, astray=why)
    if now.head is None:
        raise Refused(f"{git.root} has no commit yet, and a place needs one to start from. Make a first commit.")
    public = ((path, file) for path, file in now.by_path().items() if file.committed or not private(path))
    changed = {path: file.working for path, file in public if file.working != file.committed}
    saved = {path: entry for path, entry in changed.items() if not entry.startswith(objects.UNSAVED)}
    files = objects.write_tree(git, saved, now.head) if saved else None
    return TreeState(head=now.head, files=files, left_out=[shown(path) for path in changed if path not in saved])


def take_on(git: Git, now: TreeState, wanted: TreeState, branch: str | None) -> None:
    """Make one of our own worktrees so. `now` has just been read, which kept its files; the reflog keeps its commit."""
    if git.operation():
        git.attempt("rebase", "--quit")
        git.run("reset", "--quiet")
    if now.files:  # so that git deletes the untracked ones among them
        git.run("read-tree", "--reset", now.files)
    git.run("read-tree", "--reset", "-u", wanted.files or wanted.head)
    if branch:
        git.run(
            "update-ref", "--create-reflog", "-m", "neta: as on the other machine", f"refs/heads/{branch}", wanted.head
        )
        git.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    else:
        git.run("update-ref", "--no-deref", "HEAD", wanted.head)
    if wanted.files:
        git.run("read-tree", "--reset", wanted.head)


def present(git: Git, names: Iterable[str], kind: str = "") -> list[str]:
    """The full ids of those that the repository has."""
    request = "".join(f"{name}\n" for name in names).encode()
    lines = git.text("cat-file", "--batch-check", stdin=request).splitlines() if request else []
    rows = (line.split() for line in lines)
    return list(dict.fromkeys(row[0] for row in rows if len(row) == 3 and kind in ("", row[1])))


def commits_named_in(git: Git, text: str) -> list[str]:
    return present(git, list(dict.fromkeys(re.findall(r"\b[0-9a-f]{7,64}\b", text)))[:MENTIONS], "commit")


def tips(git: Git) -> list[str]:
    listed = ("--sort=-committerdate", f"--count={TIPS}", "--format=%(objectname)", "refs/heads", "refs/neta/received")
    return git.text("for-each-ref", *listed).split()


def shallow_commits(git: Git) -> list[str]:
    """Those whose parents a shallow clone lacks."""
    file = git.common_dir / "shallow"
    return file.read_text().split() if file.exists() else []


def pack_commits(
    git: Git, wanted: Sequence[str], theirs: Sequence[str], their_shallow: Sequence[str], to: Path
) -> None:
    """With their history, as far as the other side lacks it. `theirs` are commits that it has."""
    lines = [f"--shallow {commit}" for commit in present(git, their_shallow, "commit")]
    _pack(git, [*lines, *wanted, *(f"^{commit}" for commit in present(git, theirs, "commit"))], to)


def pack_files(git: Git, state: TreeState, earlier: str | None, to: Path) -> None:
    """What is uncommitted. The other side has the commit, and the tree `earlier`."""
    known = [f"{state.head}^{{tree}}", *present(git, filter(None, [earlier]), "tree")]
    _pack(git, [str(state.files), *(f"^{tree}" for tree in known)], to)


def _pack(git: Git, revisions: Sequence[str], to: Path) -> None:
    request = "".join(f"{line}\n" for line in revisions).encode()
    git.appending_to(to).run("pack-objects", "-q", "--revs", "--thin", "--delta-base-offset", "--stdout", stdin=request)


def unpack(git: Git, pack: Path, loose: bool) -> None:
    """With `loose`, a few objects are stored one by one, and a crash may leave some of them out."""
    with pack.open("rb") as header:
        number = int.from_bytes(header.read(12)[8:])
    few = number < (_LOOSE_OBJECTS if loose else 1)
    git.reading(pack).run(*(("unpack-objects", "-q") if few else ("index-pack", "--stdin", "--fix-thin")))


def require_whole(git: Git, state: TreeState, known: Sequence[str]) -> None:
    """Before a ref names what has arrived."""
    git.run("rev-list", "--objects", "--quiet", state.head, "--not", *known, "--")
    if state.files:
        git.run("rev-list", "--objects", "--quiet", state.files, "--not", f"{state.head}^{{tree}}", "--")


def ignore_rules(git: Git) -> str:
    """The user's and the clone's own, in git's order."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    users = git.root / (git.text("config", "--type=path", "core.excludesFile", ok=(0, 1)) or usual)
    files = (file for file in (users, git.common_dir / "info/exclude") if os.access(file, os.R_OK) and file.is_file())
    return "".join(f"{file.read_text('utf-8-sig', 'replace')}\n" for file in files)


def filtered(git: Git, paths: Iterable[str]) -> list[str]:
    """Those that a filter of this machine converts as they are committed, as Git LFS and git-crypt do."""
    keys = git.records("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$", ok=(0, 1))
    names = {key.removeprefix("filter.").rpartition(".")[0] for key in keys}
    rows = git.records("check-attr", "-z", "--stdin", "filter", stdin=nul_separated(paths)) if names else []
    return [path for path, name in zip(rows[::3], rows[2::3], strict=True) if name in names]
