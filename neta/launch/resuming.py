"""Finds a closed session that can be reopened, or says why it cannot."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.launch import selectors
from neta.store import registry
from neta.store.listing import list_sessions
from neta.store.records import About
from neta.store.store import Store
from neta.team.goal import Goal

SESSIONS_OFFERED = 20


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


def choose_session(directory: Path) -> str:
    """Among this directory's closed sessions. Without a terminal, they are listed in the refusal."""
    rows = [row for row in list_sessions(closed_too=True) if row["directory"] == str(directory) and not row["live"]]
    labels = {row["id"]: _label(row) for row in rows[::-1][:SESSIONS_OFFERED]}
    if not labels:
        raise Refused("This directory has no closed session. `neta sessions --all` lists those of others.")
    if not selectors.interactive():
        raise Refused("\n".join(["Name the session: neta resume ID. This directory has:", *labels.values()]))
    return selectors.choose("Which session?", labels)


def _label(row: dict[str, Any]) -> str:
    with closing(Store.to_read(registry.session_folder(row["id"]))) as store:
        goal, first = store.fact(Goal), store.workers.page(limit=1)
    about = goal.working_objective if goal else first[0].task if first else "no workers"
    used = time.strftime("%b %d %H:%M", time.localtime(row["lastUsed"]))
    return f"{row['id']}  {used}  {row['leader'] or 'mcp'}  {one_line(about, 60)}"


def check_conversation(about: About) -> None:
    if about.leader is None:
        raise Refused(f"neta did not launch this session's leader. Reopen it with `neta mcp --resume {about.id}`.")
    if about.conversation is None:
        raise Refused(
            f"Session {about.id} has conversation-id:no: its leader never reported a conversation, and neta does not "
            f"guess. Start a new session; `neta workers --session {about.id}` still reads this one."
        )
