"""The working tree as a loop sees it: what an iteration changed, and the way back. Every call blocks."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from neta.base.errors import Refused
from neta.neo.ralph.records import Records
from neta.repo.diff import patch
from neta.repo.git import find_git
from neta.repo.handoff import altered_checks, compare
from neta.repo.names import is_under, listing, real
from neta.repo.snapshot import Snapshot, take
from neta.repo.undo import restore

WALK_LIMIT = 100_000  # files, where there is no git to ask
Stamps = dict[str, tuple[int, int]]
State = Snapshot | Stamps


@dataclass
class Change:
    paths: list[str] = field(default_factory=list)
    committed: bool = False
    patch: bytes = b""
    warnings: list[str] = field(default_factory=list)


class WorkingTree:
    def __init__(self, records: Records) -> None:
        self._directory = records.workspace
        self._git = find_git(self._directory)
        self.in_git = self._git is not None
        self._root = self._git.root if self._git else self._directory
        own = [path.resolve() for path in records.paths]
        self._own = [str(path.relative_to(self._root)) for path in own if path.is_relative_to(self._root)]

    def hide_records(self) -> None:
        """Keep the loop's files out of `git status`, and so out of the model's commits."""
        if self._git:
            file = self._git.common_dir / "info/exclude"
            with suppress(OSError):  # then they show as untracked; patches and rollbacks still leave them out
                lines = file.read_bytes().splitlines() if file.exists() else []
                wanted = [os.fsencode("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in self._own]
                if missing := [line for line in wanted if line not in lines and b"\n" not in line]:
                    file.parent.mkdir(exist_ok=True)
                    with file.open("ab") as exclude:
                        exclude.write(b"\n".join([b"", b"# Neo's Ralph loop", *missing, b""]))

    def state(self) -> State:
        if not self._directory.is_dir() or (self._git and find_git(self._directory) != self._git):
            raise Refused(f"{self._root} or its .git is gone. Put it back, then run the loop again.")
        return take(self._git) if self._git else self._stamps()

    def change_since(self, before: State, commands: Sequence[str] = ()) -> Change:
        after = self.state()
        if isinstance(before, dict) and isinstance(after, dict):
            return Change(sorted(path for path in before | after if before.get(path) != after.get(path)))
        if not (isinstance(before, Snapshot) and isinstance(after, Snapshot)):
            return Change()
        handoff, warnings = compare(self._directory, before, after), []
        if altered := altered_checks(self._directory, before, after, commands):
            warnings.append(f"The model changed what the checks run: {listing(altered)}.")
        if handoff.weakened:
            warnings.append(f"Tests were weakened: {listing(handoff.weakened)}.")
        paths = [path for path in handoff.changed if not is_under(real(path), self._own)]
        written = patch(self._directory, before, after, self._own) if paths else b""
        return Change(paths, before.head != after.head, written, warnings)

    def roll_back(self, before: Snapshot) -> list[str]:
        """Returns the changed paths that could not be put back."""
        self.state()  # which refuses if the repository is gone, where `restore` would find one that encloses it
        return restore(self._directory, before, self._own)

    def _stamps(self) -> Stamps:
        stamps = {}
        files = (os.path.join(folder, name) for folder, _, names in os.walk(self._root) for name in names)
        for file in islice(files, WALK_LIMIT):
            path = os.path.relpath(file, self._root)
            # Neo's own sessions lie under a workspace that is the home folder.
            if not is_under(path, [*self._own, ".neo/projects"]):
                with suppress(OSError):
                    found = os.lstat(file)
                    stamps[path] = (found.st_size, found.st_mtime_ns)
        return stamps
