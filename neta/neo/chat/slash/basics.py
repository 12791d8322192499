"""Help, and the commands that show or change a setting."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.schema import as_data
from neta.neo.chat import status
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.words import first, unquoted, verb
from neta.neo.config.load import save_user_config
from neta.neo.config.model import MODES, Effort
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.tools.permissions import Permissions

MOST_STOPS = 4  # the least that any provider takes
_THINKING = ("on", "off", "auto", "show", "hide", *get_args(Effort))
_STOP = ("list", "add", "remove", "clear")
_MODES = {
    "read-only": "changes are refused",
    "ask": "you approve each change",
    "auto": "changes are made without asking",
}


def reference(chat: Chat) -> dict[str, list[tuple[str, str]]]:
    """Every command under its heading."""
    sections: dict[str, list[tuple[str, str]]] = {"Commands": [], "Phases and skills": []}
    for name, command in chat.commands().items():
        sections["Commands" if name in chat.built_in else "Phases and skills"].append((f"/{name}", command.summary))
    return {heading: rows for heading, rows in sections.items() if rows}


async def _help(chat: Chat, rest: str) -> None:
    if rest:
        command = chat.commands().get(rest.removeprefix("/"))
        if command is None:
            raise Refused(f"There is no command {one_line(rest, 60)}. /help lists them.")
        chat.screen.say(f"/{command.name} {command.usage}\n{command.summary}")
        return
    for heading, rows in reference(chat).items():
        chat.screen.table(rows, heading)
    if chat.screen.interactive:
        chat.screen.table(status.KEYS, "Keys")
    chat.screen.say("/help NAME shows what a command takes.")


async def _config(chat: Chat, rest: str) -> None:
    conversation = chat.conversation
    if verb(rest, ("show", "save"), "show")[0] == "save":
        file = save_user_config(chat.live_settings(), PROVIDERS)
        chat.screen.say(f"Saved the provider, the model, thinking, stop sequences and active skills in {file}.")
        return
    mode = conversation.permissions.mode
    now = {"permissions": mode, "autonomous": mode == "auto", "workspace": str(conversation.workspace.root)}
    chat.screen.table(list(_flattened(as_data(conversation.config) | now)))
    chat.screen.say(f"Read from: {', '.join(map(str, conversation.config_files)) or 'no file'}.")


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value and key != "phases":
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, json.dumps(_masked(value), ensure_ascii=False)


def _masked(value: Any, key: str = "") -> Any:
    """People share screens, and these are the places where a config holds secrets."""
    if value and key in ("env", "args", "webhook"):
        return "•••"
    if isinstance(value, dict):
        return {name: _masked(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner) for inner in value]
    return status.without_login(value) if isinstance(value, str) else value


async def _permissions(chat: Chat, rest: str) -> None:
    permissions = chat.conversation.permissions
    word, which = first(rest)
    if word == "forget":
        _forget(permissions, which)
    elif rest and rest not in ("show", "status"):
        permissions.set_mode(rest.lower())
    chat.screen.say(f"Permissions: {status.mode(chat.conversation)}; {_MODES[permissions.mode]}.")
    rows = [(str(number), f"{grant} · {where}") for number, (grant, where) in enumerate(permissions.granted(), 1)]
    if rows:
        chat.screen.table(rows, "Allowed without asking; /permissions forget N|all")


def _forget(permissions: Permissions, which: str) -> None:
    grants = {str(number): grant for number, (grant, _) in enumerate(permissions.granted(), 1)}
    if which != "all" and which not in grants:
        raise Refused("Give a number that /permissions shows, or all: /permissions forget 1")
    permissions.forget(list(grants.values()) if which == "all" else [grants[which]])


async def _thinking(chat: Chat, rest: str) -> None:
    config = chat.conversation.config
    word = verb(rest, _THINKING, "")[0]
    if word in ("show", "hide"):
        config.show_thinking = word == "show"
    elif word:
        config.thinking = None if word == "auto" else word != "off"
        config.reasoning_effort = next((effort for effort in get_args(Effort) if effort == word), None)
    state = {True: "on", False: "off", None: "left to the model"}[config.thinking]
    effort = f", at {config.reasoning_effort} effort" if config.reasoning_effort else ""
    chat.screen.say(f"Thinking is {state}{effort}, and {'shown' if config.show_thinking else 'hidden'}.")


async def _stop(chat: Chat, rest: str) -> None:
    config = chat.conversation.config
    action, text = verb(rest, _STOP, "list")
    stop = re.sub(r"\\[nt\\]", lambda found: json.loads(f'"{found[0]}"'), unquoted(text))
    if action == "add" and stop not in config.stop_sequences:
        if not stop.strip():
            raise Refused("A stop sequence needs more than blanks. Give it: /stop add TEXT")
        if len(config.stop_sequences) >= MOST_STOPS:
            raise Refused(f"Providers take {MOST_STOPS} stop sequences at most. Remove one first.")
        config.stop_sequences = [*config.stop_sequences, stop]
    elif action == "remove":
        if stop not in config.stop_sequences:
            raise Refused(f"{stop!r} is not a stop sequence. /stop lists them.")
        config.stop_sequences = [one for one in config.stop_sequences if one != stop]
    elif action == "clear":
        config.stop_sequences = []
    chat.screen.say(f"Stop sequences: {', '.join(map(repr, config.stop_sequences)) or 'none'}.")


async def _tools(chat: Chat, rest: str) -> None:
    chat.screen.table([(tool.name, one_line(tool.description, 160)) for tool in chat.conversation.tools])


async def _exit(chat: Chat, rest: str) -> None:
    chat.leaving = True


COMMANDS = (
    SlashCommand(
        "help", "[NAME]", "List the commands, or explain one", _help, lambda chat: chat.commands(), mid_turn=True
    ),
    SlashCommand("config", "[save]", "Show the settings in force, or keep your changes", _config, lambda _: ["save"]),
    SlashCommand(
        "permissions",
        f"[{'|'.join(MODES)} | forget N|all]",
        "Show or set how changes are approved, and what needs no asking",
        _permissions,
        lambda _: [*MODES, "forget"],
        mid_turn=True,
    ),
    SlashCommand(
        "thinking",
        f"[{'|'.join(_THINKING)}]",
        "Turn reasoning on or off; show or hide it",
        _thinking,
        lambda _: _THINKING,
    ),
    SlashCommand(
        "stop", "[add TEXT | remove TEXT | clear]", "Manage the texts that end a reply", _stop, lambda _: _STOP
    ),
    SlashCommand("tools", "", "List the model's tools", _tools, mid_turn=True),
    SlashCommand("exit", "", "Leave; the session is kept", _exit),
    SlashCommand("quit", "", "The same as /exit", _exit),
)
