"""Files exactly as they are on disk: their bytes with no filter in between, and all of their permission bits."""

import os
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from neta.repo import objects
from neta.repo.git import Git
from neta.repo.names import folders_above
from neta.repo.objects import ABSENT, LINK, UNSAVED

KEPT_BYTES = 1 << 30  # of one file that is about to be replaced


def lstat(file: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None


def readable(file: str | Path, found: os.stat_result) -> bool:
    return stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and os.access(file, os.R_OK))


def exact_mode(found: os.stat_result) -> str:
    return LINK if stat.S_ISLNK(found.st_mode) else f"100{found.st_mode & 0o777:03o}"


def beyond_link(root: Path, path: str) -> bool:
    return any(os.path.islink(root / folder) for folder in folders_above(path))


def read_exact(git: Git, paths: Iterable[str], root: Path | None = None) -> dict[str, str]:
    """Store the files, and return their exact entries. A folder is no file."""
    root = root or git.root
    entries: dict[str, str] = {}
    files: list[str] = []
    links: list[str] = []
    for path in paths:
        found = lstat(root / path)
        if found is None or stat.S_ISDIR(found.st_mode) or beyond_link(root, path):
            entries[path] = ABSENT
        elif found.st_size > KEPT_BYTES or not readable(root / path, found):
            entries[path] = UNSAVED
        else:
            entries[path] = exact_mode(found)
            (links if entries[path] == LINK else files).append(path)
    ids = objects.save_files(git, [str(root / path) for path in files], "--no-filters")
    ids += objects.save_contents(git, [os.fsencode(os.readlink(root / path)) for path in links])
    return entries | {path: objects.entry(entries[path], blob) for path, blob in zip(files + links, ids, strict=True)}


def as_checked_out(git: Git, entries: Mapping[str, str]) -> dict[str, str]:
    """The exact entries of the files that git would write for these."""
    if not entries:
        return {}
    with tempfile.TemporaryDirectory(prefix="neta-") as folder, objects.private_index(git) as private:
        objects.set_entries(private, entries)
        private.run("checkout-index", "--force", "--all", f"--prefix={folder}/")
        return read_exact(git, entries, Path(folder))
