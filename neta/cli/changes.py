"""Commands about what the writers changed, and trying things without changing anything."""

import sys
from typing import Any

import click

from neta.base.errors import Refused
from neta.base.loading import loading
from neta.base.text import say
from neta.cli.long_diff import show_diff
from neta.cli.options import (
    ask,
    ask_and_show,
    complete_worker,
    session_command,
    target_of,
    worker_argument,
)
from neta.quick.commands import show
from neta.quick.target import TargetSession
from neta.quick.wire import UNKNOWN_OPERATION


@session_command
@click.argument("worker", required=False, shell_complete=complete_worker)
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
@click.option("--since", metavar="COMMIT", help="Only what the writer changed after this commit.")
def diff(worker: str | None, stat: bool, since: str | None, session: str | None, as_json: bool) -> None:
    """Show one writer's change, or all that the session landed."""
    arguments = {"workerId": worker or "", **({"stat": True} if stat else {}), **({"since": since} if since else {})}
    show_diff(target_of(session, anywhere=False, or_latest=True), arguments, as_json)


@session_command
@worker_argument
@click.option("--onto", metavar="BRANCH", default="", help="Another branch than the one that it began on.")
@click.option("--squash", is_flag=True, help="As one commit.")
@click.option("--expect", metavar="COMMIT", help="Refuse unless this is still its latest commit.")
@click.option("--instead", is_flag=True, help="For an attempt: first undo the one that has landed.")
def land(worker: str, expect: str | None, session: str | None, as_json: bool, **options: object) -> None:
    """Land a held change, after checking it again if its branch has moved."""
    expected = {} if expect is None else {"expect": expect.strip() or "none"}  # an empty one must not pass for absent
    _move(_this_or_latest(session), "land", worker, as_json, **options, **expected)


@session_command
@worker_argument
def discard(worker: str, session: str | None, as_json: bool) -> None:
    """Drop a held change. It can be had back."""
    _move(_this_or_latest(session), "discard", worker, as_json)


@session_command
@worker_argument
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
@click.option("--spare-unsure", is_flag=True, help="Leave the files that may be somebody else's.")
@click.option("--yes", is_flag=True, help="Do not ask about those.")
def undo(worker: str, dry_run: bool, spare_unsure: bool, yes: bool, session: str | None, as_json: bool) -> None:
    """Take one writer's change back, sparing everyone else's."""
    target = target_of(session, anywhere=False, or_latest=dry_run)
    options = {"spareUnsure": True} if spare_unsure else {}
    if dry_run:
        ask_and_show(target.id, "undo_plan", {"workerId": worker, **options}, as_json)
        return
    if sys.stdin.isatty() and sys.stdout.isatty() and not (yes or as_json):
        options = _show_plan(target, worker, options)
    _move(target, "undo", worker, as_json, **options)


@session_command
@worker_argument
def redo(worker: str, session: str | None, as_json: bool) -> None:
    """Reverse an undo or a discard, byte for byte."""
    _move(_this_or_latest(session), "redo", worker, as_json)


def _this_or_latest(session: str | None) -> TargetSession:
    target = target_of(session, anywhere=False, or_latest=True)
    if session is None and target.socket is None:
        say(f"Using this directory's latest session, {target.id}.")
    return target


def _show_plan(target: TargetSession, worker: str, options: dict[str, bool]) -> dict[str, bool]:
    """Asks if any of it is unsure, and returns the options to go on with."""
    try:
        plan = ask(target.id, "undo_plan", {"workerId": worker, **options}, data=True)
    except Refused as refusal:
        if UNKNOWN_OPERATION in str(refusal):
            return options
        raise
    show(plan, as_json=False)
    if not plan["data"]["unsure"]:
        return options
    question = "Undo the unsure files too? y: yes; s: spare them, and undo the rest; n: do nothing"
    answer = click.prompt(question, default="n").strip().lower()
    if answer not in ("y", "yes", "s", "spare"):
        raise Refused("Nothing was changed.")
    return {"spareUnsure": True} if answer.startswith("s") else options


def _move(target: TargetSession, op: str, worker: str, as_json: bool, **options: Any) -> None:
    arguments = {"workerId": worker, **{name: value for name, value in options.items() if value}}
    if target.socket:
        ask_and_show(target.id, *(("undo", arguments) if op == "undo" else ("move", {**arguments, "op": op})), as_json)
        return
    from neta.launch.closed import move_in_closed_session

    reply = move_in_closed_session(target.id, {**arguments, "op": op})
    show({"text": reply.text, "data": reply.json()}, as_json)


@session_command
def report(session: str | None, as_json: bool) -> None:
    """Print the session as Markdown, for a pull request."""
    ask_and_show(target_of(session, anywhere=False, or_latest=True).id, "report", {}, as_json)


@click.command("try", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND")
def try_out(command: tuple[str, ...]) -> int:
    """Run a command in a throw-away copy of the working tree."""
    with loading():
        from neta.launch.trial import run_in_copy

    return run_in_copy(command)


COMMANDS = [diff, land, discard, undo, redo, report, try_out]
