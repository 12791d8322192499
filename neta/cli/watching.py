"""Commands that give a person a seat beside the workers: watch and attach."""

import os
import sys
from typing import Any

import click

from neta.base.errors import Refused
from neta.cli.options import ask, session_option, worker_argument
from neta.quick.target import find_target


def _complete_subject(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    try:
        workers = ask(context.params.get("session"), "follow", data=True)["data"]["workers"]
    except Refused:
        return []
    names = dict.fromkeys(worker[key] for key in ("id", "team") for worker in workers)
    return [name for name in names if name and name.startswith(typed)]


@click.command()
@click.argument("subject", metavar="[WORKER | ROOM]", default="", shell_complete=_complete_subject)
@session_option
def watch(subject: str, session: str | None) -> None:
    """Follow the team, a worker or a room, live; type to steer.

    Into a pipe it prints plain lines, and ends when nobody whom it follows is at work.
    """
    from neta.panes.watch.feed import asking
    from neta.panes.watch.piped import watch_as_lines
    from neta.panes.watch.screen import watch_on_screen

    def read_closed(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return ask(target.id, operation, arguments, data=True)

    target = find_target(session)
    on_screen = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    show = watch_on_screen if on_screen else watch_as_lines
    if farewell := show(asking(target.socket) if target.socket else read_closed, subject):
        print(f"neta: {farewell} `neta watch --session {target.id}` still reads it.", file=sys.stderr)


@click.command()
@worker_argument
@session_option
def attach(worker: str, session: str | None) -> None:
    """Take over an ended worker in its own CLI, for good.

    neta never sends that worker another message.
    """
    from neta.launch import attaching

    attaching.attach(find_target(session), worker)


COMMANDS = [watch, attach]
