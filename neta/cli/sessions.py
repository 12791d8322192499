"""Commands that list, end, reopen and remove sessions."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from neta.base.errors import Refused
from neta.base.text import count, say
from neta.cli.options import complete_session, json_option, session_command
from neta.cli.tables import print_table
from neta.quick.commands import show
from neta.quick.target import find_target
from neta.quick.wire import open_line

DAY = 86400


@click.command()
@click.option("--all", "everything", is_flag=True, help="Closed sessions too.")
@click.option("--prune", is_flag=True, help="Remove old closed sessions, after asking.")
@click.option("--older-than", type=click.FloatRange(0), default=30, metavar="DAYS", help="For --prune; 30 by default.")
@click.option("--yes", is_flag=True, help="For --prune: do not ask.")
@json_option
def sessions(everything: bool, prune: bool, older_than: float, yes: bool, as_json: bool) -> None:
    """List the sessions on this machine."""
    from neta.store.listing import list_sessions

    rows = list_sessions(closed_too=everything or prune)
    if prune:
        _prune(
            [row for row in rows if not row["live"] and row["lastUsed"] <= time.time() - older_than * DAY], yes, as_json
        )
    elif as_json:
        print(json.dumps({"sessions": rows}, indent=2))
    elif rows:
        _print(rows)
    else:
        print("No sessions." if everything else "No session is live. `neta sessions --all` lists the closed ones.")


def _print(rows: list[dict[str, Any]]) -> None:
    def cells(row: dict[str, Any]) -> list[object]:
        state = "live" if row["live"] else "unreadable" if row["error"] else "closed"
        lost = "conversation-id:no" if row["leader"] and not row["conversationId"] else ""
        used = time.strftime("%b %d %H:%M", time.localtime(row["lastUsed"]))
        return [row["id"], state, row["leader"] or ("" if row["error"] else "mcp"), used, row["directory"], lost]

    print_table(("ID", "STATE", "LEADER", "LAST USED", "DIRECTORY", "NOTE"), map(cells, rows), shrink=("DIRECTORY",))
    for row in rows:
        if row["error"]:
            say(row["error"])


def _prune(rows: list[dict[str, Any]], yes: bool, as_json: bool) -> None:
    from neta.launch.owner import refuse_workers
    from neta.store.listing import remove_session

    refuse_workers("remove sessions")
    if rows and not yes:
        _print(rows)
        if not click.confirm(f"Remove {count(len(rows), 'session')}, for good?", default=False):
            raise Refused("Nothing was removed.")
    kept = {row["id"]: reason for row in rows if (reason := remove_session(row["id"], row["directory"]))}
    removed = [row["id"] for row in rows if row["id"] not in kept]
    lines = [f"Removed {count(len(removed), 'session')}.", *(f"Kept {name}: {why}" for name, why in kept.items())]
    if not rows:
        lines = ["No closed session is that old. --older-than DAYS sets the age."]
    show({"text": "\n".join(lines), "data": {"removed": removed, "kept": kept}}, as_json)


@session_command
@click.argument("session_id", metavar="[ID]", required=False, shell_complete=complete_session)
def stop(session_id: str | None, session: str | None, as_json: bool) -> None:
    """End a live session cleanly: its leader and its workers."""
    target = find_target(session_id or session)
    if target.socket is None:
        raise Refused(f"Session {target.id} is closed already.")
    connection, lines, answer = open_line(target.socket, "stop", data=True)
    with suppress(ConnectionError), connection, lines:
        lines.read()  # until the hub has gone
    show(answer, as_json)


@click.command()
@click.option("--resume", metavar="ID", shell_complete=complete_session, help="Reopen this closed session.")
def mcp(resume: str | None) -> int:
    """Serve the leader's tools on stdio, for any MCP host."""
    from neta.launch.bare import serve_mcp
    from neta.launch.resuming import closed_session

    return serve_mcp(None if resume is None else (resume, Path(closed_session(resume).directory)))


COMMANDS = [sessions, stop, mcp]
