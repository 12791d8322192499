"""The working tree as a loop sees it: what an iteration changed, and the way back. Every call blocks."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.confine.processes import Processes
from neta.neo.ralph.records import Records
from neta.repo.activity import marking, read_activity
from neta.repo.attribution import attribute
from neta.repo.diff import patch
from neta.repo.evidence import Evidence
from neta.repo.git import Git, find_git
from neta.repo.handoff import over_all
from neta.repo.names import is_under, listing, real, shown
from neta.repo.observer import HoldingObserver
from neta.repo.rollback import roll_back
from neta.repo.slot import TreeSlot
from neta.repo.snapshot import Snapshot, take

WALK_LIMIT = 100_000  # files, where there is no git to ask
Stamps = dict[str, tuple[int, int]]
State = Snapshot | Stamps


class TreeChange(Struct):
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
        if self._git is None and not self._directory.is_dir():
            raise Refused(f"{self._root} is gone. Put it back, then run the loop again.")
        return take(self.require_repository()) if self._git else self._stamps()

    def observer(self, before: State, processes: Processes) -> HoldingObserver | None:
        if not (self._git and isinstance(before, Snapshot)):
            return None
        return HoldingObserver(self._git, self._directory, before, processes.jobs_in_background)

    def marks(self) -> dict[str, str]:
        """For the model's commands in one iteration, so that its commits can be told from the user's."""
        if self._git is None:
            return {}
        self._git_log(self._git).unlink(missing_ok=True)
        return marking(self._git_log(self._git))

    def change_since(self, before: State, evidence: Evidence | None, commands: Sequence[str] = ()) -> TreeChange:
        """The model's part of what changed. Without evidence, as after a crash, that is all but others' commits."""
        git = self._git
        if git is None or isinstance(before, dict):
            earlier, after = before if isinstance(before, dict) else {}, self._stamps()
            return TreeChange(sorted(path for path in earlier | after if earlier.get(path) != after.get(path)))
        self.require_repository()
        if evidence is None:
            evidence = Evidence(last=before)
            evidence.advance(git, take(git, before))
        found = attribute(git, before, evidence, read_activity(git, self._git_log(git), before.taken))
        works = [*found.elsewhere, found.work]
        handoff, warnings = over_all(git, self._directory, works, [], commands), []
        if handoff.altered:
            warnings.append(f"The model changed what the checks run: {listing(handoff.altered)}.")
        if handoff.weakened:
            warnings.append(f"Tests were weakened: {listing(handoff.weakened)}.")
        paths = [path for path in handoff.changed if not is_under(real(path), self._own)]
        written = patch(git, works, self._own) if paths else b""
        return TreeChange(
            paths, before.head != evidence.last.head and bool(handoff.commits or found.work.dropped), written, warnings
        )

    def roll_back(self, before: Snapshot, evidence: Evidence) -> list[str]:
        """Returns warnings about what it left."""
        git = self.require_repository()
        activity = read_activity(git, self._git_log(git), before.taken)
        with TreeSlot(git).held("A Ralph loop's rollback"):
            done = roll_back(git, before, evidence, activity, self._own, self._directory.resolve())
        others = [shown(path) for path in done.others if not is_under(path, self._own)]
        spared, unsure = listing(map(shown, done.spared)), listing(map(shown, done.unsure))
        said = {
            f"The rollback left these as they are, having no earlier copy: {spared}.": spared,
            f"The rollback spared what somebody else changed meanwhile: {listing(others)}.": others,
            f"The rollback also took back {unsure}, which may have been somebody else's. "
            f"`git show {done.kept}:PATH` has each as it was.": unsure and done.kept,
        }
        return [warning for warning, applies in said.items() if applies]

    def require_repository(self) -> Git:
        """And never one that encloses it."""
        if not (self._git and self._directory.is_dir() and find_git(self._directory) == self._git):
            raise Refused(f"{self._root} or its .git is gone. Put it back, then run the loop again.")
        return self._git

    @staticmethod
    def _git_log(git: Git) -> Path:
        return git.git_dir / "neo-ralph-commands"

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
