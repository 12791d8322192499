"""Reads a change's record. Diff, undo, review and reports all start here."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil
from pydantic import BaseModel

from neta.base.errors import Refused
from neta.repo import worktrees
from neta.repo.activity import read_activity
from neta.repo.attribution import Attribution, all_as_one, attribute, losses
from neta.repo.evidence import Evidence
from neta.repo.git import Git, require_git
from neta.repo.handoff import Handoff, of_stretch, over_all
from neta.repo.names import real, shown
from neta.repo.snapshot import Snapshot, take
from neta.repo.work import Work, own_commits
from neta.repo.worktrees import Worktree
from neta.store.changes import Span
from neta.store.store import Store
from neta.team.change import Change, ChangeState
from neta.team.worker import Worker

Model = TypeVar("Model", bound=BaseModel)


def to_text(model: BaseModel) -> str:
    """json, unlike pydantic, can carry a file name that is not valid UTF-8."""
    return json.dumps(model.model_dump(), default=str)


def from_text(kind: type[Model], text: str) -> Model:
    return kind.model_validate(json.loads(text))


def git_log_file(session_folder: Path, worker_id: str) -> Path:
    """In its scratch folder, which every backend's sandbox lets it write."""
    return session_folder / "scratch" / worker_id / ".git-commands"


def end_stamp(session_folder: Path, worker_id: str) -> Path:
    return session_folder / "agents" / worker_id / "ended"


class Stretch(BaseModel):
    """Stored: what one span came to."""

    works: list[Work]
    handoff: Handoff = Handoff()


@dataclass
class Record:
    """All that the store has of one change. Its methods only run git, so a thread can call them."""

    worker: Worker
    change: Change
    spans: list[Span]
    directory: Path
    session_folder: Path
    ended_at: float | None  # when the last of its processes was gone, if that is known

    @classmethod
    def read(cls, store: Store, worker: Worker) -> "Record | None":
        if (change := store.changes.find(worker.id)) is None:
            return None
        spans = store.changes.spans(worker.id)[change.first_span :]
        unrecorded = spans and spans[-1].after is None and not (worker.active and store.live)
        ended_at = _end_of(store, worker) if unrecorded else None
        return cls(worker, change, spans, Path(store.about().directory), store.folder, ended_at)

    @property
    def git(self) -> Git:
        return require_git(self.directory)

    @property
    def worktree(self) -> Worktree | None:
        return Worktree.model_validate(self.worker.worktree) if self.worker.worktree else None

    def in_checkout(self, closed_only: bool = False) -> list[Stretch]:
        """One for each span, up to this moment for one that is still open."""
        stretches: list[Stretch] = []
        for span in self.spans:
            if span.outcome:
                stretches.append(from_text(Stretch, span.outcome))
            elif span.after:
                stretches.append(self._from_format_1(from_text(Snapshot, span.before), from_text(Snapshot, span.after)))
            elif not closed_only:
                stretches.append(self.stretch_of(self.evidence_now(), stretches))
        return stretches

    def evidence_now(self) -> Evidence:
        """Of the open span."""
        span = self.spans[-1]
        evidence = (
            from_text(Evidence, span.evidence) if span.evidence else Evidence(last=from_text(Snapshot, span.before))
        )
        if self.ended_at:
            evidence.quiet_from(self.ended_at)
        evidence.advance(self.git, take(self.git, evidence.last))
        return evidence

    def stretch_of(self, evidence: Evidence, earlier: list[Stretch]) -> Stretch:
        """What the open span has come to."""
        git, before, after = self.git, from_text(Snapshot, self.spans[-1].before), evidence.last
        activity = read_activity(git, git_log_file(self.session_folder, self.worker.id), before.taken)
        found = attribute(git, before, evidence, activity, [commit.id for commit in own_commits(works_of(earlier))])
        handoff, own = of_stretch(git, before, after, found), set(self.worker.left)
        # What a revived writer left in an earlier turn is still its own.
        others = {
            key: [p for p in getattr(handoff, key) if p not in own] for key in ("inherited", "swept", "discarded")
        }
        left = sorted({*handoff.left, *own.intersection(after.dirty)})
        made = [shown(path) for path in evidence.by_checks if shown(path) in after.files and shown(path) not in left]
        handoff = handoff.model_copy(update={**others, "left": left, "by_checks": made})
        return Stretch(works=[*found.elsewhere, found.work], handoff=handoff)

    def _from_format_1(self, before: Snapshot, after: Snapshot) -> Stretch:
        """It has no evidence, so all of it is unsure. Only another branch's commits are plainly not the writer's."""
        git = self.git
        if (
            before.branch != after.branch
            and before.head
            and not (after.head and git.is_ancestor(before.head, after.head))
        ):
            before = before.model_copy(update={"head": after.head})
        work = all_as_one(git, before, after)
        work.unsure = [] if self.worker.isolated else sorted(work.working)
        return Stretch(works=[work], handoff=of_stretch(git, before, after, Attribution(work)))

    def on_branch(self, span: tuple[Snapshot, Snapshot] | None = None) -> list[Stretch]:
        """What has not landed: as its worktree has it, or else as it was last recorded."""
        change = self.change
        if self.worktree and span is None:
            with suppress(Refused):
                span = worktrees.unlanded(self.worktree)
        if span is None and change.tip and change.state in (ChangeState.HELD, ChangeState.DISCARDED):
            span = Snapshot(head=change.base), Snapshot(head=change.tip)
        if span is None:
            return []
        before, now = span
        files = {name: file for name, file in now.files.items() if name not in self.worker.generated_paths}
        now = now.model_copy(update={"files": files})
        git = worktrees.open_both(self.worktree)[1] if self.worktree and now.taken else self.git
        work = all_as_one(git, before, now)
        missing = self.worktree and now.taken and not set(self.worktree.stashes) <= set(now.stashes)
        activity = read_activity(git, git_log_file(self.session_folder, self.worker.id)) if missing else []
        lost = losses(self.worktree.stashes, now.stashes, activity) if self.worktree else []
        return [Stretch(works=[work], handoff=of_stretch(git, before, now, Attribution(work, losses=lost)))]

    def whole(self) -> list[Stretch]:
        return [*self.in_checkout(), *self.on_branch()]

    def summary(self, stretches: list[Stretch]) -> Handoff:
        handoffs = [stretch.handoff for stretch in stretches]
        return over_all(self.git, self.directory, works_of(stretches), handoffs, self.worker.verify)

    def summarized(self) -> Change:
        """The change, with the commits and files that format 1 did not store."""
        if self.change.summarized:
            return self.change
        change = self.change.model_copy()
        with suppress(Refused):  # the repository, or its old commits, may be gone
            stretches = self.whole()
            note_summary(change, stretches, self.summary(stretches))
            first = from_text(Snapshot, self.spans[0].before) if self.spans else None
            change.base, change.target = (first.head, first.branch and real(first.branch)) if first else (None, None)
            change.branch = self.worktree.branch if self.worktree else change.target
        return change


def works_of(stretches: list[Stretch]) -> list[Work]:
    return [work for stretch in stretches for work in stretch.works]


def note_summary(change: Change, stretches: list[Stretch], summary: Handoff) -> None:
    change.commits, change.files, change.summarized = [commit.id for commit in summary.commits], summary.changed, True
    unsure = {shown(path) for work in works_of(stretches) for path in work.unsure}
    change.unsure = sorted(unsure.intersection(summary.changed))


def change_of(store: Store, worker: Worker) -> Change | None:
    change = store.changes.find(worker.id) if worker.writer else None
    record = Record.read(store, worker) if change and not change.summarized else None
    return record.summarized() if record else change


def _end_of(store: Store, worker: Worker) -> float | None:
    """After a crash, the keeper's stamp tells; after a power cut, nothing outlived the boot."""
    if worker.ended_at:
        return worker.ended_at
    heard = max([worker.started_at or 0, *(e.time for e in store.transcripts.last(worker.id, 1))])
    stamp = end_stamp(store.folder, worker.id)
    moments = (stamp.stat().st_mtime if stamp.exists() else 0, psutil.boot_time())
    return next((moment for moment in moments if moment >= heard), None)
