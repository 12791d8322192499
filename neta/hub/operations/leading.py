"""What the launcher and the leader's hooks tell the hub. None of these is a tool."""

import logging
import math
import uuid
from typing import Annotated

import anyio
from pydantic import AfterValidator, Field

from neta.base.errors import Refused
from neta.base.text import clip, encodable, one_line
from neta.base.tiers import tier_named
from neta.confine.ancestry import LEADER
from neta.confine.commands import run_command
from neta.confine.trees import Program
from neta.hub.operations.kinds import Arguments, Call, Hub, Operation, Reply
from neta.store.receipts import note_arrival
from neta.store.records import Driven, Kind, Untold
from neta.store.transcripts import HAPPENINGS, REPLIES

WAKE_SECONDS = 60
TOOLS_SECONDS, TAKING_IN_SECONDS = 25, 0.3
ConversationId = Annotated[str, Field(pattern=r"^\w[!-~]{0,255}$")]


class Leading(Arguments):
    leader: str
    tiers: list[Annotated[str, AfterValidator(tier_named)]] = Field(min_length=1)
    conversation: ConversationId | None = None
    unattended: bool = False
    task: str | None = None  # of a leader that has no terminal
    receipt: tuple[str, str] | None = None  # the key that the task came with, and its digest


async def lead(call: Call, given: Leading) -> Reply:
    with call.hub.store.transaction(), call.hub.store.editing_about() as about:
        if given.receipt:
            note_arrival(call.hub.store, *given.receipt)
        about.leader, about.tiers, about.unattended = given.leader, given.tiers, given.unattended
        about.conversation = given.conversation or about.conversation
        about.driven = None if given.task is None else Driven(task=one_line(given.task, 400))
    call.hub.session.project.backends.choose(given.leader)
    return Reply("")


class Conversing(Arguments):
    id: ConversationId
    prompted: bool = False


async def conversation(call: Call, given: Conversing) -> Reply:
    """The id changes when the person clears the conversation, or opens another."""
    with call.hub.store.editing_about() as about:
        about.prompted = given.prompted or (about.prompted and about.conversation == given.id)
        about.conversation = given.id
    call.hub.waker.stirred()
    if given.prompted and about.leader and not call.hub.tools_listed.is_set():
        await _hold_first_prompt(call.hub, about.leader)
    return Reply("")


async def _hold_first_prompt(hub: Hub, leader: str) -> None:
    """Its CLI waits for the hook that made this call."""
    if hub.session.project.backends.named(leader).profile.asks_without_tools:
        with anyio.move_on_after(TOOLS_SECONDS):
            await hub.tools_listed.wait()
            await anyio.sleep(TAKING_IN_SECONDS)
    hub.tools_listed.set()


class TurnStart(Arguments):
    prompt: str
    messages: list[tuple[int, str]]  # the person's that are in it
    model: str | None = None


async def leader_turn(call: Call, given: TurnStart) -> Reply:
    session, store = call.hub.session, call.hub.store
    session.journal.flush()
    with store.transaction(), store.editing_about() as about:
        if about.driven:
            about.driven = Driven(task=about.driven.task, model=given.model)
        for message in given.messages:
            store.workers.drop_message(LEADER, *message)
        store.transcripts.append(LEADER, Kind.PROMPT, given.prompt)
        store.set_fact((store.fact(Untold) or Untold()).model_copy(update={"leader": True}))
    call.hub.waker.stirred()
    session.changed.fire()
    session.journal.written.fire()
    return Reply("")


class Written(Arguments):
    entries: list[tuple[str, str]]  # kind and text


async def leader_wrote(call: Call, given: Written) -> Reply:
    for kind, text in given.entries:
        call.hub.session.journal.add(LEADER, Kind(kind), text)
    return Reply("")


class Rest(Arguments):
    problem: str = ""
    unheard: tuple[str, ...] = ()  # the person's messages of a turn that never reached the model
    said: str = ""  # its last message


async def leader_rests(call: Call, given: Rest) -> Reply:
    session, problem = call.hub.session, clip(encodable(given.problem), 2000)
    workers = session.store.workers
    with session.store.transaction(), session.store.editing_about() as about:
        if about.driven and about.driven.busy and given.unheard:  # they are pending again, before any newer ones
            messages = [*given.unheard, *workers.messages(LEADER)]
            workers.clear_messages(LEADER)
            for message in messages:
                workers.post_message(LEADER, message)
        if about.driven:
            if about.driven.busy or problem != about.driven.problem:  # else this is a repeat, across a restart
                _note_reply(call.hub, given.said.strip(), problem)
            about.driven.busy, about.driven.problem = False, problem
    if problem:
        session.journal.add(LEADER, Kind.HOST, f"failed: {problem}")
    session.journal.flush()
    session.changed.fire()
    return Reply("")


def _note_reply(hub: Hub, said: str, problem: str) -> None:
    if problem or not said:
        silence = "The leader ended its turn without a message." if hub.supervisor.at_a_standstill else ""
        kind, text = Kind.HOST, f"The leader failed. {problem}" if problem else silence
    else:
        kind, text = Kind.TEXT, said
    hub.store.transcripts.append(REPLIES, kind, text, uuid.uuid4().hex)


class Sleep(Arguments):
    until_idle: bool = False  # answer with nothing once no news can come
    seconds: float = Field(math.inf, ge=0)  # or after this long
    tried: int = Field(0, ge=0)  # of the pending messages


async def wake(call: Call, given: Sleep) -> Reply:
    hub, news, was_still = call.hub, "", call.hub.supervisor.at_a_standstill
    with anyio.move_on_after(given.seconds):
        news = await hub.waker.news(lambda: given.until_idle and hub.supervisor.at_a_standstill, given.tried)
    messages = hub.store.workers.numbered_messages(LEADER)
    still = was_still and hub.supervisor.at_a_standstill and not hub.waker.due()
    return Reply(news, {"messages": messages, "standstill": still})


class Position(Arguments):
    after: int = 0
    wait: bool = True


async def happenings(call: Call, given: Position) -> Reply:
    journal = call.hub.session.journal
    journal.flush()
    while not (entries := call.hub.store.transcripts.after(HAPPENINGS, given.after)) and given.wait:
        await journal.written.wait()
    position = entries[-1].number if entries else given.after
    return Reply("\n".join(entry.text for entry in entries), {"position": position})


async def idle(call: Call, _: Arguments) -> Reply:
    call.hub.tasks.start_soon(_wake_by_command, call.hub)
    return Reply("")


async def _wake_by_command(hub: Hub) -> None:
    session = hub.session
    try:
        news = await hub.waker.news()
        about = hub.store.about()
        if not (news and about.leader and about.conversation):
            return
        backend = session.project.backends.named(about.leader)
        if argv := backend.wake(about.conversation, news):
            env = session.environment(session.scratch(LEADER)) | backend.settings.env
            program = Program(argv, env, session.project.directory)
            done = await run_command(session.trees, LEADER, program, session.folder / "wake.log", WAKE_SECONDS, 2000)
            if done.code != 0:
                logging.error("waking the leader %s: %s", done.exit_description, done.output)
    except (Refused, OSError) as refusal:
        logging.error("cannot wake the leader: %s", refusal)


async def stop(call: Call, _: Arguments) -> Reply:
    call.hub.stopping.set()
    return Reply(f"Stopped session {call.hub.session.id}.", {"session": call.hub.session.id})


LEAD = Operation(Leading, lead)
CONVERSATION = Operation(Conversing, conversation)
TURN = Operation(TurnStart, leader_turn)
WROTE = Operation(Written, leader_wrote)
RESTS = Operation(Rest, leader_rests)
WAKE = Operation(Sleep, wake)
HAPPENED = Operation(Position, happenings)
IDLE = Operation(Arguments, idle)
STOP = Operation(Arguments, stop)
