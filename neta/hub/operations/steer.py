"""neta_send and neta_kill."""

from collections.abc import Callable

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.text import one_line, plain, unknown
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.kinds import (
    REMARK_LIMIT,
    Arguments,
    Call,
    Caller,
    CommitId,
    Hub,
    OneWorker,
    Operation,
    Reply,
    Text,
    Word,
)
from neta.hub.session import Session
from neta.hub.supervisor import INBOX_LIMIT
from neta.store.receipts import ARRIVED, digest_of, has_arrived, note_arrival
from neta.store.records import Kind
from neta.store.transcripts import room_stream
from neta.team.delivery import News
from neta.team.lifecycle import State

NOTICE_QUOTED = 2000
FROM_USER = "From the user:\n"


class Message(Arguments):
    message: Text
    worker_id: Word = ""
    room: Word = ""


class MessageByHand(Message):
    once: Word = ""  # a key of the sender's; a second message with it is not delivered
    comments_on: CommitId | None = None  # of the writer's change


def refuse_over_cap(session: Session) -> None:
    if session.over_cost_cap():  # the user may just have raised it
        session.cost_cap = Project.at(session.project.directory).settings.limits.session_usd
    if reason := session.over_cost_cap():
        raise Refused(f"Nothing more can start: {reason}.")


def post(hub: Hub, room: str, author: str, text: str) -> None:
    hub.store.transcripts.append(room_stream(room), Kind.POST, text, author)
    notice = f"{author} posted in your room: {one_line(text, NOTICE_QUOTED)}"
    hub.supervisor.notify(notice, lambda worker: worker.room == room and worker.id != author)
    hub.session.changed.fire()
    hub.session.journal.written.fire()


async def send_by_hand(call: Call, given: MessageByHand) -> Reply:
    store = call.hub.store
    if has_arrived(store, given.once, given.message):
        return Reply(ARRIVED, {"repeated": True})

    def note() -> None:
        note_arrival(store, given.once, digest_of(given.message))
        if given.comments_on and (writer := store.workers.find(given.worker_id)) and store.changes.find(writer.id):
            with store.changes.editing(writer.id) as change:
                change.commented_on = given.comments_on

    return await send(call, given, note)


async def send(call: Call, given: Message, stored_with: Callable[[], None] = lambda: None) -> Reply:
    hub, workers = call.hub, call.hub.store.workers
    if bool(given.worker_id) == bool(given.room):
        raise Refused("Give either workerId or room, and not both.")
    if given.room or (not workers.find(given.worker_id) and workers.in_room(given.worker_id)):
        with hub.store.transaction():
            stored_with()
            return _send_to_room(call, given.room or given.worker_id, given.message)
    if given.worker_id.strip().lower() == LEADER and not workers.find(given.worker_id):
        with hub.store.transaction():
            stored_with()
            return _send_to_leader(call, given.message)

    worker = workers.get(given.worker_id)
    refuse_over_cap(hub.session)
    hub.session.project.backends.named(worker.backend)
    hub.supervisor.send(worker, ("" if call.caller is Caller.LEADER else FROM_USER) + given.message, stored_with)
    if worker.state is State.RUNNING:
        text = "its turn is interrupted, and it gets your message next"
    elif worker.active:
        text = "it gets your message when it starts"
    else:
        text = "revived in its own conversation" if worker.conversation else "queued again, with your message"
        text += "; it waits for the writer slot" if worker.id in hub.supervisor.schedule.slot.queue else ""
    return Reply(f"{worker.id}: {text}.", {"worker": render.worker_json(workers.get(worker.id))})


def _send_to_leader(call: Call, message: str) -> Reply:
    store = call.hub.store
    if call.actor != "user":
        raise Refused("Only the user can write to the leader. Give a worker's id.")
    if (pending := len(store.workers.messages(LEADER))) >= INBOX_LIMIT:
        raise Refused(f"The leader has {INBOX_LIMIT} unread messages, which is the limit. Let it read them first.")
    store.workers.post_message(LEADER, message)
    call.hub.session.changed.fire()
    driven = store.about().driven
    when = "with its next tool reply" if not driven else "when its turn ends" if driven.busy else "now"
    return Reply(f"leader: it gets your message {when}.", {"pending": pending + 1})


def messages_for_leader(hub: Hub) -> str:
    """The end of a tool's reply. A leader with no terminal gets the messages themselves as a prompt."""
    store = hub.store
    if not (messages := store.workers.messages(LEADER)):
        return ""
    if store.about().driven:
        return "\n\nThe user has written to you. End your turn now, and the message is your next prompt."
    with store.transaction():
        store.workers.clear_messages(LEADER)
        for message in messages:
            store.transcripts.append(LEADER, Kind.PROMPT, message)
    hub.session.changed.fire()
    hub.session.journal.written.fire()
    return "".join(f"\n\nThe user writes to you, with `neta send leader`:\n{plain(message)}" for message in messages)


def _send_to_room(call: Call, room: str, message: str) -> Reply:
    members = call.hub.store.workers.in_room(room)
    if not members:
        raise Refused(unknown("room", room, call.hub.store.workers.rooms()))
    if len(message) > REMARK_LIMIT:
        raise Refused(f"A post is at most {REMARK_LIMIT:,} characters. Shorten it.")
    room = members[0].room or room
    post(call.hub, room, "leader" if call.caller is Caller.LEADER else "user", message)
    ended = ", ".join(worker.id for worker in members if not worker.active)
    text = f"Posted in {room}." + (f" {ended} had ended, and will read it only if sent a message." if ended else "")
    return Reply(text, {"room": room})


async def kill(call: Call, given: OneWorker) -> Reply:
    hub = call.hub
    if job := hub.background.jobs.get(given.worker_id):
        await job.end()
        return Reply(str(job), {"id": job.id})
    worker = hub.store.workers.get(given.worker_id)
    by_leader = call.caller is Caller.LEADER
    await hub.supervisor.kill(worker, f"killed by the {'leader' if by_leader else 'user'}")
    with hub.store.workers.editing(worker.id) as now:
        if by_leader and now.state is State.KILLED:
            now.mark(News.READ)
    data = {"worker": render.worker_json(now)}
    if now.state is worker.state:
        return Reply(f"{worker.id} had already ended: it is {worker.state}.", data)
    return Reply(render.report(hub.store, now, 2000), data)


SEND = Operation(
    Message,
    send,
    "Message a worker: interrupts a running one, or revives an ended one in its own conversation. Or post to a room.",
)
SEND_BY_HAND = Operation(MessageByHand, send_by_hand)
KILL = Operation(OneWorker, kill, "Stop a worker for good, freeing the writer slot, or a background command.")
