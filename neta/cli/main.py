"""The command line."""

import click

from neta import __version__
from neta.base.errors import Refused
from neta.base.text import nearest, one_line, say
from neta.cli import (
    changes,
    channel,
    doctor,
    leading,
    measuring,
    places,
    pulls,
    running,
    sessions,
    setup,
    team,
    watching,
    web,
)

USAGE_ERROR = 2
_SECTIONS = {
    "Sessions": [*leading.COMMANDS, *running.COMMANDS, *sessions.COMMANDS],
    "The team": [*watching.COMMANDS, *web.COMMANDS, *team.COMMANDS],
    "Changes": [*changes.COMMANDS, *pulls.COMMANDS],
    "Measuring": measuring.COMMANDS,
    "Set-up": [*doctor.COMMANDS, *places.COMMANDS, *setup.COMMANDS],
    "For workers": channel.COMMANDS,
}


class _Neta(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without a command, what follows `--` is the leader's."""
        if "--" in args and not any(word in self.commands for word in args[: args.index("--")]):
            args, ctx.obj = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            guess = nearest(cmd_name, self.commands)
            hint = f" Did you mean '{guess}'?" if guess else " Arguments for the leader's CLI go after `--`."
            ctx.fail(f"Unknown command '{one_line(cmd_name, 60)}'.{hint}")
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(c.name), c.get_short_help_str(200)) for c in commands if not c.hidden])


@click.group(
    cls=_Neta,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    invoke_without_command=True,
    subcommand_metavar="[COMMAND | -- ARGUMENTS]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--leader", metavar="BACKEND", help="The CLI that leads; see --backends.")
@leading.mux_option
@click.option("--backends", is_flag=True, help="List the agent CLIs, and whether each is installed.")
@click.option("--json", "as_json", is_flag=True, help="With --backends: print JSON.")
@click.version_option(__version__, message="neta %(version)s")
@click.pass_context
def neta(context: click.Context, leader: str | None, mux: str | None, backends: bool, as_json: bool) -> int | None:
    """Lead a team of coding agents from the agent CLI that you already use.

    With no command, neta starts a session in this directory. ARGUMENTS go to the leader's CLI.
    """
    if context.invoked_subcommand:
        if leader or mux or backends or as_json:
            raise Refused(f"Options go after the command: neta {context.invoked_subcommand} [OPTIONS].")
        return None
    if backends:
        setup.list_backends(as_json)
        return 0
    if as_json:
        raise Refused("--json goes with --backends, or after a command.")
    return leading.start(leader, mux, context.obj or [])


def run(arguments: list[str]) -> int:
    try:
        return neta.main(arguments, "neta", standalone_mode=False) or 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "neta"
        say(f"{one_line(error.format_message(), 400)} See `{command} --help`.")
        return USAGE_ERROR
    except click.Abort as error:
        if isinstance(error.__context__, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from error
        raise Refused("No answer was given, so nothing was done. Without a terminal, add --yes.") from error
