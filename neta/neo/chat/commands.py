"""The one table of slash commands. It serves the shell, the full screen, completion and /help."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neta.neo.chat.chat import Chat

# Each has a COMMANDS sequence. They load with the shell, so they import their slow parts inside their handlers.
_OWN = ("basics", "providers", "sessions", "files", "programs", "prompt_sections", "web", "vault", "schedules")
MODULES = (
    *(f"neta.neo.chat.slash.{name}" for name in _OWN),
    "neta.neo.chat.slash.ralph",
    "neta.neo.chat.slash.agents",
    "neta.neo.chat.slash.gateway",
)


@dataclass
class Command:
    name: str  # without the slash
    usage: str  # what may follow the name
    summary: str
    run: Callable[["Chat", str], Awaitable[None]]  # gets the rest of the line; raises Refused
    choices: Callable[["Chat"], Iterable[str]] = lambda chat: ()  # completions of its first word
    secret: bool = False  # its line may hold a secret: see history.withheld


@cache
def built_in() -> dict[str, Command]:
    return {command.name: command for module in MODULES for command in import_module(module).COMMANDS}


def table(chat: "Chat") -> dict[str, Command]:
    """Skills and phases are commands too, but never replace a built-in one."""
    library = chat.conversation.library
    prompts = {skill.name: skill.description for skill in library.skills.values()}
    prompts |= {name: phase.description for name, phase in library.phases.items()}
    commands = built_in()
    return commands | {name: _prompting(name, summary) for name, summary in prompts.items() if name not in commands}


def _prompting(name: str, summary: str) -> Command:
    async def run(chat: "Chat", rest: str) -> None:
        await chat.prompt(f"/{name} {rest}".strip())

    return Command(name, "[TEXT]", summary, run)
