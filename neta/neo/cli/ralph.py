"""`neo ralph`, and `neo run` with `--ralph`."""

import json
import sys

import anyio

from neta.base.text import plain
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.signals import ENDING, INTERRUPTED, on_signals
from neta.neo.core.conversation import Conversation
from neta.neo.core.printer import Printer
from neta.neo.core.setup import Setup
from neta.neo.providers.prices import as_json, total
from neta.neo.ralph import status
from neta.neo.ralph.loop import Loop, Report
from neta.neo.ralph.plan import Plan, read_plan


async def ralph(setup: Setup, words: str, as_document: bool) -> int:
    if words in ("status", "stop"):
        loaded = setup.load()
        stopped = await status.stop(loaded.workspace) if words == "stop" else None
        if as_document:
            print(json.dumps(status.status(loaded.workspace, loaded.config)))
        else:
            print(stopped or status.described(loaded.workspace, loaded.config))
        return 0
    return await run(setup, read_plan(words, setup.directory), as_document, unasked=True)


async def run(setup: Setup, plan: Plan, as_document: bool, unasked: bool = False) -> int:
    starting, loop = anyio.CancelScope(), None
    with on_signals(lambda: loop.stop() if loop else starting.cancel(), *ENDING), starting:
        async with open_conversation(setup) as conversation:
            _prepare(conversation, unasked)
            loop = Loop(conversation, plan, Printer(), _progress)
            report = await loop.run()
            _print(report, as_document)
        return {"passed": 0, "stopped": INTERRUPTED}.get(report.state, 1)
    return INTERRUPTED


def _prepare(conversation: Conversation, unasked: bool) -> None:
    if unasked and conversation.permissions.mode == "ask":
        conversation.permissions.set_mode("auto")
    for warning in conversation.take_warnings():
        _progress(warning)


def _progress(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def _print(report: Report, as_document: bool) -> None:
    if not as_document:
        print(plain(f"{report.text.strip()}\n\n{report}").lstrip("\n"), flush=True)
        return
    passed = report.state == "passed"
    document = {
        "session": report.session,
        "result": report.text,
        "stop": "done" if passed else report.state,
        "usage": as_json(total(report.spent)),
        "error": None if passed else report.message,
        "state": report.state,
        "iterations": report.iterations,
        "warnings": report.warnings,
    }
    print(json.dumps(document), flush=True)
