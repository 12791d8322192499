"""`neta pr`."""

import os
from contextlib import nullcontext
from typing import Any

import click

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import say
from neta.cli.options import complete_worker, session_command, target_of
from neta.quick.commands import show
from neta.quick.target import NoneLive
from neta.quick.wire import call, call_across_restarts


@session_command
@click.argument("worker", required=False, shell_complete=complete_worker)
@click.option("--base", metavar="BRANCH", default="", help="The branch that it is to be merged into.")
@click.option("--draft", is_flag=True, help="Open it as a draft.")
@click.option("--expect", metavar="COMMIT", help="Refuse unless this is still its latest commit.")
@click.option("--follow", is_flag=True, help="Send failed checks, comments and conflicts back, until it is green.")
@click.option("--unfollow", is_flag=True, help="Only stop following it.")
def pr(worker: str | None, session: str | None, as_json: bool, **options: Any) -> int:
    """Push a held change, or the current branch, and open or update its pull request."""
    from neta.forge.gh import carried

    if options["unfollow"] and (options["follow"] or options["base"] or options["draft"]):
        raise Refused("--unfollow only stops the following. Give it without --follow, --base or --draft.")
    if options["expect"] == "":
        raise Refused("--expect is empty. Give a commit, or leave it out.")
    arguments = {"workerId": worker or "", **{k: v for k, v in options.items() if v}, "env": carried(os.environ)}
    session_id, socket = _session(session, needed=bool(worker))
    if socket is None:
        from neta.launch import pulling

        if session_id and not (options["follow"] or options["unfollow"]):
            opened = pulling.open_in_closed_session(session_id, arguments)
            show({"text": opened.text, "data": opened.json()}, as_json)
            return 0
    with nullcontext(socket) if socket else pulling.hub_with_no_leader(session_id, current_directory()) as path:
        answer = call(path, "pr", arguments, data=True)
        if options["follow"]:
            say(answer["text"])
            answer = _follow(path, answer["data"])
    show(answer, as_json)
    return 0 if not options["follow"] or answer["data"]["state"] in ("green", "merged") else 1


def _session(named: str | None, needed: bool) -> tuple[str | None, str | None]:
    try:
        return target_of(named, anywhere=False, or_latest=True)
    except NoneLive:
        if needed:
            raise
        return None, None


def _follow(socket: str, pull: dict[str, Any]) -> dict[str, Any]:
    while not pull["settled"]:
        say(f"pull request {pull['standing']}")
        pull = call_across_restarts(socket, "pr_wait", {"branch": pull["branch"], "seen": pull["standing"]})["data"]
    if pull["state"] not in ("green", "merged"):
        say(f"pull request {pull['standing']}")
    return {"text": f"{pull['url']} is {pull['state']}.", "data": pull}


COMMANDS = [pr]
