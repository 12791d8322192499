"""What a writer did with its turn, told from the snapshots before and after it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from neta.base.text import one_line
from neta.repo import objects
from neta.repo.changes import Changes, changes_between
from neta.repo.git import Git, require_git
from neta.repo.names import folders_above, shown
from neta.repo.snapshot import Snapshot, Versions
from neta.repo.verify_inputs import inputs_changed
from neta.repo.weakened import weakened_tests

COMMIT_LIMIT = 200


class Commit(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    subject: str

    def __str__(self) -> str:
        return f"{self.id} {self.subject}"


class Handoff(BaseModel):
    """Paths are from the top of the repository, and safe to show."""

    model_config = ConfigDict(frozen=True)

    commits: list[Commit] = []  # oldest first; the latest COMMIT_LIMIT
    changed: list[str] = []  # all that this writer changed on disk, committed or not
    left: list[str] = []  # uncommitted, and made or changed by this writer
    inherited: list[str] = []  # dirty before, and untouched
    swept: list[str] = []  # dirty before, and now in its commits
    discarded: list[str] = []  # dirty before, and that change is gone
    weakened: list[str] = []  # test files deleted, or with tests removed or newly skipped


def compare(directory: Path, before: Snapshot, after: Snapshot) -> Handoff:
    if before == after:
        return Handoff(inherited=before.dirty)
    git = require_git(directory)
    changes = changes_between(git, before, after)
    old, new = before.by_path(), after.by_path()
    touched = set(changes.working)
    discarded = _discarded(git, old, changes, touched)
    committed = {*changes.committed, *(f"{folder}/" for path in changes.committed for folder in folders_above(path))}
    swept = [path for path in old if path in committed and path not in discarded and not _spared(path, old, new)]
    in_git = changes.staged.keys() | changes.committed.keys()
    left = [path for path in new if path in touched or (path in in_git and path not in old)]
    return Handoff(
        commits=commits_between(git, before.head, after.head),
        changed=_names(sorted(touched)),
        left=_names(left),
        inherited=_names(sorted(old.keys() - touched - set(swept))),
        swept=_names(swept),
        discarded=_names(sorted(discarded)),
        weakened=_names(weakened_tests(git, changes.working)),
    )


def altered_checks(directory: Path, before: Snapshot, after: Snapshot, commands: Sequence[str]) -> list[str]:
    """The changed files that decide what these shell commands do when they run in `directory`."""
    if before == after or not commands:
        return []
    git = require_git(directory)
    return _names(inputs_changed(git, directory.resolve(), changes_between(git, before, after).working, commands))


def commits_between(git: Git, old: str | None, new: str | None) -> list[Commit]:
    if new is None or old == new:
        return []
    revisions = f"{old}..{new}" if old else new
    records = git.records("log", "-z", "--reverse", f"--max-count={COMMIT_LIMIT}", "--format=%h %s", revisions, "--")
    return [Commit(id=short, subject=one_line(subject)) for short, _, subject in (r.partition(" ") for r in records)]


def _spared(path: str, old: dict[str, Versions], new: dict[str, Versions]) -> bool:
    """Whether a crowded folder is just as it was, though the commits changed tracked files inside it."""
    return path.endswith("/") and old[path] == new.get(path)


def _discarded(git: Git, old: dict[str, Versions], changes: Changes, touched: set[str]) -> set[str]:
    gone, rewritten = set(), {}
    for path in touched & old.keys():
        committed, (dirty, now) = old[path].committed, changes.working[path]
        if dirty == committed or (path.endswith("/") and (git.root / path).is_dir()):
            continue
        if now in (committed, objects.ABSENT):
            gone.add(path)
        elif objects.is_blob(dirty) and objects.is_blob(now):
            rewritten[path] = (committed, dirty, now)
    # A file that was written over has lost the earlier change if none of the lines which that added remain.
    texts = objects.read_texts(git, (version for versions in rewritten.values() for version in versions))
    for path, versions in rewritten.items():
        if all(version in texts for version in versions):
            base, earlier, latest = ({line.strip() for line in texts[version].split("\n")} for version in versions)
            added = earlier - base - {""}
            if added and added.isdisjoint(latest):
                gone.add(path)
    return gone


def _names(paths: Sequence[str]) -> list[str]:
    return [shown(path) for path in paths]
