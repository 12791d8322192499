"""Commands that give a person a seat beside the workers: watch and attach."""

import os
import sys
from functools import partial

import click

from neta.base.text import say
from neta.cli.options import ask, complete_worker, session_option, worker_argument
from neta.quick.target import find_target


@click.command()
@click.argument("subject", metavar="[WORKER | ROOM | leader]", default="", shell_complete=complete_worker)
@session_option
def watch(subject: str, session: str | None) -> None:
    """Follow the team, a worker, a room or the leader, live; type to steer or answer.

    Into a pipe it prints plain lines, and ends when nobody whom it follows is at work.
    """
    from neta.panes.watch.feed import ask_hub
    from neta.panes.watch.piped import watch_as_lines
    from neta.panes.watch.screen import watch_on_screen

    target = find_target(session)
    on_screen = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    show = watch_on_screen if on_screen else watch_as_lines
    source = partial(ask_hub, target.socket) if target.socket else partial(ask, target.id, data=True)
    if farewell := show(source, subject):
        say(f"{farewell} `neta watch --session {target.id}` still reads it.")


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
