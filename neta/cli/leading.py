"""Starting and resuming a leader."""

from collections.abc import Sequence
from pathlib import Path

import click

from neta.base.home import current_directory
from neta.base.loading import loading
from neta.base.text import say
from neta.cli.options import complete_session

mux_option = click.option(
    "--mux",
    type=click.Choice(["auto", "tmux", "zellij", "none"], case_sensitive=False),
    help="Where the workers' tabs go.",
)


def start(leader: str | None, mux: str | None, arguments: Sequence[str], resume: str | None = None) -> int:
    with loading():
        from neta.launch.leader import LaunchOptions
        from neta.launch.resuming import check_conversation, closed_session
        from neta.launch.start_mux import launch

    if resume is None:
        options = LaunchOptions(current_directory(), leader, arguments)
    else:
        about = closed_session(resume)
        check_conversation(about)
        options = LaunchOptions(Path(about.directory), about.leader, arguments, about)
    code, farewell = launch(options, mux)
    if farewell:
        say(farewell)
    return code


@click.command()
@click.argument("session_id", metavar="[ID]", required=False, shell_complete=complete_session)
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@mux_option
def resume(session_id: str | None, arguments: tuple[str, ...], mux: str | None) -> int:
    """Reopen a closed session, in its leader's exact conversation."""
    from neta.launch.resuming import choose_session

    return start(None, mux, arguments, choose_session(current_directory()) if session_id is None else session_id)


COMMANDS = [resume]
