"""Finds a closed session that can be reopened, or says why it cannot."""

from contextlib import closing
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.store import registry
from neta.store.records import About
from neta.store.store import Store


def closed_session(session_id: str) -> About:
    """Only by its exact id: a guess could reopen the wrong conversation."""
    if session_id not in registry.stored_sessions():
        close = [known for known in registry.stored_sessions() if session_id and known.startswith(session_id)]
        cure = f"Did you mean {close[0]}?" if len(close) == 1 else "`neta sessions --all` lists them."
        raise Refused(f"No session has the exact id '{one_line(session_id, 60)}'. {cure}")
    with closing(Store.to_read(registry.session_folder(session_id))) as store:
        about = store.about()
    if not Path(about.directory).is_dir():
        raise Refused(
            f"The session's directory, {about.directory}, is gone. Restore it to resume; "
            f"`neta workers --session {session_id}` still reads the session."
        )
    return about


def check_conversation(about: About) -> None:
    if about.leader is None:
        raise Refused(f"neta did not launch this session's leader. Reopen it with `neta mcp --resume {about.id}`.")
    if about.conversation is None:
        raise Refused(
            f"Session {about.id} has conversation-id:no: its leader never reported a conversation, and neta does not "
            f"guess. Start a new session; `neta workers --session {about.id}` still reads this one."
        )
