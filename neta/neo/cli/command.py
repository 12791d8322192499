"""Neo's command line. It is one click command, so that every flag works before or after the subcommand."""

import json
import os
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from neta import __version__
from neta.base.errors import Refused
from neta.base.files import decode
from neta.base.home import current_directory
from neta.base.text import unknown
from neta.neo.base.schema import Json, as_data
from neta.neo.cli.running import run_to_end
from neta.neo.cli.unlock import unlock, unlock_for_chat_tokens, unlock_for_key
from neta.neo.config.model import MODES
from neta.neo.config.servers import read_mcp_file
from neta.neo.config.vault_holder import let_go
from neta.neo.core.setup import Setup
from neta.settings.documents import merge

PROMPT_LIMIT = 4 << 20

# Flags that set a config key: (declaration, metavar or None for a switch, dotted key, help).
CONFIG_FLAGS = (
    ("--provider", "NAME", "provider", "Where the model runs."),
    ("--model", "ID", "model", "The model to use."),
    ("--base-url", "URL", "base_url", "The provider's address."),
    ("--workspace", "DIR", "workspace", "The folder to work in."),
    ("--permissions", "|".join(MODES), "permissions", "What happens when the model wants to change something."),
    ("--full-access", None, "full_access", "Let the file tools leave the workspace."),
    ("--team-mode", None, "team_mode", "Have a reviewer judge every action first."),
    ("--search", None, "search_enabled", "Offer web search."),
    ("--cdp", None, "browser.enabled", "Offer the browser."),
    ("--cdp-discovery-url", "URL", "browser.discovery_url", "A running browser's debugging address."),
    ("--cdp-url", "URL", "browser.cdp_url", "The websocket of one browser tab."),
    ("--ralph", None, "ralph", "Run each task in the Ralph loop."),
    ("--gateway-bind", "HOST:PORT", "gateway_bind", "Where the gateway listens."),
    ("--gateway-autorun", None, "gateway_autorun", "Let the gateway run the messages that it takes in."),
)


class Invocation(Struct):
    setup: Setup
    words: list[str]  # what follows the subcommand
    json: bool
    yes: bool


def _shell(given: Invocation, full_screen: bool, material: str = "") -> int:
    from neta.neo.cli.chat import run

    given.setup.surface, given.setup.personal = "chat", _by_a_person()
    return run(given.setup, full_screen, material)


def _by_a_person() -> bool:
    return "NETA_SOCKET" not in os.environ


def _piped_text() -> str:
    piped = sys.stdin.buffer.read(PROMPT_LIMIT + 1)
    if len(piped) > PROMPT_LIMIT:
        raise Refused(f"The prompt is over {PROMPT_LIMIT >> 20} MB. Put the material in a file, and name that.")
    return decode(piped)


def _run(given: Invocation) -> int:
    from neta.neo.cli.run import run

    prompt = " ".join(given.words)
    if prompt == "-" or not (given.words or sys.stdin.isatty()):
        prompt = _piped_text()
    if not prompt.strip():
        raise click.UsageError('There is no task. Give one: neo run "fix the failing test".')
    config = given.setup.load().config
    unlock_for_key(config, given.setup.keys)
    if config.ralph:
        from neta.neo.cli import ralph
        from neta.neo.ralph import plan

        return run_to_end(ralph.run, given.setup, plan.goal_plan(prompt), given.json)
    given.setup.personal = _by_a_person()
    return run_to_end(run, given.setup, prompt, given.json)


def _ralph(given: Invocation) -> int:
    from neta.neo.cli.ralph import ralph

    if given.words not in (["status"], ["stop"]):
        unlock_for_key(given.setup.load().config, given.setup.keys)
    return run_to_end(ralph, given.setup, " ".join(given.words), given.json)


def _gateway(given: Invocation) -> int:
    from neta.neo.gateway.daemon import serve

    if (config := given.setup.load().config).gateway_autorun:
        unlock_for_key(config, given.setup.keys)
    unlock_for_chat_tokens(config, given.setup.keys)
    return run_to_end(serve, given.setup)


def _acp(given: Invocation) -> int:
    from neta.neo.acp.server import serve

    given.setup.surface, given.setup.personal = "acp", _by_a_person()
    return run_to_end(serve, given.setup)


def _trust(given: Invocation) -> int:
    from neta.neo.cli.trust import review

    return review((given.setup.directory / given.setup.overrides.get("workspace", ".")).resolve(), given.yes)


def _setup(given: Invocation) -> int:
    from neta.neo.providers.choose import choose_provider

    return 0 if choose_provider() else 1


def _unlock(given: Invocation) -> int:
    unlock()
    return 0


def _lock(given: Invocation) -> int:
    print("The vault is locked." if let_go() else "The vault was not held open.")
    return 0


def _sessions(given: Invocation) -> int:
    from neta.neo.history.sessions import Sessions
    from neta.repo.layout import find_layout

    workspace = given.setup.load().workspace
    summaries = Sessions(find_layout(workspace)).summaries()
    if given.json:
        print(json.dumps({"sessions": [as_data(summary) for summary in summaries]}))
    else:
        lines = [
            f"{one.id}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(one.updated))}  {one.title}"
            for one in summaries
        ]
        print("\n".join(lines) or "There are no sessions here yet.")
    return 0


# name: (its words, what it does, its handler)
SUBCOMMANDS: dict[str, tuple[str, str, Callable[[Invocation], int]]] = {
    "run": ("PROMPT", "Do one task and exit; - reads the prompt from stdin.", _run),
    "ralph": ("GOAL|prd.json|status|stop", "Work without asking until the checks pass.", _ralph),
    "acp": ("", "Serve the Agent Client Protocol on stdio.", _acp),
    "sessions": ("", "List this repository's sessions.", _sessions),
    "setup": ("", "Choose a provider and a model.", _setup),
    "trust": ("", "Show, then allow, what this workspace's config asks for.", _trust),
    "unlock": ("", "Open the vault to the Neos under neta or an editor.", _unlock),
    "lock": ("", "Close it again.", _lock),
}


class _ListingSubcommands(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(f"{name} {words}", summary) for name, (words, summary, _) in SUBCOMMANDS.items()])
        super().format_options(ctx, formatter)


def _config_options(function: Callable[..., None]) -> Callable[..., None]:
    for flag, metavar, key, text in reversed(CONFIG_FLAGS):
        option = click.option(
            flag, key.replace(".", "__"), metavar=metavar, is_flag=not metavar, default=None, help=text
        )
        function = option(function)
    return function


_FILE = click.Path(path_type=Path)


@click.command(
    cls=_ListingSubcommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.argument("words", nargs=-1, metavar="[COMMAND | PROMPT]")
@_config_options
@click.option("--tui", is_flag=True, help="Open the full screen in place of the shell.")
@click.option("--config-file", type=_FILE, help="Use this in place of the workspace's config; it counts as trusted.")
@click.option("--agent", metavar="NAME", help="Replace the base prompt with the profile .neo/agents/NAME.md.")
@click.option("--continue", "-c", "latest", is_flag=True, help="Go on with this folder's latest session.")
@click.option("--resume-session", metavar="ID", help="Go on with a saved session.")
@click.option("--session-id", metavar="ID", help="Use exactly this session, starting it if it is new.")
@click.option("--prompt", metavar="TEXT", help="Open the shell with this first prompt.")
@click.option("--verify", metavar="COMMAND", multiple=True, help="Run the Ralph loop with this check; repeatable.")
@click.option("--gateway-daemon", is_flag=True, help="Take in messages from HTTP, Telegram or Slack, until ended.")
@click.option("--yes", "-y", is_flag=True, help="Act without asking.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--read-only", is_flag=True, help="Refuse every change; nothing in the session can lift this.")
@click.option("--instructions-file", type=_FILE, help="Append this file to the system prompt.")
@click.option("--mcp-config", type=_FILE, multiple=True, help="Add the MCP servers of this JSON file.")
@click.option("--no-agents", is_flag=True, help="Do not offer the agent tool.")
@click.option("--allow-exec", is_flag=True, help="Run neta_exec without asking.")
@click.option("--idle-command", metavar="COMMAND", help="Run after each turn; on exit code 2 its stderr starts a turn.")
@click.version_option(__version__, message="neo %(version)s")
def command(words: tuple[str, ...], **flags: Any) -> None:
    """Neo, a coding agent for any model. With no command it opens a shell, and sends the PROMPT if there is one."""
    given = Invocation(_setup_from(flags), list(words[1:]), flags["as_json"], flags["yes"])
    if flags["latest"] and (flags["gateway_daemon"] or (words and words[0] in SUBCOMMANDS.keys() - {"run"})):
        raise click.UsageError("--continue goes with the shell and with `neo run`.")
    if flags["gateway_daemon"]:
        if words:
            raise click.UsageError("--gateway-daemon takes no command.")
        sys.exit(_gateway(given))
    if not words:
        sys.exit(_shell(given, flags["tui"]))
    if flags["prompt"] is not None:
        raise click.UsageError("--prompt opens the shell, and takes no command. For one task: neo run PROMPT.")
    if words[0] not in SUBCOMMANDS:
        if _is_mistyped_command(words[0]):
            raise click.UsageError(f"{unknown('command', words[0], SUBCOMMANDS)} If it is a prompt, use --prompt.")
        if flags["as_json"]:
            raise click.UsageError("The shell prints no JSON. For one task: neo run PROMPT --json.")
        given.setup.first_prompt = " ".join(words)
        # As in `git diff | neo "review this"`, where a line of the input must never be taken for a command.
        sys.exit(_shell(given, flags["tui"], "" if sys.stdin.isatty() or flags["tui"] else _piped_text()))
    if flags["tui"]:
        raise click.UsageError("--tui takes no command. To open it with a prompt, use --prompt.")
    takes, _, handler = SUBCOMMANDS[words[0]]
    if given.words and not takes:
        raise click.UsageError(f"`neo {words[0]}` takes no arguments.")
    sys.exit(handler(given))


def _is_mistyped_command(word: str) -> bool:
    from difflib import get_close_matches

    shuffled = any(sorted(word) == sorted(name) for name in SUBCOMMANDS)
    return " " not in word and (shuffled or bool(get_close_matches(word, SUBCOMMANDS, cutoff=0.8)))


def _setup_from(flags: Json) -> Setup:
    overrides: Json = {"permissions": "auto"} if flags["yes"] else {}
    for _, _, key, _ in CONFIG_FLAGS:
        if value := flags[key.replace(".", "__")]:
            outer, _, inner = key.partition(".")
            overrides = merge(overrides, {outer: {inner: value} if inner else value})
    if "browser" in overrides:  # naming a browser on the command line is asking for it
        overrides["browser"]["enabled"] = True
    if flags["verify"]:  # and with `neo run` or the shell, asking for a check is asking for the loop
        overrides |= {"ralph_verify_commands": list(flags["verify"]), "ralph": True}
    if sum(bool(flags[name]) for name in ("latest", "resume_session", "session_id")) > 1:
        raise click.UsageError("Give only one of --continue, --resume-session and --session-id.")
    try:
        idle_command = shlex.split(flags["idle_command"] or "")
    except ValueError as error:
        raise click.UsageError(f"--idle-command: {error}.") from error
    return Setup(
        current_directory(),
        overrides=overrides,
        config_file=flags["config_file"] and flags["config_file"].absolute(),
        profile=flags["agent"],
        resume=flags["resume_session"],
        latest=flags["latest"],
        session_id=flags["session_id"],
        read_only=flags["read_only"],
        instructions_file=flags["instructions_file"],
        mcp_servers=[server for file in flags["mcp_config"] for server in read_mcp_file(file)],
        agents=not flags["no_agents"],
        allow_exec=flags["allow_exec"],
        idle_command=idle_command,
        first_prompt=flags["prompt"],
    )
