"""Commands that lead with no terminal."""

import json
import sys

import click

from neta.base.errors import Refused
from neta.base.files import TEXT_LIMIT, decode
from neta.base.home import current_directory
from neta.base.text import plain, say
from neta.cli.options import json_option


@click.command()
@click.argument("task")
@click.option("--verify", multiple=True, metavar="CMD", help="A shell command that must pass at the end. Repeatable.")
@click.option("--leader", metavar="BACKEND", help="The agent that leads.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Give up after this long.")
@json_option
def run(task: str, verify: tuple[str, ...], leader: str | None, timeout: float | None, as_json: bool) -> int:
    """Lead one task with no terminal, for scripts and CI.

    A TASK of - is read from stdin. The exit code is 0 only if the leader finished and every check passed.
    """
    from neta.launch.unattended import run_task

    if task == "-":
        data = sys.stdin.buffer.read(TEXT_LIMIT + 1)
        if len(data) > TEXT_LIMIT:
            raise Refused(
                f"The task is over the limit of {TEXT_LIMIT:,} bytes. Put the details in a file, and name it."
            )
        task = decode(data)
    if not task.strip() or not all(command.strip() for command in verify):
        raise Refused("The task or a --verify command is empty. Say what is to be done.")
    outcome = run_task(current_directory(), task, leader, verify, timeout)
    if as_json:
        print(json.dumps(outcome.json(), indent=2))
    elif outcome.result:
        print(plain(outcome.result))
    if outcome.problem:
        say(outcome.problem)
    return 0 if outcome.ok else 1


@click.command()
def demo() -> int:
    """See a whole session in a scratch repository, on a scripted model. Needs no account."""
    from neta.demo.show import run_demo

    return run_demo()


COMMANDS = [run, demo]
