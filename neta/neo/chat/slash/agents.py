"""/agents."""

from typing import get_args

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.agents.tool import AgentAction, Verb, carry_out
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.words import first

_VERBS: dict[str, Verb] = {verb: verb for verb in get_args(Verb)}


def _order(line: str) -> AgentAction:
    word, rest = first(line or "list")
    if not (verb := _VERBS.get(word.lower())):
        raise Refused(f"{unknown('/agents command', word, _VERBS)} To start one: /agents spawn TASK.")
    if verb == "spawn":
        flag, after_flag = first(rest)
        return AgentAction(verb, *first(after_flag)) if flag == "--name" else AgentAction(verb, task=rest)
    name, task = first(rest)
    if task and verb != "send":
        raise Refused(f"/agents {verb} takes one name, and nothing more.")
    return AgentAction(verb, name, task)


async def _agents(chat: Chat, rest: str) -> None:
    if not chat.conversation.setup.agents:
        raise Refused(
            "Worktree agents are off in this session (--no-agents). Under neta, delegate to a worker instead."
        )
    chat.screen.say(await carry_out(_order(rest), chat.conversation))


COMMANDS = (
    SlashCommand(
        "agents", "[list|spawn TASK|read NAME|…]", "Run agents in git worktrees", _agents, lambda chat: _VERBS
    ),
)
