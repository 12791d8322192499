"""The gateway_route tool."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from neta.neo.config.routing import Envelope, route
from neta.neo.tools.base import Action, tool

if TYPE_CHECKING:
    from neta.neo.core.conversation import Conversation


def _prepare(envelope: Envelope, conversation: "Conversation") -> Action:
    async def run() -> str:
        return json.dumps(asdict(route(conversation.config.gateway, envelope)))

    return Action(f"gateway_route {envelope}", run, "none", "read")


GATEWAY_ROUTE = tool(
    "gateway_route",
    "Show the agent and session that the gateway gives a message from this place. It sends nothing.",
    Envelope,
    _prepare,
    parallel=True,
)
