"""The checklist that a person sees while the model works. Each call holds all of it, so the session is its store."""

from typing import Literal

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.actions import Action
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext

MOST_STEPS = 30
MARKS = {"pending": "☐", "active": "▸", "done": "☒", "skipped": "–"}


class Step(Struct):
    text: str
    status: Literal["pending", "active", "done", "skipped"] = "pending"


class Checklist(Struct):
    steps: list[Step]


def _prepare(arguments: Checklist, context: ToolContext) -> Action:
    steps = arguments.steps
    if len(steps) > MOST_STEPS:
        raise Refused(f"A checklist has at most {MOST_STEPS} steps. Group them.")

    async def run() -> str:
        return "\n".join(f"{MARKS[step.status]} {one_line(step.text)}" for step in steps) or "The checklist is empty."

    finished = sum(step.status in ("done", "skipped") for step in steps)
    return Action(f"workflow {finished}/{len(steps)}", run, "none", "think")


WORKFLOW = tool(
    "workflow",
    "Show the user a checklist. Each call replaces the whole list.",
    Checklist,
    _prepare,
    guidance="# Checklist\nFor work of three steps or more, keep a checklist with the workflow tool: set it before "
    "you start, keep one step active, and mark a step done only once it is.",
)
