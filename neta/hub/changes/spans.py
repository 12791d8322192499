"""Records what a writer did in the shared checkout."""

import logging

import anyio

from neta.base.errors import Refused
from neta.hub.changes.record import Record, Stretch, from_text, git_log_file, note_summary, to_text
from neta.hub.session import Session
from neta.repo.evidence import Evidence
from neta.repo.handoff import Handoff
from neta.repo.names import listing, real
from neta.repo.snapshot import Snapshot
from neta.team.change import Change, ChangeState, Move

OWN_PATHS_KEPT = 2000
UNRECORDED = "its changes are unknown so far"


def open_span(session: Session, worker_id: str, before: Snapshot) -> None:
    changes = session.store.changes
    with session.store.transaction():
        change = changes.find(worker_id) or Change(state=ChangeState.LANDED)
        if change.empty:
            change.base = before.head
            change.target = change.branch = before.branch and real(before.branch)
        changes.save(worker_id, change)
        changes.open_span(worker_id, to_text(before))


async def close_span(session: Session, worker_id: str, evidence: Evidence | None = None) -> list[str]:
    """Gives the lines for its report. If this fails, the span stays open, and can be closed later."""
    store = session.store
    record = Record.read(store, store.workers.get(worker_id))
    assert record
    undone = record.change.state is ChangeState.UNDONE

    def sum_up() -> tuple[Snapshot, list[Stretch], Handoff]:
        final = evidence or record.evidence_now()
        earlier = [] if undone else record.in_checkout(closed_only=True)
        stretches = [*earlier, record.stretch_of(final, earlier)]
        return final.last, stretches, record.summary(stretches)

    after, stretches, summary = await anyio.to_thread.run_sync(sum_up)
    with store.workers.editing(worker_id) as worker, store.changes.editing(worker_id) as change:
        store.changes.close_span(worker_id, to_text(after), to_text(stretches[-1]))
        worker.left = summary.left[:OWN_PATHS_KEPT]
        if summary.commits or summary.changed or not undone:
            if undone:
                change.first_span, change.base = len(store.changes.spans(worker_id)) - 1, _head_before(record)
            change.move(Move.WRITE, "host")
            note_summary(change, stretches, summary)
            change.tip = change.commits[-1] if change.commits else None
            change.branch = next((w.branch for s in stretches[::-1] for w in s.works[::-1] if w.commits), change.branch)
            change.target = change.branch
    git_log_file(session.folder, worker_id).unlink(missing_ok=True)
    lines = summary.lines()
    elsewhere = [work for stretch in stretches for work in stretch.works[:-1]]
    lines += [f"on the branch {work.branch}: {listing(work.commits)}" for work in elsewhere]
    if unsure := [] if undone and not summary.changed else change.unsure:
        lines.append(f"unsure, and counted as its own: {listing(unsure)}")
    return lines + ([f"a git {after.operation} is unfinished"] if after.operation else [])


async def close_leftover_spans(session: Session, also: str = "") -> None:
    """Those that a crash or a full disk left open. The sooner, the less else has happened in the tree.

    `also` names a writer that has been revived, and is about to open its next.
    """
    store = session.store
    for worker_id in store.changes.with_open_span():
        if store.workers.get(worker_id).active and worker_id != also:
            continue
        try:
            lines = await close_span(session, worker_id)
        except (Refused, OSError) as error:
            if worker_id == also:
                raise
            logging.error("the changes of %s are still not recorded: %s", worker_id, error)
            continue
        with store.workers.editing(worker_id) as worker:
            worker.findings = [line for line in worker.findings if not line.startswith(UNRECORDED)] + lines


def _head_before(record: Record) -> str | None:
    return from_text(Snapshot, record.spans[-1].before).head
