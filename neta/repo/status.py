"""What one `git status` says."""

from dataclasses import dataclass, field

from neta.repo.git import Git
from neta.repo.objects import UNSAVED, entry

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


def read_status(git: Git) -> Status:
    status = Status()
    options = ("--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    for record in git.records("status", "--porcelain=v2", "-z", *options):
        kind, rest = record[0], record[2:]
        if kind == "?":
            status.untracked.append(rest)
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
