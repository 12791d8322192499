"""`neo run`: one task, unattended."""

import json
import sys

import anyio

from neta.base.text import plain
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.signals import ENDING, INTERRUPTED, on_signals
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.printer import Printer
from neta.neo.core.setup import Setup
from neta.neo.providers.prices import as_json, total


async def run(setup: Setup, prompt: str, as_document: bool) -> int:
    starting = anyio.CancelScope()
    conversation = None
    with on_signals(lambda: conversation.cancel() if conversation else starting.cancel(), *ENDING), starting:
        async with open_conversation(setup) as conversation:
            conversation.processes.get_ready()
            outcome = await conversation.ask(prompt, Printer())
            _report(outcome, conversation.session.id, as_document)
        return 0 if outcome.stop == "done" else INTERRUPTED if outcome.stop == "cancelled" else 1
    return INTERRUPTED


def _report(outcome: TurnOutcome, session: str, as_document: bool) -> None:
    if as_document:
        usage = as_json(total(outcome.spent))
        document = {"session": session, "result": outcome.text, "stop": outcome.stop, "usage": usage}
        print(json.dumps(document | {"error": outcome.problem or None}), flush=True)
    elif outcome.text.strip():
        print(plain(outcome.text).strip("\n"), flush=True)
    if outcome.problem:
        print(f"neo: {plain(outcome.problem)}\nResume with: neo --resume-session {session}", file=sys.stderr)
