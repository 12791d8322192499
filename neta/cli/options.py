"""What the commands share."""

import io
from collections.abc import Callable
from contextlib import closing, redirect_stderr
from pathlib import Path
from typing import Any

import click

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.quick.commands import show
from neta.quick.target import NoneLive, TargetSession, find_target
from neta.quick.wire import call
from neta.store.registry import session_folder, stored_sessions


def complete_session(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [session for session in stored_sessions() if session.startswith(typed)]


def complete_worker(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """A parameter that is called `subject` takes a room too."""
    try:
        with redirect_stderr(io.StringIO()):
            workers = ask(context.params.get("session"), "workers", data=True)["data"]["workers"]
    except Refused:
        return []
    keys = ("id", "team") if parameter.name == "subject" else ("id",)
    return list(dict.fromkeys(name for key in keys for w in workers if (name := w[key]) and name.startswith(typed)))


session_option = click.option(
    "--session", metavar="ID", shell_complete=complete_session, help="A session's id, or the start of it."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
once_option = click.option("--once", metavar="KEY", default="", help="A repeat with the same key does nothing.")
worker_argument = click.argument("worker", shell_complete=complete_worker)


def session_command(function: Callable[..., Any]) -> click.Command:
    """A command that takes --session and --json."""
    return json_option(session_option(click.command()(function)))


def target_of(session: str | None, anywhere: bool = True, or_latest: bool = False) -> TargetSession:
    """With none live, this directory's latest closed session is suggested or, with `or_latest`, taken."""
    try:
        return find_target(session, anywhere)
    except NoneLive as refusal:
        from neta.store.listing import list_sessions

        here = current_directory()
        rows = list_sessions(closed_too=True)
        closed = [row for row in rows if row["directory"] and not row["live"]]
        ours = [row["id"] for row in closed if Path(row["directory"]) in (here, *here.parents)]
        if not ours:
            raise
        if or_latest:
            return TargetSession(ours[-1], None)
        raise Refused(f"No session is live here. For this directory's latest, add: --session {ours[-1]}") from refusal


def ask(
    session: str | None, operation: str, arguments: dict[str, Any] | None = None, data: bool = False
) -> dict[str, Any]:
    """Perform an operation in the hub or, if the session is closed and it only reads, right here."""
    target = target_of(session)
    if target.socket is None:
        from neta.hub.operations.table import PERSON
        from neta.settings.validation import validate
        from neta.store.store import Store

        if (found := PERSON.get(operation)) and found.reader:
            with closing(Store.to_read(session_folder(target.id))) as store:
                reply = found.reader(store, validate(found.arguments, arguments or {}, operation))
                return {"text": reply.text, "data": reply.json() if data else {}}
    return call(target.live_socket(), operation, arguments, data)


def ask_and_show(session: str | None, operation: str, arguments: dict[str, Any], as_json: bool = False) -> None:
    show(ask(session, operation, arguments, as_json), as_json)
