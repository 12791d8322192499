"""What lies in a worktree and in no commit: ignored and untracked files."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from neta.repo.disk import lstat
from neta.repo.git import Git
from neta.repo.names import folders_above, is_under, real, shown
from neta.repo.snapshot import Snapshot
from neta.repo.status import index_entries, read_status
from neta.repo.submodules import inner_repositories
from neta.repo.worktrees import Worktree

_SOURCE = (".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".go", ".rs", ".rb", ".java", ".c", ".h", ".cpp", ".sh", ".php")
_DERIVED = ("node_modules", "vendor", "dist", "build", "out", "target", "coverage", "htmlcov", "site-packages")
_TOOLS_OWN = (".cache", ".gradle", ".next", ".nox", ".nuxt", ".svelte-kit", ".terraform", ".tox", ".turbo", "_build")


def loose_paths(git: Git) -> list[str]:
    """Files, and folders that stand for all they hold; its submodules' too, but no caches."""
    status = read_status(git)
    own = [path.removesuffix("/") for path in (*status.ignored, *status.untracked)]
    inner = [f"{top}/{path}" for top, its in inner_repositories(git).items() if its for path in loose_paths(its)]
    return [path for path in own if not any(_is_cache(git.root / p) for p in (*folders_above(path), path))] + inner


def agents_own(worktree: Worktree, git: Git) -> list[str]:
    """The loose paths that were not copied in or set up, or have changed since."""
    return [
        path
        for path in loose_paths(git)
        if not is_under(path, worktree.provided) or any(_changed_since(git.root / path, worktree.ready_at))
    ]


def sources_since(git: Git, moment: float) -> list[str]:
    """Code that was written since then, and would be missing where the commits land."""
    paths = [path for path in loose_paths(git) if not any(part in _DERIVED for part in path.split("/"))]
    files = (file for path in paths for file in _changed_since(git.root / path, moment, skip=_DERIVED))
    return sorted(str(file.relative_to(git.root)) for file in files if file.suffix in _SOURCE)


def uncommitted_code(
    git: Git, state: Snapshot, since: float, earlier: Iterable[str], generated: Collection[str]
) -> list[str]:
    """What checks could use and no commit has: `earlier` finds, sources written since, and edits that git hides."""
    beyond = (name for name, file in state.files.items() if name not in generated or file.committed)
    paths = {*earlier, *sources_since(git, since), *(real(name) for name in beyond if name in state.overlooked)}
    tracked = index_entries(git, list(paths))
    return sorted(p for p in paths if (git.root / p).exists() and (p not in tracked or shown(p) in state.files))


def is_derived(folder: Path) -> bool:
    """Whether a build or an installer made it."""
    return folder.name in (*_DERIVED, *_TOOLS_OWN) or _is_cache(folder) or os.path.exists(folder / "pyvenv.cfg")


def _is_cache(folder: Path) -> bool:
    """These say of themselves that they can be made again."""
    return folder.name == "__pycache__" or os.path.exists(folder / "CACHEDIR.TAG")


def _changed_since(path: Path, moment: float, skip: tuple[str, ...] = ()) -> Iterator[Path]:
    found = lstat(path)
    if found is None or _is_cache(path) or path.name in skip or (skip and path.name.startswith(".") and path.is_dir()):
        return
    is_folder = path.is_dir() and not path.is_symlink()
    # A new entry changes both of a folder's times. Only one changes when it is moved here, with its old files.
    if found.st_ctime >= moment and not (is_folder and found.st_ctime_ns == found.st_mtime_ns):
        yield path
    for inner in path.iterdir() if is_folder else ():
        yield from _changed_since(inner, moment, skip)
