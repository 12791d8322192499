"""Commands that look at a session's workers, and steer them."""

from typing import Any

import click

from neta.base.errors import Refused
from neta.cli.options import (
    ask,
    ask_and_show,
    complete_worker,
    json_option,
    once_option,
    session_command,
    session_option,
    worker_argument,
)
from neta.cli.tables import print_table
from neta.quick.commands import show

STILL_AT_WORK = 124


def worker_command(name: str, purpose: str) -> click.Command:
    def perform(worker: str, session: str | None, as_json: bool) -> None:
        ask_and_show(session, name, {"workerId": worker}, as_json)

    return json_option(session_option(click.command(name, help=purpose)(worker_argument(perform))))


@session_command
@click.option("--goal", is_flag=True, help="Only the goal.")
@click.option("--writers", is_flag=True, help="Only the active, queued and finished writers.")
def status(goal: bool, writers: bool, session: str | None, as_json: bool) -> None:
    """Show the writer slot, unfinished workers and open notes."""
    if goal and writers:
        raise Refused("Give --goal or --writers, not both.")
    ask_and_show(session, "status", {"view": "goal" if goal else "writers"} if goal or writers else {}, as_json)


@session_command
def workers(session: str | None, as_json: bool) -> None:
    """List the workers, and what they have cost."""
    answer = ask(session, "workers", {"brief": not as_json}, data=True)
    if as_json or not answer["data"]["rows"]:
        show(answer, as_json)
        return
    headings = ("ID", "NAME", "STATE", "ROLE", "TIER", "BACKEND", "MODEL", "TIME", "TOKENS", "COST")
    print_table(
        headings, answer["data"]["rows"], shrink=("NAME", "ROLE", "BACKEND", "MODEL"), spare=("ROLE", "TIER", "BACKEND")
    )
    show(answer, as_json=False)


@session_command
@click.argument("ids", nargs=-1, metavar="[WORKER]...", shell_complete=complete_worker)
@click.option(
    "--timeout", type=click.FloatRange(0), metavar="SECONDS", help=f"Give up, with exit code {STILL_AT_WORK}."
)
@click.option("--first", is_flag=True, help="Return as soon as one ends.")
def wait(ids: tuple[str, ...], timeout: float | None, first: bool, session: str | None, as_json: bool) -> int:
    """Wait until workers end or one blocks; by default, all that are at work."""
    arguments: dict[str, Any] = {"workerIds": list(ids), "first": first, "timeoutSeconds": 3600}
    arguments |= {} if timeout is None else {"timeoutSeconds": timeout}
    while (answer := ask(session, "wait", arguments, data=True))["data"]["timedOut"] and timeout is None:
        arguments["workerIds"] = [worker["id"] for worker in answer["data"]["workers"]]
    show(answer, as_json)
    unfinished = any(worker["state"] in ("queued", "starting", "running") for worker in answer["data"]["workers"])
    return STILL_AT_WORK if answer["data"]["timedOut"] or (unfinished and not first) else 0


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@worker_argument
@click.argument("message", nargs=-1, required=True)
@session_option
@once_option
@json_option
def send(worker: str, message: tuple[str, ...], once: str, session: str | None, as_json: bool) -> None:
    """Steer or revive a worker, post to a room, or write to `leader`."""
    arguments = {"workerId": worker, "message": " ".join(message), **({"once": once} if once else {})}
    ask_and_show(session, "send", arguments, as_json)


@session_command
@click.option("--after", metavar="CURSOR", default="", help="Only what is new since this `cursor`, from --json.")
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="For a reply or a question.")
def replies(after: str, wait: float, session: str | None, as_json: bool) -> None:
    """Show what a leader with no terminal said at the end of each turn."""
    ask_and_show(session, "replies", {"after": after, "wait": wait}, as_json)


@session_command
def questions(session: str | None, as_json: bool) -> None:
    """List the commands and edits that wait for your permission."""
    ask_and_show(session, "questions", {}, as_json)


@session_command
@click.argument("question", metavar="ID")
@click.argument("verdict", metavar="allow|deny", type=click.Choice(["allow", "deny"], case_sensitive=False))
@click.option(
    "--message", "-m", metavar="TEXT", default="", help="For the agent that asked: why, or what to do instead."
)
def answer(question: str, verdict: str, message: str, session: str | None, as_json: bool) -> None:
    """Allow or deny one of those."""
    arguments = {"id": question, "allow": verdict == "allow", "message": message.strip()}
    ask_and_show(session, "answer", arguments, as_json)


kill = worker_command("kill", "Stop a worker for good.")
inspect = worker_command("inspect", "Show a worker's recent input and output.")
COMMANDS = [status, workers, wait, send, replies, questions, answer, kill, inspect]
