"""Lists the stored sessions, and removes closed ones."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

from neta.store import registry
from neta.store.database import StoreFault
from neta.store.store import FILE, Store

WORKTREES = "worktrees"


def list_sessions(closed_too: bool) -> list[dict[str, Any]]:
    """Oldest first. A session that cannot be read is listed with the reason, and hides no other."""
    live = {session.id: session for session in registry.live_sessions()}
    rows = [_row(name, live.get(name)) for name in (registry.stored_sessions() if closed_too else live)]
    return sorted(rows, key=lambda row: row["lastUsed"])


def _row(session_id: str, live: registry.Live | None) -> dict[str, Any]:
    folder = registry.session_folder(session_id)
    row = {"id": session_id, "live": live is not None, "directory": live and live.directory, "pid": live and live.pid}
    row |= {"leader": None, "conversationId": None, "lastUsed": _last_used(folder), "error": None}
    try:
        with closing(Store.to_read(folder)) as store:
            about = store.about()
    except StoreFault as fault:
        return row if live else {**row, "error": str(fault)}  # a live one may still be opening
    return {**row, "directory": about.directory, "leader": about.leader, "conversationId": about.conversation}


def _last_used(folder: Path) -> float:
    for path in (folder / FILE, folder):
        try:
            log = Path(f"{path}-wal")
            return max(path.stat().st_mtime, log.stat().st_mtime if log.exists() else 0)
        except OSError:
            continue
    return 0


def remove_session(session_id: str, directory: str | None) -> str | None:
    """Returns why it was kept, if it was."""
    folder = registry.session_folder(session_id)
    if any(session.id == session_id for session in registry.live_sessions()):
        return "it has been reopened."
    if directory is None and (folder / FILE).exists():
        return f"this neta cannot read it. To remove it all the same, delete {folder}."
    if unlanded := list((folder / WORKTREES).glob("*")):
        return f"{unlanded[0]} holds work that never landed. Merge it, or remove it with `git worktree remove`."
    shutil.rmtree(folder)
    return None
