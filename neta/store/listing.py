"""Lists the stored sessions, and removes closed ones."""

import json
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from neta.store import registry
from neta.store.database import StoreFault, open_to_read
from neta.store.store import FILE, Store
from neta.team.lifecycle import ACTIVE, State

WORKTREES = "worktrees"


def list_sessions(closed_too: bool) -> list[dict[str, Any]]:
    """Oldest first. A session that cannot be read is listed with the reason, and hides no other."""
    live = {session.id: session for session in registry.live_sessions()}
    rows = [_row(name, live.get(name)) for name in (registry.stored_sessions() if closed_too else live)]
    return sorted(rows, key=lambda row: row["lastUsed"])


def _row(session_id: str, live: registry.Live | None) -> dict[str, Any]:
    folder = registry.session_folder(session_id)
    row = {"id": session_id, "live": live is not None, "directory": live and live.directory, "pid": live and live.pid}
    row |= {"leader": None, "conversationId": None, "lastUsed": last_used(folder), "error": None}
    try:
        with closing(Store.to_read(folder)) as store:
            about = store.about()
    except StoreFault as fault:
        return row if live else {**row, "error": str(fault)}  # a live one may still be opening
    return {**row, "directory": about.directory, "leader": about.leader, "conversationId": about.conversation}


def latest_closed(limit: int = 200) -> list[str]:
    """Newest first."""
    closed = set(registry.stored_sessions()) - {session.id for session in registry.live_sessions()}
    return sorted(closed, key=lambda name: -last_used(registry.session_folder(name)))[:limit]


def unfinished_work(root: Path, sessions: Iterable[str]) -> dict[str, str]:
    """A line for each of these closed sessions that left held or interrupted work in this working tree."""
    lines = {}
    for session in sessions:
        # Only what every format has, since migrating each old store would make a launch slow.
        with suppress(StoreFault), closing(open_to_read(registry.session_folder(session) / FILE, as_it_is=True)) as db:
            places = [json.loads(row[0])["directory"] for row in db.run("SELECT value FROM facts WHERE key = 'about'")]
            if not any(Path(place).is_relative_to(root) for place in places):
                continue
            writers = db.run("SELECT id, state, json_type(record, '$.worktree') FROM workers WHERE id LIKE 'rw%'")
            later_format = db.run("PRAGMA user_version") != [(1,)]
            rows = db.run("SELECT worker, state, json_extract(record, '$.chosen') FROM changes") if later_format else []
            states = {name: "passed over" if chosen == 0 else state for name, state, chosen in rows}
            held = [name for name, _, tree in writers if tree == "object" and states.get(name, "held") == "held"]
            cut = [name for name, state, _ in writers if state in (*ACTIVE, State.INTERRUPTED)]
            cut = [name for name in cut if states.get(name) not in ("discarded", "undone")]
            parts = (
                [f"held work of {', '.join(held)} (`neta diff|land|discard {held[0]} --session {session}`)"]
                if held
                else []
            )
            parts += [f"interrupted work of {', '.join(cut)} (`neta resume {session}`)"] if cut else []
            if parts:
                lines[session] = f"Session {session} left {' and '.join(parts)}."
    return lines


def last_used(folder: Path) -> float:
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
    if unlanded := list((folder / WORKTREES).glob("[!.]*")):
        return f"{unlanded[0]} holds work that never landed. Land or discard it."
    shutil.rmtree(folder)
    return None
