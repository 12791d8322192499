"""neta_inspect: a window of fixed size on the end of a transcript."""

from neta.base.text import clip
from neta.confine.commands import excerpt
from neta.hub import render
from neta.hub.operations.kinds import Call, OneWorker, Operation, Reply
from neta.store.records import Entry, Kind
from neta.store.store import Store
from neta.store.transcripts import room_stream

WINDOW = 6000
ENTRIES = 120
PROMPT_SHOWN = 1000


def inspect(store: Store, given: OneWorker) -> Reply:
    word = given.worker_id
    if not store.workers.find(word) and store.workers.in_room(word):
        posts = store.transcripts.last(room_stream(word), ENTRIES)
        text, truncated = _window(render.posts(posts), len(posts) == ENTRIES, word)
        return Reply(f"Room {word}\n{text}", {"room": word, "text": text, "truncated": truncated})
    worker = store.workers.get(word)
    entries = store.transcripts.last(worker.id, ENTRIES)
    shown = [_shortened(entry) for entry in entries if entry.kind != Kind.THOUGHT]
    text, truncated = _window(render.transcript(shown), len(entries) == ENTRIES, worker.id)
    data = {"worker": render.worker_json(worker), "text": text, "truncated": truncated}
    return Reply(f"{render.heading(worker)}\n{text or 'Nothing yet.'}", data)


def _shortened(entry: Entry) -> Entry:
    return entry._replace(text=clip(entry.text, PROMPT_SHOWN)) if entry.kind == Kind.PROMPT else entry


def _window(text: str, more: bool, name: str) -> tuple[str, bool]:
    if len(text) <= WINDOW and not more:
        return text, False
    return f"[… truncated: earlier output is left out; `neta watch {name}` shows all of it]\n…{text[-WINDOW:]}", True


async def live_inspect(call: Call, given: OneWorker) -> Reply:
    if job := call.hub.background.jobs.get(given.worker_id):
        text = excerpt(job.log, WINDOW) if job.log.exists() else ""
        return Reply(f"{job}\n{text}", {"id": job.id, "text": text})
    call.hub.session.journal.flush()
    return inspect(call.hub.store, given)


INSPECT = Operation(
    OneWorker,
    live_inspect,
    "The recent input and output of a worker, a room or a background command. For diagnosis; never poll with it.",
    read_only=True,
    reader=inspect,
)
