"""Repositories inside a worktree. A commit holds only a pointer to each, so their own work can neither land nor go."""

from pathlib import Path

from neta.repo.git import Git, git_at
from neta.repo.objects import SUBMODULE, id_of, tree_changes, tree_entries
from neta.repo.status import read_status


def inner_repositories(git: Git) -> dict[str, Git | None]:
    """By path. None where that is not checked out."""
    links = (record.split("\t", 1)[1] for record in git.records("ls-files", "-sz") if record.startswith(SUBMODULE))
    return {path: git_at(git.root / path) for path in links}


def with_own_work(git: Git, base: str | None) -> list[str]:
    """Those with files or commits that no remote has. What `base` points to came from somewhere, and does not count."""
    inner, stores = inner_repositories(git), _stores(git)
    if not (inner or stores):
        return []
    given = [id_of(version) for version in tree_entries(git, base).values() if version.startswith(SUBMODULE)]
    found = [path for path, its in inner.items() if _has_files(git.root / path, its)]
    places = {**stores, **{path: its for path, its in inner.items() if its}}
    return sorted({*found, *(path for path, its in places.items() if _unpushed(its, ["HEAD", "--branches"], given))})


def unfit_to_land(git: Git, fork: str, tip: str) -> list[str]:
    """The pointers that would land as an empty folder, or as a commit that nobody else can fetch."""
    links = {path: id_of(new) for path, (_, new) in tree_changes(git, fork, tip).items() if new.startswith(SUBMODULE)}
    if not links:
        return []
    settings = git.records("config", "-z", f"--blob={tip}:.gitmodules", "--get-regexp", r"\.path$", ok=(0, 1, 128))
    declared = {setting.partition("\n")[2] for setting in settings}
    places = [*_stores(git).values(), *filter(None, inner_repositories(git).values())]
    return [
        path
        for path, commit in links.items()
        if path not in declared or any(_unpushed(its, [commit], []) for its in places)
    ]


def _stores(git: Git) -> dict[str, Git]:
    """Submodules' git folders, which outlive `git submodule deinit` but not the worktree."""
    top = git.git_dir / "modules"
    folders = (head.parent for head in top.rglob("HEAD") if (head.parent / "objects").is_dir())
    return {
        str(folder.relative_to(top)): Git(folder, folder, folder, {"GIT_DIR": ".", "GIT_WORK_TREE": "."})
        for folder in folders
    }


def _unpushed(git: Git, tips: list[str], given: list[str]) -> bool:
    return bool(git.text("rev-list", "--max-count=1", "--ignore-missing", *tips, "--not", "--remotes", *given, "--"))


def _has_files(folder: Path, inner: Git | None) -> bool:
    if inner is None:
        return folder.is_dir() and any(folder.iterdir())
    status = read_status(inner)
    return bool(status.tracked or status.untracked or inner.commit_of("refs/stash"))
