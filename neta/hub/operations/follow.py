"""What `neta watch` reads: the leader, a worker, a room or the team. A call returns once it has news."""

import json
import zlib
from collections.abc import Callable

import anyio
from pydantic import Field

from neta.base.errors import Refused
from neta.base.tasks import Signal, task_group
from neta.base.text import clip, one_line, unknown
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Call, Operation, Reply, Word
from neta.panes.labels import ASKING
from neta.quick.follow_reply import Card, Facts, Update
from neta.store.records import Driven, Kind, OpenQuestion
from neta.store.store import Store
from neta.store.transcripts import PIECE, room_stream
from neta.team.change import ChangeState
from neta.team.lifecycle import ACTIVE, State
from neta.team.worker import Worker

PAGE = 500
ENDED_SHOWN = 100
TEAM_SECONDS = 0.2  # the team's view changes with every word of every worker
# After this a call returns with nothing new, so that a follower that has looked elsewhere is let go.
PATIENCE_SECONDS = 300


class Following(Arguments):
    subject: Word = ""  # a worker or a room; else the team
    after: int = Field(0, ge=0, lt=1 << 62)  # the last entry that the caller has
    tail: int = Field(0, ge=0, le=1 << 20)  # start about this many characters from the end instead
    seen: int | None = None  # the stamp of the last answer


def follow(store: Store, given: Following) -> Reply:
    stream = _stream(store, given.subject)
    facts = _facts(store, given.subject)
    after = store.transcripts.offset_of_tail(stream, given.tail) if given.tail else given.after
    entries = store.transcripts.after(stream, after, PAGE)
    update: Update = {
        **facts,
        "live": store.live,
        "stamp": _stamp(facts),
        "skipped": bool(given.tail and after),
        "more": len(entries) == PAGE,
        "after": entries[-1].number if entries else after,
        "entries": [(e.kind, e.text, e.author, len(e.text) == PIECE) for e in entries],
    }
    return Reply("", dict(update))


async def live_follow(call: Call, given: Following) -> Reply:
    session, store = call.hub.session, call.hub.store
    stream = _stream(store, given.subject)

    def changed() -> bool:
        return _stamp(_facts(store, given.subject)) != given.seen

    def written() -> bool:
        return bool(store.transcripts.after(stream, given.after, 1)) if given.subject else changed()

    async def until(probe: Callable[[], bool], signal: Signal) -> None:
        while not probe():
            await signal.wait()
            await anyio.sleep(0 if given.subject else TEAM_SECONDS)
        tasks.cancel_scope.cancel()

    with anyio.move_on_after(PATIENCE_SECONDS):
        async with task_group() as tasks:
            tasks.start_soon(until, changed, session.changed)
            tasks.start_soon(until, written, session.journal.written)
    return follow(store, given)


def _stream(store: Store, subject: str) -> str:
    if not subject:
        return ""
    if worker := store.workers.find(subject):
        return worker.id
    if subject in (rooms := store.workers.rooms()):
        return room_stream(subject)
    if subject == LEADER:
        return LEADER
    known = [*(worker.id for worker in store.workers.page(store.workers.next_number() - 9)), *rooms[-8:]]
    raise Refused(unknown("worker or room", subject, known) + ("" if known else " This session has none yet."))


def _stamp(facts: Facts) -> int:
    return zlib.crc32(json.dumps(facts).encode())


def _facts(store: Store, subject: str) -> Facts:
    facts, questions = _bare_facts(store, subject), store.questions()
    return {**facts, "workers": [_with_question(card, questions) for card in facts["workers"]]}


def _with_question(card: Card, questions: list[OpenQuestion]) -> Card:
    if not (first := next((question for question in questions if question.asker == card["id"]), None)):
        return card
    return {**card, "state": ASKING, "question": {"id": first.id, "request": first.request, "text": first.text[:1000]}}


def _bare_facts(store: Store, subject: str) -> Facts:
    workers, about = store.workers, store.about()
    if subject and (worker := workers.find(subject)):
        return {"kind": "worker", "subject": worker.id, "workers": [_card(worker)]}
    if subject == LEADER and not workers.in_room(subject):
        return {"kind": "worker", "subject": LEADER, "workers": [_leader_card(store)]}
    if subject:
        return {"kind": "room", "subject": subject, "workers": [_card(each) for each in workers.in_room(subject)]}
    unresolved = workers.in_states((State.BLOCKED, *ACTIVE))
    latest = workers.page(workers.next_number() - 1 - ENDED_SHOWN)
    shown = {worker.number: worker for worker in (*unresolved, *latest)}
    cost, slot = render.cost(workers.usage()), store.slot()
    partial = cost and any(worker.conversation and worker.usage.usd is None for worker in shown.values())
    leader: list[Card] = [{**_leader_card(store), "doing": _leader_doing(store)}] if about.driven else []
    return {
        "kind": "team",
        "subject": "",
        "workers": leader + [{**_card(worker), "doing": _doing(store, worker)} for _, worker in sorted(shown.items())],
        "directory": about.directory,
        "writerSlot": {"holder": slot.holder, "queue": slot.queue},
        "counts": {state.value: number for state, number in workers.counts().items()},
        "cost": f"at least {cost}" if partial else cost,
    }


def _card(worker: Worker) -> Card:
    timed = bool(render.elapsed(worker))
    return {
        "id": worker.id,
        "name": worker.name,
        "role": worker.role,
        "tier": worker.tier,
        "team": worker.room,
        "engine": render.at_place(" ".join(filter(None, [worker.backend, render.model(worker)])), worker),
        "state": "stalled" if worker.stalled and worker.active else worker.state,
        "active": worker.active,
        "attached": worker.attached,
        "task": one_line(worker.task, 400),
        "reason": clip(worker.reason, 1000),
        "startedAt": worker.started_at if timed else None,
        "endedAt": worker.ended_at,
        "cost": render.cost(worker.usage),
        "dollars": render.dollars(worker.usage),
    }


def _leader_card(store: Store) -> Card:
    about, state = store.about(), render.leader_state(store)
    driven = about.driven or Driven(task="It talks in its own terminal. Only your messages to it show here.")
    return {
        "id": LEADER,
        "name": "",
        "role": "",
        "tier": "",
        "team": None,
        "engine": " ".join(filter(None, [about.leader, driven.model])),
        "state": state or ("leading" if store.live else "ended"),
        "active": state == "running",
        "attached": False,
        "task": driven.task,
        "reason": driven.problem,
        "startedAt": None,
        "endedAt": None,
        "cost": "",
        "dollars": "",
        "pending": len(store.workers.messages(LEADER)),
    }


def _leader_doing(store: Store) -> str:
    driven = store.about().driven
    return one_line(driven.problem or last_words(store, LEADER) or driven.task) if driven else ""


def _doing(store: Store, worker: Worker) -> str:
    change = store.changes.find(worker.id) if worker.writer and worker.state is State.DONE else None
    if worker.attempt and not worker.active and not worker.attempt.chosen and worker.state is not State.BLOCKED:
        return one_line(worker.attempt.standing or "awaits the choice among attempts")
    if change and (pull := store.pulls().of_writer(worker.id)) and (change.waiting or not pull.held):
        return one_line(render.pull_line(store, pull), 400)
    if change and change.waiting:
        return f"held: neta diff {worker.id}, then neta land {worker.id} or neta discard {worker.id}"
    if change and change.state in (ChangeState.UNDONE, ChangeState.DISCARDED):
        return f"{change.state} by the {change.by}: {one_line(worker.task)}"
    if worker.state is State.QUEUED and worker.after and not worker.conversation:
        return f"after {', '.join(worker.after)}: {one_line(worker.task)}"
    if worker.state is not State.RUNNING:
        return one_line(worker.reason or worker.task)
    return one_line(last_words(store, worker.id) or worker.progress or worker.task)


def last_words(store: Store, stream: str) -> str:
    telling = (Kind.TEXT, Kind.TOOL, Kind.PROGRESS, Kind.PROMPT)
    entries = [entry for entry in store.transcripts.last(stream, 8) if entry.kind in telling]
    text = ""
    while entries and entries[-1].kind == Kind.TEXT:
        text = entries.pop().text + text
    said = text.strip().rpartition("\n")[2]
    return said or (entries[-1].text if entries else "")


FOLLOW = Operation(Following, live_follow, read_only=True, reader=follow)
