"""What a message does to its Neo session: it is written into the transcript, or it is run there."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from neta.confine.processes import open_processes, owner_for
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Watcher
from neta.neo.base.messages import Assistant, User
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.setup import Setup
from neta.neo.gateway.records import RoomMessage, gateway_folder
from neta.neo.history.sessions import FORMAT, SavedSession, Sessions, read_transcript

CARRY_ON = (
    "[The gateway restarted while you were working on message {number}. "
    "Check what was already done, finish the rest, and then answer it.]"
)


def note(sessions: Sessions, session_id: str, messages: Sequence[RoomMessage], doubtful: bool) -> None:
    """Append without reading the history, unless a crash makes it `doubtful` which are there already.

    Refused while another Neo has the session open.
    """
    with closing(SavedSession(sessions.folders[0] / f"{session_id}.jsonl")) as session:
        present = set()
        if session.path.exists() and (doubtful or not _is_in_our_format(session.path)):
            present = {one.text for one in read_transcript(session.path) if isinstance(one, User)}
        session.save()
        for message in messages:
            if message.prompt not in present:
                session.add(User(message.prompt))


def _is_in_our_format(file: Path) -> bool:
    """If it is not plainly so, reading the whole of it settles the matter, and refuses a newer one."""
    with file.open("rb") as lines:
        return b'"format":%d,' % FORMAT in lines.readline(500)


async def answer(setup: Setup, message: RoomMessage, watcher: Watcher) -> TurnOutcome:
    """A run that a restart cut short goes on from its transcript, so that nothing is asked or done twice."""
    async with (
        open_conversation(setup) as conversation,
        open_processes(owner_for(gateway_folder(conversation.layout))) as conversation.processes,
    ):
        prompt = message.prompt
        if message.starts > 1:
            history = conversation.session.transcript()
            if any(isinstance(one, User) and one.text.startswith(prompt) for one in history):
                if isinstance(last := history[-1], Assistant) and last.text and not last.calls:
                    return TurnOutcome("done", last.text, [])
                prompt = CARRY_ON.format(number=message.number)
        return await conversation.ask(prompt, watcher)
