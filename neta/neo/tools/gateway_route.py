"""The gateway_route tool."""

import json

from neta.neo.base.actions import Action
from neta.neo.base.schema import as_data
from neta.neo.config.routing import Envelope, route
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext


def _prepare(envelope: Envelope, context: ToolContext) -> Action:
    async def run() -> str:
        return json.dumps(as_data(route(context.config.gateway, envelope)))

    return Action(f"gateway_route {envelope}", run, "none", "read")


GATEWAY_ROUTE = tool(
    "gateway_route",
    "Show the agent and session that the gateway gives a message from this place. It sends nothing.",
    Envelope,
    _prepare,
    parallel=True,
)
