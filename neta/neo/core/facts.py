"""What Neo itself knows of a session and keeps through a compaction: the changed files, and the running jobs."""

from contextlib import suppress
from pathlib import Path

import anyio

from neta.base.errors import Refused
from neta.base.text import encodable, one_line
from neta.neo.core.state import ConversationState
from neta.neo.tools.listing import files_under

MOST_FILES = 200


async def facts(state: ConversationState) -> str:
    session = state.session
    if state.files.any_command_ran:
        for path in await anyio.to_thread.run_sync(_saved_by_commands, state, abandon_on_cancel=True):
            session.note_file(path, session.files.get(path, ""), changed=True)
    names = sorted(state.workspace.shown(Path(path)) for path in session.changed)
    more = f", and {len(names) - MOST_FILES:,} more" if len(names) > MOST_FILES else ""
    lines = [f"Files changed in this session: {', '.join(names[:MOST_FILES])}{more}"] if names else []
    lines += [f"Job {job.id} is still running: {one_line(job.text, 120)}" for job in state.commands.running()]
    return encodable("\n".join(lines))


def _saved_by_commands(state: ConversationState) -> list[str]:
    root, found = state.workspace.root, list[str]()
    with suppress(Refused, OSError):  # of a tree too large to go through, the file tools' changes are still known
        for name in files_under(root):
            if str(root / name) not in state.session.changed and state.files.saved_by_a_command(root / name):
                found.append(str(root / name))
    return found[: MOST_FILES * 5]
