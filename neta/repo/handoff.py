"""What to tell of a writer's work: its commits, what it left, and what became of other people's changes."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from neta.repo import objects
from neta.repo.attribution import Attribution, all_as_one
from neta.repo.git import Git, require_git
from neta.repo.names import folders_above, listing, shown
from neta.repo.objects import Edits
from neta.repo.snapshot import Snapshot, Versions
from neta.repo.unseen import overwritten_ignored, vanished_ignored
from neta.repo.verify_inputs import inputs_changed
from neta.repo.weakened import weakened_tests
from neta.repo.work import Commit, Work, ends, joined, own_commits


class Handoff(BaseModel):
    """Stored. Paths are from the top of the repository, and safe to show."""

    model_config = ConfigDict(frozen=True)

    commits: list[Commit] = []  # oldest first
    changed: list[str] = []  # all that this writer changed on disk, committed or not
    left: list[str] = []  # uncommitted, and made or changed by this writer
    inherited: list[str] = []  # dirty before, and untouched
    swept: list[str] = []  # dirty before, and now in its commits
    discarded: list[str] = []  # dirty before, and that change is gone
    vanished: list[str] = []  # ignored, and gone
    overwritten: list[str] = []  # ignored, and changed
    losses: list[str] = []  # stashes and branches
    weakened: list[str] = []  # test files deleted, or with tests removed, skipped or loosened
    altered: list[str] = []  # the files that decide what its checks do
    by_checks: list[str] = []  # appeared while the host's checks ran
    others_commits: list[Commit] = []
    others_files: list[str] = []  # changed meanwhile by somebody else

    def lines(self) -> list[str]:
        """For a report."""
        left = f"{len(self.left)} files ({listing(self.left)})" if self.left else ""
        found = {
            "commits": ", ".join(map(str, self.commits)),
            "uncommitted changes": left,
            **{label: listing(getattr(self, key)) for key, label in _LABELS.items()},
            "commits that came meanwhile, and are not its own": listing(self.others_commits),
        }
        nothing = [] if self.commits else ["no commits" if self.left else "no commits, and nothing left uncommitted"]
        return nothing + [f"{label}: {text}" for label, text in found.items() if text]


_LABELS = {
    "weakened": "tests weakened",
    "altered": "changed what the checks run",
    "swept": "committed changes that were already dirty before it began, and not its own",
    "discarded": "discarded changes that were dirty before it began",
    "vanished": "ignored files that are gone",
    "overwritten": "ignored files that changed",
    "losses": "deleted, beyond the reach of undo",
    "inherited": "dirty before it began, and untouched",
    "by_checks": "made by the host's checks, or by somebody while they ran",
    "others_files": "changed meanwhile by somebody else",
}


def compare(directory: Path, before: Snapshot, after: Snapshot, commands: Sequence[str] = ()) -> Handoff:
    """Taking all that happened for one writer's. `commands` are its checks, which run in `directory`."""
    git = require_git(directory)
    work = all_as_one(git, before, after)
    return over_all(git, directory, [work], [of_stretch(git, before, after, Attribution(work))], commands)


def of_stretch(git: Git, before: Snapshot, after: Snapshot, found: Attribution) -> Handoff:
    """The part of a handoff that needs the snapshots."""
    work, old, new = found.work, before.by_path(), after.by_path()
    touched = set(work.working)
    discarded = _discarded(git, old, ends(work.working))
    committed = {*work.committed, *(f"{folder}/" for path in work.committed for folder in folders_above(path))}
    swept = [path for path in old if path in committed and path not in discarded and not _spared(path, old, new)]
    swept += [path for path in found.others_files if path in committed and path not in old]
    in_git = work.staged.keys() | work.committed.keys()
    left = [path for path in new if path in touched or (path in in_git and path not in (*old, *found.others_files))]
    return Handoff(
        left=_names(left),
        inherited=_names(sorted(old.keys() - touched - {*swept, *found.others_files})),
        swept=_names(swept),
        discarded=_names(sorted(discarded)),
        vanished=vanished_ignored(git, before, after),
        overwritten=overwritten_ignored(before, after),
        losses=found.losses,
        others_commits=found.others_commits,
        others_files=_names(found.others_files),
    )


def over_all(
    git: Git, directory: Path, works: Sequence[Work], stretches: Sequence[Handoff], commands: Sequence[str]
) -> Handoff:
    """All of a writer's stretches as one, so that a follow-up hides nothing of what came before it."""
    edits = ends(joined(work.working for work in works))
    lasting = ("swept", "discarded", "vanished", "overwritten", "losses", "others_commits", "others_files")
    whole = {key: list(dict.fromkeys(item for part in stretches for item in getattr(part, key))) for key in lasting}
    whole |= {
        "commits": own_commits(works),
        "changed": _names(sorted(edits)),
        "weakened": _names(weakened_tests(git, edits)),
        "altered": _names(inputs_changed(git, directory.resolve(), edits, commands) if commands else []),
    }
    return (stretches[-1] if stretches else Handoff()).model_copy(update=whole)


def _spared(path: str, old: dict[str, Versions], new: dict[str, Versions]) -> bool:
    """Whether a crowded folder is just as it was, though the commits changed tracked files inside it."""
    return path.endswith("/") and old[path] == new.get(path)


def _discarded(git: Git, old: dict[str, Versions], edits: Edits) -> set[str]:
    gone, rewritten = set(), {}
    for path in edits.keys() & old.keys():
        committed, (dirty, now) = old[path].committed, edits[path]
        if dirty in (committed, now) or (path.endswith("/") and (git.root / path).is_dir()):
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
