"""The agent tool. It loads with every chat, so the rest of the package is imported only when it is called."""

from typing import Annotated, Literal

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.base.actions import Action, Effect
from neta.neo.base.schema import about
from neta.neo.core.conversation import Conversation
from neta.neo.tools.base import Tool, tool
from neta.neo.tools.context import ToolContext

LONGEST_WAIT = 3600
Verb = Literal["spawn", "list", "read", "wait", "diff", "send", "stop", "merge", "remove"]
_LOOKING = ("list", "read", "wait", "diff")
_DESCRIPTION = "Run other agents in the background, each in its own git worktree, and bring their work home."
_GUIDANCE = (
    "Spawn an agent only for a sizeable task that can go on beside yours. It starts from the last commit and knows "
    "nothing of this conversation, so give it a whole brief. Wait for it, check its diff, then merge and remove it."
)


class AgentAction(Struct):
    action: Verb
    name: Annotated[str, about("The agent; optional for spawn")] | None = None
    task: Annotated[str, about("For spawn and send")] = ""
    timeout_seconds: Annotated[float, about("For wait; default 600", least=0)] = 600


async def carry_out(order: AgentAction, conversation: Conversation) -> str:
    from neta.neo.agents.agents import Agents

    agents = Agents(conversation)
    if order.action == "spawn":
        return await agents.spawn(order.task, order.name or None)
    if order.action == "list":
        return await agents.overview()
    if not order.name:
        raise Refused(f"{order.action} needs an agent's name; list shows them.")
    if order.action == "send":
        return await agents.send(order.name, order.task)
    if order.action == "wait":
        return await agents.wait(order.name, min(order.timeout_seconds, LONGEST_WAIT))
    by_name = {
        "read": agents.read,
        "diff": agents.diff,
        "stop": agents.stop,
        "merge": agents.merge,
        "remove": agents.remove,
    }
    return await by_name[order.action](order.name)


def agent_tools(conversation: Conversation) -> list[Tool]:
    """The tool, if this conversation may have it."""

    def prepare(order: AgentAction, context: ToolContext) -> Action:
        title = " ".join(filter(None, ("agent", order.action, order.name)))
        if order.action in ("spawn", "send"):
            title += f", to act in its worktree without asking: {order.task}"
        effect: Effect = "none" if order.action in _LOOKING else "change"
        return Action(title, lambda: carry_out(order, conversation), effect, grant=order.action)

    if not conversation.setup.agents or conversation.permissions.locked:
        return []
    return [tool("agent", _DESCRIPTION, AgentAction, prepare, guidance=_GUIDANCE)]
