"""Commands that lead with no terminal."""

import json
import sys

import click

from neta.base.errors import Refused
from neta.base.files import TEXT_LIMIT, decode
from neta.base.home import current_directory
from neta.base.text import encodable, plain, say
from neta.cli.options import complete_session, json_option, once_option
from neta.cli.web import address_options
from neta.quick.commands import show

issue_option = click.option(
    "--issue", type=click.IntRange(1, 1 << 30), metavar="N", help="Take the task from this issue."
)
pull_option = click.option(
    "--pr", "to_pull", is_flag=True, help="Work on a branch, and end in a followed pull request."
)


@click.command()
@click.argument("task", required=False)
@issue_option
@pull_option
@click.option("--verify", multiple=True, metavar="CMD", help="A shell command that must pass at the end. Repeatable.")
@click.option("--leader", metavar="BACKEND", help="The agent that leads.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Give up after this long.")
@json_option
def run(
    task: str | None,
    issue: int | None,
    to_pull: bool,
    verify: tuple[str, ...],
    leader: str | None,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Lead one task with no terminal, for scripts and CI.

    A TASK of - is read from stdin. The exit code is 0 only if the leader finished and every check passed.
    """
    from neta.launch.unattended import run_task

    if not all(command.strip() for command in verify):
        raise Refused("A --verify command is empty. Give one, or leave it out.")
    outcome = run_task(current_directory(), _task_of(task, issue), leader, verify, timeout, issue, to_pull)
    if as_json:
        print(json.dumps(outcome.json(), indent=2))
    elif outcome.result:
        print(plain(outcome.result))
    if outcome.pull and not as_json:
        print(plain(outcome.pull["url"]))
    if outcome.problem:
        say(outcome.problem)
    return 0 if outcome.ok else 1


@click.command()
@click.argument("task", required=False)
@issue_option
@pull_option
@click.option("--leader", metavar="BACKEND", help="The agent that leads.")
@click.option("--resume", metavar="ID", shell_complete=complete_session, help="Go on with this closed session.")
@click.option("--hold", is_flag=True, help="Hold every change, for you to land.")
@once_option
@json_option
def start(
    task: str | None,
    issue: int | None,
    to_pull: bool,
    leader: str | None,
    resume: str | None,
    hold: bool,
    once: str,
    as_json: bool,
) -> None:
    """Start a session that goes on with no terminal, and return.

    A TASK of - is read from stdin. The session lasts until `neta stop`, or an idle time-out.
    """
    from neta.launch.started import StartOrders, start_session

    orders = StartOrders(
        str(current_directory()),
        _task_of(task, issue),
        leader,
        resume,
        hold or to_pull,
        encodable(once),
        issue,
        to_pull,
    )
    session, backend = start_session(orders)
    text = (
        f"Session {session} is at work, led by {backend}. It goes on without this terminal.\n"
        "  neta watch                 follow it\n"
        "  neta send leader MESSAGE   tell it more\n"
        "  neta stop                  end it"
    )
    show({"text": text, "data": {"session": session, "leader": backend}}, as_json)


def _task_of(task: str | None, issue: int | None) -> str:
    if task is None and issue is None:
        raise click.UsageError("Give a TASK, or --issue N.", click.get_current_context())
    return "" if task is None else _read_task(task)


def _read_task(task: str) -> str:
    if task == "-":
        data = sys.stdin.buffer.read(TEXT_LIMIT + 1)
        if len(data) > TEXT_LIMIT:
            raise Refused(
                f"The task is over the limit of {TEXT_LIMIT:,} bytes. Put the details in a file, and name it."
            )
        task = decode(data)
    if not task.strip():
        raise Refused("The task is empty. Say what is to be done.")
    return encodable(task)


@click.command()
@click.option("--web", is_flag=True, help="In a browser, with a team that goes on until you end it.")
@address_options
@json_option
def demo(web: bool, port: int | None, host: str | None, public_url: str | None, as_json: bool) -> int:
    """See a whole session in a scratch repository, on a scripted model. Needs no account."""
    given = {"--port": port, "--host": host, "--public-url": public_url}
    options = [*(f"{name}={value}" for name, value in given.items() if value is not None), *["--json"] * as_json]
    if web:
        from neta.demo.page import run_page_demo

        return run_page_demo(["--port=0", *options])  # the usual port is left to the real page
    if options:
        raise Refused(f"{options[0].partition('=')[0]} goes with --web.")
    from neta.demo.show import run_demo

    return run_demo()


COMMANDS = [start, run, demo]
