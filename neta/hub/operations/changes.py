"""neta_diff, `neta diff` and `neta undo`: one writer's change."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import anyio

from neta.base.errors import Refused
from neta.base.text import plain
from neta.hub import render
from neta.hub.operations.kinds import Call, Caller, OneWorker, Operation, Reply
from neta.repo import worktrees
from neta.repo.changes import Span
from neta.repo.diff import diff
from neta.repo.snapshot import Snapshot, snapshot
from neta.repo.undo import undo
from neta.repo.worktrees import Worktree
from neta.store.records import Kind
from neta.store.store import Store
from neta.team.delivery import News
from neta.team.worker import Worker

DIFF_SHOWN = 24_000
_UNKNOWN = "its changes were not recorded. Outside a git repository, or after a crash, they cannot be."


def _writer(store: Store, word: str) -> Worker:
    worker = store.workers.get(word)
    if not worker.writer:
        raise Refused(f"{worker.id} is a reader, so it changed nothing. Name a writer.")
    return worker


def _spans(store: Store, worker: Worker) -> list[Span]:
    parse = Snapshot.model_validate_json
    return [(parse(before), parse(after)) for before, after in store.workers.spans(worker.id) if after]


def _differ(store: Store, worker: Worker) -> Callable[[], str]:
    """Reads the store now; what it returns only runs git."""
    directory, spans = Path(store.about().directory), _spans(store, worker)
    unfinished = [before for before, after in store.workers.spans(worker.id) if after is None and store.live]
    if worker.started_at and not (spans or unfinished or worker.isolated or worker.active):
        raise Refused(f"There is no diff of {worker.id}: {_UNKNOWN}")

    def compute() -> str:
        now = snapshot(directory) if unfinished else None
        so_far = [(Snapshot.model_validate_json(before), now) for before in unfinished if now]
        text = diff(directory, [*(spans[worker.undone :] or spans), *so_far])
        if worker.worktree:
            worktree = Worktree.model_validate(worker.worktree)
            text += diff(worktree.folder, [worktrees.unlanded(worktree)])
        return text

    return compute


def _reply(worker: Worker, text: str) -> Reply:
    return Reply(plain(text).rstrip("\n") or f"{worker.id} changed nothing.", {"worker": worker.id, "diff": text})


def stored_diff(store: Store, given: OneWorker) -> Reply:
    worker = _writer(store, given.worker_id)
    return _reply(worker, _differ(store, worker)())


async def live_diff(call: Call, given: OneWorker) -> Reply:
    store = call.hub.store
    worker = _writer(store, given.worker_id)
    reply = _reply(worker, await anyio.to_thread.run_sync(_differ(store, worker)))
    if call.caller is Caller.LEADER:
        return reply._replace(text=render.whole(store, f"{worker.id}.diff", reply.text, DIFF_SHOWN))
    return reply


def undoable(store: Store, word: str) -> tuple[Worker, list[Span]]:
    worker = _writer(store, word)
    spans = _spans(store, worker)
    if worker.active:
        raise Refused(f"{worker.id} is still at work. Wait for it, or `neta kill {worker.id}`, first.")
    if spans[worker.undone :]:
        return worker, spans[worker.undone :]
    if spans:
        raise Refused(f"{worker.id} has been undone already. `git log` shows the commits that did it.")
    if worker.isolated or not worker.started_at:
        raise Refused(f"Nothing of {worker.id}'s has reached the checkout, so there is nothing to undo.")
    raise Refused(f"Cannot undo {worker.id}: {_UNKNOWN}")


def _note_undone(store: Store, worker: Worker, spans: list[Span], account: str) -> Reply:
    with store.workers.editing(worker.id) as stored:
        stored.undone, stored.left = stored.undone + len(spans), []
        stored.findings.append("undone by the user")
        stored.mark(News.FRESH)
        store.transcripts.append(worker.id, Kind.HOST, account)
    return Reply(account, {"worker": worker.id, "undone": True, "summary": account})


def undo_in_closed_session(store: Store, word: str) -> Reply:
    """The caller holds the directory's lock, so no writer can be at work."""
    worker, spans = undoable(store, word)
    return _note_undone(store, worker, spans, undo(Path(store.about().directory), spans, worker.id))


async def live_undo(call: Call, given: OneWorker) -> Reply:
    hub = call.hub
    worker, _ = undoable(hub.store, given.worker_id)
    async with hub.supervisor.holding_slot(f"undo-{worker.id}"):
        worker, spans = undoable(hub.store, worker.id)
        account = await anyio.to_thread.run_sync(partial(undo, hub.session.project.directory, spans, worker.id))
        reply = _note_undone(hub.store, worker, spans, account)
    hub.supervisor.notify(f"The user has taken back {worker.id}'s change.")
    hub.session.changed.fire()
    return reply


DIFF = Operation(OneWorker, live_diff, "What one writer changed, committed or not.", read_only=True, reader=stored_diff)
UNDO = Operation(OneWorker, live_undo)
