"""Commands about what the writers changed, and trying things without changing anything."""

import os
from contextlib import closing
from pathlib import Path

import click

from neta.cli.options import ask_and_show, json_option, session_option, target_of, worker_argument
from neta.quick.commands import show


@click.command()
@worker_argument
@session_option
@json_option
def diff(worker: str, session: str | None, as_json: bool) -> None:
    """Show one writer's change, committed or not."""
    ask_and_show(target_of(session, anywhere=False, or_latest=True).id, "diff", {"workerId": worker}, as_json)


@click.command()
@worker_argument
@session_option
@json_option
def undo(worker: str, session: str | None, as_json: bool) -> None:
    """Take one writer's change back, sparing everyone else's."""
    target = target_of(session, anywhere=False)
    if target.socket:
        ask_and_show(target.id, "undo", {"workerId": worker}, as_json)
        return
    from neta.hub.opening import settle_after_crash
    from neta.hub.operations.changes import undo_in_closed_session
    from neta.launch.owner import refuse_workers
    from neta.launch.resuming import closed_session
    from neta.store.registry import lock_directory, session_folder
    from neta.store.store import Store

    refuse_workers("undo a change")
    lock = lock_directory(Path(closed_session(target.id).directory))
    try:
        with closing(Store.to_write(session_folder(target.id))) as store:
            settle_after_crash(store)
            reply = undo_in_closed_session(store, worker)
    finally:
        os.close(lock)
    show({"text": reply.text, "data": reply.json()}, as_json)


@click.command()
@session_option
@json_option
def report(session: str | None, as_json: bool) -> None:
    """Print the session as Markdown, for a pull request."""
    ask_and_show(target_of(session, anywhere=False, or_latest=True).id, "report", {}, as_json)


@click.command("try", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND")
def try_out(command: tuple[str, ...]) -> int:
    """Run a command in a throw-away copy of the working tree."""
    from neta.launch.trial import run_in_copy

    return run_in_copy(command)


COMMANDS = [diff, undo, report, try_out]
