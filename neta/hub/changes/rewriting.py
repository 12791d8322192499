"""Changes the checkout and the record together. The intent is stored first, so that a crash between them is mended."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import anyio
from pydantic import BaseModel

from neta.base.errors import Refused
from neta.hub.changes.record import Record, Stretch, from_text, to_text, works_of
from neta.hub.session import Session
from neta.repo.git import Git, git_at
from neta.repo.handoff import Handoff
from neta.repo.rewrite import HalfDone, Rewrite
from neta.repo.slot import TreeSlot
from neta.repo.snapshot import Snapshot
from neta.repo.work import Work, own_commits
from neta.store.records import Kind
from neta.team.change import Actor, Move
from neta.team.delivery import News


class Intent(BaseModel):
    """Stored."""

    move: Move
    by: Actor
    root: Path
    rewrite: Rewrite
    work: Work  # what the rewrite does
    account: str
    remains_on: list[str] = []  # the branches that an undo leaves it on


async def carry_out(session: Session, worker_id: str, git: Git, intent: Intent) -> None:
    """With the writer slot held."""
    changes = session.store.changes
    with anyio.CancelScope(shield=True), _slot_of(session, git):
        changes.set_note(worker_id, "pending", to_text(intent))
        try:
            await anyio.to_thread.run_sync(intent.rewrite.apply, git, session.project.directory)
        except HalfDone:
            raise
        except Refused:
            changes.set_note(worker_id, "pending", None)
            raise
        note_done(session, worker_id, intent)


async def finish_pending(session: Session) -> None:
    """With the writer slot held, whose taking has finished any rewrite that had begun. The others are forgotten."""
    changes = session.store.changes
    for worker_id in changes.with_pending():
        intent = from_text(Intent, changes.note(worker_id, "pending") or "")
        git = git_at(intent.root)
        with _slot_of(session, git) if git else nullcontext():
            begun = git is not None and intent.rewrite.has_begun(git)
        if begun:
            note_done(session, worker_id, intent)
        else:
            changes.set_note(worker_id, "pending", None)


def _slot_of(session: Session, git: Git) -> AbstractContextManager[None]:
    """A branch may be checked out in another working tree, which has a writer slot of its own."""
    own = git.root == session.project.layout.root
    return nullcontext() if own else TreeSlot(git).held(f"Session {session.id}")


def tell_of(session: Session, worker_id: str, by: Actor, account: str) -> None:
    """What the user or the leader did to a change goes into its writer's report."""
    with session.editing(worker_id) as worker:
        session.store.transcripts.append(worker_id, Kind.HOST, account)
        if by != "host":
            worker.findings.append(account)
            if by == "user":
                worker.mark(News.FRESH)
    session.journal.written.fire()
    session.milestone(worker, account)


def note_done(session: Session, worker_id: str, intent: Intent) -> None:
    store = session.store
    with store.changes.editing(worker_id) as change:
        change.move(intent.move, intent.by)
        change.remains_on = intent.remains_on
        store.changes.set_note(worker_id, "pending", None)
        store.changes.set_note(worker_id, "way_back", to_text(intent.work) if intent.move is Move.UNDO else None)
        if intent.move is Move.LAND:
            heads = (Snapshot(head=head) for head in (intent.rewrite.old_head, intent.rewrite.new_head))
            store.changes.open_span(worker_id, to_text(next(heads)))
            store.changes.close_span(worker_id, to_text(next(heads)), to_text(Stretch(works=[intent.work])))
            record = Record.read(store, store.workers.get(worker_id))
            assert record
            commits = own_commits(works_of(record.in_checkout()))
            change.commits = [commit.id for commit in commits]
            with store.workers.editing(worker_id) as worker:  # a rebase or a squash has given them other ids
                listed = Handoff(commits=commits).lines()[0]
                worker.findings = [listed if line.startswith("commits: ") else line for line in worker.findings]
            change.target = change.branch = intent.rewrite.branch
        if intent.move is Move.UNDO:
            with store.workers.editing(worker_id) as worker:
                worker.left = []
        tell_of(session, worker_id, intent.by, intent.account)
