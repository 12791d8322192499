"""An agent's own process. Its orders come on stdin, since they may hold a key; its result goes to stdout."""

import asyncio
import json
import sys
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base import schema
from neta.neo.base.events import Unattended
from neta.neo.base.schema import Json, as_data
from neta.neo.base.signals import ENDING, on_signals
from neta.neo.core.setup import Setup
from neta.neo.prompt.library import Skill
from neta.neo.prompt.memory import MemoryFiles
from neta.neo.providers.prices import as_json, total


class Orders(Struct):
    """What the worktree may lack is lent, not copied: a copy would end up in the agent's commits."""

    prompt: str
    session: str
    config: Json
    key: str | None
    standing: str  # for the system prompt
    skills: list[Skill]
    instructions: list[str]
    notes: list[str]


class AgentReport(Struct):
    stop: str
    text: str
    problem: str
    usage: Json | None = None


async def _work(orders: Orders) -> AgentReport:
    setup = Setup(Path.cwd(), overrides=orders.config, session_id=orders.session, agents=False)
    setup.keys.sources.append(lambda provider: orders.key)
    async with open_conversation(setup) as conversation:
        conversation.built_in_skills += orders.skills
        known = {text for _, text in conversation.library.instructions}
        known |= {note.text for note in MemoryFiles(conversation.layout.root).notes([])}
        lent = [f"# Instructions from the user's checkout\n{text}" for text in orders.instructions if text not in known]
        if notes := [f"- {note}" for note in orders.notes if note not in known]:
            lent.append("\n".join(["# Memory of the project", *notes]))
        conversation.sections.append(lambda: "\n\n".join([*lent, orders.standing]))
        with on_signals(conversation.cancel, *ENDING):
            outcome = await conversation.ask(orders.prompt, Unattended())
        return AgentReport(outcome.stop, outcome.text, outcome.problem, as_json(total(conversation.session.spent)))


def main() -> None:
    try:
        result = asyncio.run(_work(schema.build(Orders, json.loads(sys.stdin.buffer.readline()))))
    except Refused as error:
        result = AgentReport("error", "", str(error))
    print(json.dumps(as_data(result)), flush=True)


if __name__ == "__main__":
    main()
