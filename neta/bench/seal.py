"""Every place that could give a solution away, for the kernel to hide."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import neta
from neta.base.errors import Refused
from neta.base.home import neta_home
from neta.bench.history import HistoryTask
from neta.confine.sandbox import detect
from neta.repo.git import Git
from neta.repo.python_environments import Python, probe


@dataclass(frozen=True)
class Seal:
    places: Sequence[Path]
    needed: Sequence[Path]  # these stay readable, even inside one of the places
    sites: Sequence[Path]  # Python's packages, where the project may be installed
    gap: str  # why a solution can be reached all the same

    def hidden(self, task: HistoryTask, holder: Path) -> list[str]:
        tops = [*self.places, *self._installed(task)]
        return list(dict.fromkeys(str(path) for top in tops for path in _around(top, [*self.needed, holder])))

    def _installed(self, task: HistoryTask) -> Iterator[Path]:
        """Packages that have one of the solution's modules, as after `pip install .`"""
        for parts in (Path(path).parts for path in task.solution if path.endswith(".py")):
            inner = [parts[start:] for start in range(max(len(parts) - 1, 1))]
            yield from (site / name[0] for site in self.sites for name in inner if site.joinpath(*name).is_file())


def seal_of(git: Git) -> Seal:
    python, home, package = _python(git.root), Path.home().resolve(), Path(neta.__file__).resolve().parent
    # Stored sessions hold diffs of the very commits that become tasks.
    places = [path.resolve() for path in (git.root, git.common_dir, *_other_clones(git), neta_home()) if path.exists()]
    prefixes = [sys.prefix, sys.base_prefix, *([python.prefix] if python else [])]
    needed = [home, package, *(Path(prefix).resolve() for prefix in prefixes)]
    gaps = {
        "no sandbox works here (see `neta doctor`)": not detect().enforced,
        "the repository holds the home folder": home.is_relative_to(git.root),
        "neta itself runs from this checkout": package.is_relative_to(git.root)
        and not package.is_relative_to(Path(sys.prefix).resolve()),
    }
    sites = [Path(site).resolve() for site in python.sites] if python else []
    return Seal(places, needed, sites, next((gap for gap, holds in gaps.items() if holds), ""))


def _python(directory: Path) -> Python | None:
    with suppress(Refused):
        if program := shutil.which("python") or shutil.which("python3"):
            return probe(os.path.abspath(program), directory)
    return None


def _other_clones(git: Git) -> Iterator[Path]:
    """Its worktrees, the object stores that it borrows, and those of its remotes that are on this machine."""
    for command, label in (
        (("worktree", "list", "--porcelain"), "worktree "),
        (("count-objects", "-v"), "alternate: "),
    ):
        yield from (Path(line[len(label) :]) for line in git.text(*command).splitlines() if line.startswith(label))
    for setting in git.records("config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$", ok=(0, 1)):
        if url := setting.partition("\n")[2].removeprefix("file://"):
            yield git.root / os.path.expanduser(url)


def _around(top: Path, needed: Sequence[Path]) -> list[Path]:
    if not any(path.is_relative_to(top) for path in needed):
        return [top]
    if top in needed:
        return []
    return [path for entry in sorted(top.iterdir()) if not entry.is_symlink() for path in _around(entry, needed)]
