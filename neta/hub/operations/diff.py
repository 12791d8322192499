"""neta_diff and `neta diff`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

from anyio.lowlevel import checkpoint
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import plain
from neta.hub import render
from neta.hub.changes.record import Record, works_of
from neta.hub.operations.kinds import Arguments, Call, CommitId, OneWorker, Operation, Reply, Word
from neta.repo.diff import LongText, long_diff, no_diff, since
from neta.repo.names import listing
from neta.store.store import Store
from neta.team.change import ChangeState
from neta.team.lifecycle import State

DIFF_SHOWN = 24_000


class Differing(Arguments):
    worker_id: Word = ""  # without one, all that the session landed
    stat: bool = False
    since: CommitId | None = None


@dataclass(frozen=True)
class Shown:
    worker_id: str | None
    diff: LongText
    doubt: str = ""

    def rest(self) -> Reply:
        """What follows the diff itself."""
        nothing = f"{self.worker_id} changed nothing." if self.worker_id else "This session has landed nothing."
        return Reply(self.doubt or ("" if self.diff.size else nothing), {"worker": self.worker_id, "diff": ""})

    def pieces(self) -> Iterator[str]:
        """All of it, for reading."""
        yield from map(plain, self.diff)
        yield self.rest().text

    def close(self) -> None:
        self.diff.close()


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


def landed_diff(store: Store, stat: bool) -> Callable[[], LongText]:
    """Reads the store now; what it returns only runs git."""
    order = store.changes.writers_in_order()
    found = (Record.read(store, store.workers.get(worker_id)) for worker_id in set(order))
    records = {r.worker.id: r for r in found if r and r.change.state is not ChangeState.UNDONE}

    def compute() -> LongText:
        stretches = {worker_id: record.in_checkout() for worker_id, record in records.items()}
        seen, in_order = Counter[str](), []
        for worker_id in filter(records.__contains__, order):
            if (number := seen[worker_id] - records[worker_id].change.first_span) >= 0:
                in_order.append(stretches[worker_id][number])
            seen[worker_id] += 1
        return long_diff(next(iter(records.values())).git, works_of(in_order), stat) if records else no_diff()

    return compute


def differ(store: Store, given: Differing) -> Callable[[], Shown]:
    if given.since and not given.worker_id:
        raise Refused("--since goes with one writer. Name it.")
    if not given.worker_id:
        whole = landed_diff(store, given.stat)
        return lambda: Shown(None, whole())
    worker = store.workers.get(given.worker_id)
    if (
        worker.writer
        and not store.changes.find(worker.id)
        and (worker.active or worker.isolated or not worker.started_at)
    ):
        return lambda: Shown(worker.id, no_diff())
    record = record_of(store, worker.id)

    def compute() -> Shown:
        stretches = record.whole()
        works = works_of(stretches)
        if given.since:
            works = since(record.git, works, given.since, record.change.base)
        text = long_diff(record.git, works, given.stat)
        theirs = dict.fromkeys(name for stretch in stretches for name in stretch.handoff.others_files)
        if record.worker.state is not State.INTERRUPTED or not theirs:
            return Shown(worker.id, text)
        doubt = f"Somebody has since changed {listing(theirs)}, so an edit of {worker.id}'s there cannot be shown."
        return Shown(worker.id, text, doubt)

    return compute


async def diff_for_leader(call: Call, given: OneWorker) -> Reply:
    store = call.hub.store
    worker_id = store.workers.get(given.worker_id).id
    with closing(await run_sync(differ(store, Differing(workerId=worker_id)))) as shown:
        text = await run_sync(render.whole_of, store, f"{worker_id}.diff", shown.pieces, DIFF_SHOWN)
    return Reply(text.rstrip("\n"))


async def diff_for_person(call: Call, given: Differing) -> Reply:
    with closing(await run_sync(differ(call.hub.store, given))) as shown:
        if call.send_part is None:  # the command of an earlier release
            return await run_sync(_at_once, shown)
        for piece in shown.diff:
            await call.send_part(piece)
            await checkpoint()
        return shown.rest()


def _at_once(shown: Shown) -> Reply:
    return Reply("".join(shown.pieces()).rstrip("\n"), shown.rest().json() | {"diff": "".join(shown.diff)})


LEADER_DIFF = Operation(OneWorker, diff_for_leader, "What one writer changed, committed or not.", read_only=True)
DIFF = Operation(Differing, diff_for_person, read_only=True)
