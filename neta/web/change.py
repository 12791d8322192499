"""A writer's change as git has it now, for the page."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

from neta.base.errors import Refused
from neta.hub.changes.record import Record, works_of
from neta.repo import objects, worktrees
from neta.repo.diff import FileChange, file_changes, since
from neta.repo.handoff import Handoff
from neta.repo.work import ends, joined
from neta.team.change import ChangeState, CheckRun
from neta.web.lines import FILE_LIMIT

_KEPT = 32


@dataclass(frozen=True)
class ChangeSight:
    commit: str  # its latest; empty if it has none, or has work beyond it
    content: str  # a digest of what it does to the files
    summary: Handoff
    files: list[FileChange]
    sizes: dict[str, int]  # of blobs

    @property
    def version(self) -> str:
        return f"{self.commit}.{self.content}"

    def moved_from(self, version: str, state: ChangeState) -> bool:
        """A landing gives its commits other ids."""
        return version != self.version if state is ChangeState.HELD else not version.endswith(f".{self.content}")

    def size(self, entry: str) -> int | None:
        return self.sizes.get(objects.id_of(entry))


class Sights:
    """Remembers the latest, since a page asks again at every word of every worker."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str, str], tuple[object, ChangeSight]] = {}

    def of(self, record: Record, after: str, fresh: bool) -> ChangeSight:
        key = (record.session_folder.name, record.worker.id, after)
        stamp = (record.change, record.worker.state, record.worker.ended_at, len(record.spans))
        earlier = self._kept.get(key)
        sight = earlier[1] if earlier and earlier[0] == stamp and not fresh else _look(record, after)
        self._kept = dict([*((k, v) for k, v in self._kept.items() if k != key), (key, (stamp, sight))][-_KEPT:])
        return sight


def _look(record: Record, after: str) -> ChangeSight:
    span, git = None, record.git
    if record.worktree:
        with suppress(Refused):  # then it is as it was last recorded
            span = worktrees.unlanded(record.worktree)
    stretches = [*record.in_checkout(), *record.on_branch(span)]
    works, summary = works_of(stretches), record.summary(stretches)
    commit = next((own.id for own in reversed(summary.commits)), None)
    if record.change.state is ChangeState.HELD:
        commit = span[1].head if span else record.change.tip
    content = hashlib.sha256(ascii(sorted(ends(joined(work.working for work in works)).items())).encode())
    files = file_changes(git, since(git, works, after, record.change.base) if after else works, FILE_LIMIT)
    unread = [entry for file in files if file.added is None for entry in (file.old, file.new) if objects.is_blob(entry)]
    sizes = objects.blob_sizes(git, map(objects.id_of, unread))
    return ChangeSight("" if summary.left else commit or "", content.hexdigest()[:16], summary, files, sizes)


def check_runs(record: Record) -> list[CheckRun]:
    """An older record has only their names."""
    checks = record.change.checks
    named = [*checks.passed, *filter(None, [checks.failed])]
    return checks.runs or [CheckRun(command=name, passed=name != checks.failed, seconds=0, output="") for name in named]


def remark_on(file: FileChange) -> str:
    """What its lines do not show."""
    modes = [entry.partition(" ")[0] for entry in (file.old, file.new)]
    if objects.SUBMODULE in modes:
        old, new = (objects.id_of(entry)[:10] or "nothing" for entry in (file.old, file.new))
        return f"A submodule, from {old} to {new}."
    if objects.LINK in modes:
        return "A symbolic link." if modes[1] in (objects.LINK, "") else "No longer a symbolic link."
    if modes[0] != modes[1] and modes[1] and "100755" in modes:
        return "Made executable." if modes[1] == "100755" else "No longer executable."
    return file.note and f"{file.note}."


def has_lines(file: FileChange) -> bool:
    return bool(file.added or file.removed) and not any(e.startswith(objects.SUBMODULE) for e in (file.old, file.new))
