"""Reports one turn to an ACP client, and asks it for permission."""

from contextlib import suppress

from neta.acp.peer import Disconnected, Peer, RpcError, as_object
from neta.neo.acp import content
from neta.neo.base.actions import Action
from neta.neo.base.events import (
    Answer,
    Event,
    Replied,
    Retrying,
    Text,
    Thinking,
    ToolFinished,
    ToolProgress,
    ToolStarted,
)
from neta.neo.base.messages import ToolUse, interrupted
from neta.neo.base.schema import Json
from neta.neo.core.conversation import Conversation
from neta.neo.core.printer import progress_line
from neta.neo.providers.prices import total
from neta.neo.tools.permissions import Offer

_ANSWERS: dict[str, Answer] = {"once": "once", "always": "always", "project": "project"}


async def send_update(peer: Peer, session: str, update: Json) -> None:
    with suppress(Disconnected):  # the server is ending, and the turn with it
        await peer.notify("session/update", {"sessionId": session, "update": update})


def _options(offer: Offer) -> list[Json]:
    project = {"optionId": "project", "name": f"Allow {offer} in this project", "kind": "allow_always"}
    return [
        {"optionId": "once", "name": "Allow", "kind": "allow_once"},
        {"optionId": "always", "name": f"Allow {offer} for this session", "kind": "allow_always"},
        {"optionId": "no", "name": "Reject", "kind": "reject_once"},
        *([project] if offer.lasting else []),
    ]


class AcpWatcher:
    def __init__(self, peer: Peer, conversation: Conversation) -> None:
        self._peer, self._conversation = peer, conversation
        self._running: dict[str, ToolStarted] = {}
        self._mid_reply = False

    async def show(self, event: Event) -> None:
        match event:
            case Text():
                self._mid_reply = True
                await self._send(content.chunk("agent_message", event.text))
            case Thinking():
                await self._send(content.chunk("agent_thought", event.text))
            case Replied():
                self._mid_reply = False
                await self._send(self._usage())
            case ToolStarted():
                self._running[event.call.id] = event
                described = content.tool_call(event.call, event.action)
                await self._send({"sessionUpdate": "tool_call", **described, "status": "in_progress"})
            case ToolFinished():
                action = self._running.pop(event.call.id).action
                shows_diff = bool(action and action.diff) and not event.result.failed
                await self._send(content.tool_result(event.call.id, event.result, shows_diff))
            case ToolProgress():
                pass
            case Retrying() if self._mid_reply:  # the protocol cannot take text back
                self._mid_reply = False
                await self._send(content.chunk("agent_message", "\n\n[The reply broke off, and starts again.]\n\n"))
            case _:
                # As a thought, so that a client which takes the message for the result does not get it mixed in.
                await self._send(content.chunk("agent_thought", f"[{progress_line(event)}]\n"))

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        params = {
            "sessionId": self._conversation.session.id,
            "toolCall": content.tool_call(call, action),
            "options": _options(self._conversation.permissions.offer(call, action)),
        }
        try:
            outcome = as_object((await self._peer.request("session/request_permission", params)).get("outcome"))
        except (RpcError, Disconnected):
            return "nobody"
        if outcome.get("outcome") == "cancelled":
            self._conversation.cancel()
        return _ANSWERS.get(str(outcome.get("optionId")), "no") if outcome.get("outcome") == "selected" else "no"

    async def finish(self) -> None:
        """Close the calls that a cancellation left open."""
        for started in self._running.values():
            await self._send(content.tool_result(started.call.id, interrupted(started.call)))

    def _usage(self) -> Json:
        conversation = self._conversation
        update = {"sessionUpdate": "usage_update", "used": conversation.context_used, "size": conversation.context_size}
        usd = total(conversation.session.spent).usd
        return update if usd is None else update | {"cost": {"amount": usd, "currency": "USD"}}

    async def _send(self, update: Json) -> None:
        await send_update(self._peer, self._conversation.session.id, update)
