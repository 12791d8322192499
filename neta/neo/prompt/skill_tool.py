"""The tool with which the model loads a skill."""

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.actions import Action
from neta.neo.prompt.library import Library, rendered
from neta.neo.tools.base import Tool, ToolRegistry, tool
from neta.neo.tools.context import ToolContext

NAME = "skill"


class LoadSkill(Struct):
    name: str


def offer_skills(tools: ToolRegistry, library: Library) -> None:
    """The tool costs nothing where there is no skill to load."""
    if library.loadable:
        tools.add([_skill_tool(library)])
    else:
        tools.remove(NAME)


def _skill_tool(library: Library) -> Tool:
    def prepare(arguments: LoadSkill, context: ToolContext) -> Action:
        name = arguments.name.strip().lstrip("$/")
        if name not in library.loadable:
            known = name in library.skills
            raise Refused(f"Only the user can invoke {name}." if known else unknown("skill", name, library.loadable))

        async def run() -> str:
            return rendered(library.skills[name])

        return Action(f"skill {name}", run, "none", "read")

    description = "Load one of the listed skills. Do so first whenever one fits the task, and follow it."
    return tool(NAME, description, LoadSkill, prepare, parallel=True)
