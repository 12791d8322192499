"""neta_diff and `neta diff`."""

from collections import Counter
from collections.abc import Callable

import anyio

from neta.base.errors import Refused
from neta.base.text import plain
from neta.hub import render
from neta.hub.changes.record import Record, works_of
from neta.hub.operations.kinds import Arguments, Call, CommitId, OneWorker, Operation, Reply, Word, asking_git
from neta.repo.diff import diff, since
from neta.repo.names import listing
from neta.store.store import Store
from neta.team.change import ChangeState
from neta.team.lifecycle import State

DIFF_SHOWN = 24_000


class Differing(Arguments):
    worker_id: Word = ""  # without one, all that the session landed
    stat: bool = False
    since: CommitId | None = None


def record_of(store: Store, word: str) -> Record:
    worker = store.workers.get(word)
    if not worker.writer:
        raise Refused(f"{worker.id} is a reader, so it changed nothing. Name a writer.")
    if record := Record.read(store, worker):
        return record
    if worker.started_at and not (worker.active or worker.isolated):
        raise Refused(
            f"The changes of {worker.id} were not recorded. Look at the files, or at `git status` and `git log`."
        )
    raise Refused(f"{worker.id} has not changed anything, so there is nothing of it to show, land or undo.")


def landed_diff(store: Store, stat: bool) -> Callable[[], str]:
    """Reads the store now; what it returns only runs git."""
    order = store.changes.writers_in_order()
    found = (Record.read(store, store.workers.get(worker_id)) for worker_id in set(order))
    records = {r.worker.id: r for r in found if r and r.change.state is not ChangeState.UNDONE}

    def compute() -> str:
        stretches = {worker_id: record.in_checkout() for worker_id, record in records.items()}
        seen, in_order = Counter[str](), []
        for worker_id in filter(records.__contains__, order):
            if (number := seen[worker_id] - records[worker_id].change.first_span) >= 0:
                in_order.append(stretches[worker_id][number])
            seen[worker_id] += 1
        return diff(next(iter(records.values())).git, works_of(in_order), stat) if records else ""

    return compute


def differ(store: Store, given: Differing) -> Callable[[], Reply]:
    if given.since and not given.worker_id:
        raise Refused("--since goes with one writer. Name it.")
    if not given.worker_id:
        whole = landed_diff(store, given.stat)
        return lambda: _reply(None, whole())
    worker = store.workers.get(given.worker_id)
    if (
        worker.writer
        and not store.changes.find(worker.id)
        and (worker.active or worker.isolated or not worker.started_at)
    ):
        return lambda: _reply(worker.id, "")
    record = record_of(store, worker.id)

    def compute() -> Reply:
        stretches = record.whole()
        works = works_of(stretches)
        if given.since:
            works = since(record.git, works, given.since, record.change.base)
        reply = _reply(worker.id, diff(record.git, works, given.stat))
        theirs = dict.fromkeys(name for stretch in stretches for name in stretch.handoff.others_files)
        if record.worker.state is not State.INTERRUPTED or not theirs:
            return reply
        doubt = f"Somebody has since changed {listing(theirs)}, so an edit of {worker.id}'s there cannot be shown."
        return reply._replace(text=f"{reply.text}\n{doubt}" if reply.json()["diff"] else doubt)

    return compute


def _reply(worker_id: str | None, text: str) -> Reply:
    nothing = f"{worker_id} changed nothing." if worker_id else "This session has landed nothing."
    return Reply(plain(text).rstrip("\n") or nothing, {"worker": worker_id, "diff": text})


async def diff_for_leader(call: Call, given: OneWorker) -> Reply:
    store = call.hub.store
    worker_id = store.workers.get(given.worker_id).id
    reply = await anyio.to_thread.run_sync(differ(store, Differing(workerId=worker_id)))
    return reply._replace(text=render.whole(store, f"{worker_id}.diff", reply.text, DIFF_SHOWN))


LEADER_DIFF = Operation(OneWorker, diff_for_leader, "What one writer changed, committed or not.", read_only=True)
DIFF = asking_git(Differing, differ)
