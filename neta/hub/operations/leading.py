"""What the launcher and the leader's hooks tell the hub. None of these is a tool."""

import logging
from typing import Annotated

from pydantic import AfterValidator, Field

from neta.base.errors import Refused
from neta.base.tiers import tier_named
from neta.confine.ancestry import LEADER
from neta.confine.commands import run_command
from neta.confine.trees import Program
from neta.hub.operations.kinds import Arguments, Call, Hub, Operation, Reply
from neta.store.transcripts import HAPPENINGS

WAKE_SECONDS = 60
ConversationId = Annotated[str, Field(pattern=r"^\w[!-~]{0,255}$")]


class Leading(Arguments):
    leader: str
    tiers: list[Annotated[str, AfterValidator(tier_named)]] = Field(min_length=1)
    conversation: ConversationId | None = None
    unattended: bool = False


async def lead(call: Call, given: Leading) -> Reply:
    with call.hub.store.editing_about() as about:
        about.leader, about.tiers, about.unattended = given.leader, given.tiers, given.unattended
        about.conversation = given.conversation or about.conversation
    return Reply("")


class Conversing(Arguments):
    id: ConversationId
    prompted: bool = False


async def conversation(call: Call, given: Conversing) -> Reply:
    """The id changes when the person clears the conversation, or opens another."""
    with call.hub.store.editing_about() as about:
        about.prompted = given.prompted or (about.prompted and about.conversation == given.id)
        about.conversation = given.id
    return Reply("")


class Sleep(Arguments):
    until_idle: bool = False  # answer with nothing once no news can come


async def wake(call: Call, given: Sleep) -> Reply:
    return Reply(await call.hub.waker.news(lambda: given.until_idle and call.hub.supervisor.at_a_standstill))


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
WAKE = Operation(Sleep, wake)
HAPPENED = Operation(Position, happenings)
IDLE = Operation(Arguments, idle)
STOP = Operation(Arguments, stop)
