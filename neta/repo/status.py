"""What `git status` says, and where it does not look."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from neta.repo.git import Git
from neta.repo.objects import UNSAVED, entry

OVERLOOKED_FILES = 1_000
UNMERGED = UNSAVED + "unmerged"


@dataclass(frozen=True)
class Tracked:
    committed: str
    staged: str
    working_mode: str | None  # None where the file on disk is the staged one


@dataclass
class Status:
    head: str | None = None
    branch: str | None = None
    tracked: dict[str, Tracked] = field(default_factory=dict)
    untracked: list[str] = field(default_factory=list)  # a repository inside this one ends with a slash
    ignored: list[str] = field(default_factory=list)  # so does a folder, which stands for all that it holds


def read_status(git: Git) -> Status:
    status = Status()
    options = ("--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    for record in git.records("status", "--porcelain=v2", "-z", "--ignored=matching", *options):
        kind, rest = record[0], record[2:]
        if kind == "?":
            status.untracked.append(rest)
        elif kind == "!":
            status.ignored.append(rest)
        elif kind == "1":
            code, _, head_mode, index_mode, mode, head_id, index_id, path = rest.split(" ", 7)
            on_disk = None if code[1] == "." else mode
            status.tracked[path] = Tracked(entry(head_mode, head_id), entry(index_mode, index_id), on_disk)
        elif kind == "u":
            _, _, _, our_mode, _, mode, _, our_id, _, path = rest.split(" ", 9)
            status.tracked[path] = Tracked(entry(our_mode, our_id), UNMERGED, mode)
        elif rest.startswith("branch.oid ") and rest != "branch.oid (initial)":
            status.head = rest.removeprefix("branch.oid ")
        elif rest.startswith("branch.head ") and rest != "branch.head (detached)":
            status.branch = rest.removeprefix("branch.head ")
    return status


def overlooked(git: Git) -> list[str]:
    """Tracked files that may hold more than git sees: it was told not to look, or a filter leaves something out."""
    flagged = re.findall(rb"\0[hsS] ([^\0]+)", b"\0" + git.run("ls-files", "-vz"))
    # A sparse checkout flags all that it leaves out.
    present = (path for path in map(os.fsdecode, flagged) if os.path.lexists(f"{git.root}/{path}"))
    drivers = git.records("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$", ok=(0, 1))
    names = {driver.partition(".")[2].rpartition(".")[0] for driver in drivers}
    # These filters lose nothing, and what they hide is large or secret.
    lossy = [f":(attr:filter={name})" for name in names if re.fullmatch(r"(?!lfs$|.*crypt)[\w-]+", name, re.ASCII)]
    filtered = git.records("ls-files", "-z", "--", *lossy) if lossy else []
    return list(islice(dict.fromkeys(chain(present, filtered)), OVERLOOKED_FILES))


def index_entries(git: Git, paths: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The entry and the `git ls-files -v` letter of each of these paths that the index has."""
    if not paths:
        return {}
    few = [f":(literal){path}" for path in paths] if len(paths) <= 200 else []
    rows = (record.split("\t", 1) for record in git.records("ls-files", "-svz", "--", *few))
    wanted = set(paths)
    found = {path: head.split() for head, path in rows if path in wanted}
    return {
        path: (entry(mode, id_) if stage == "0" else UNMERGED, flag) for path, (flag, mode, id_, stage) in found.items()
    }
