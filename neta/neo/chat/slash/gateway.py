"""/gateway."""

import shlex
from contextlib import closing

from neta.base.errors import Refused
from neta.base.text import count, one_line, unknown
from neta.neo.base import schema
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.config.model import Binding
from neta.neo.config.routing import Envelope, route, webhook_host
from neta.neo.core.conversation import Conversation

_ROUTE_USAGE = "Usage: /gateway route CHANNEL main|direct|group|channel [PEER [THREAD]] [--account ID]"
_OPTIONS = {"--account": "account_id", "--thread": "thread_id"}
SESSIONS_SHOWN = 50


def _show(conversation: Conversation, words: list[str]) -> str:
    from neta.neo.gateway.records import daemon_lease

    config = conversation.config
    holder = daemon_lease(conversation.layout).holder()
    bindings = [f"  {number}. {_binding(one)}" for number, one in enumerate(config.gateway.bindings, 1)]
    return "\n".join(
        [
            f"Daemon: {f'running in {holder}' if holder else 'not running; start it with `neo --gateway-daemon`'}",
            f"Config: address {config.gateway_bind}, autorun {'on' if config.gateway_autorun else 'off'}, "
            f"gateway_route tool {'on' if config.gateway.enabled else 'off'}",
            "Bindings, of which the first that matches wins:" if bindings else "Bindings: none",
            *bindings,
            f"Default agent: {config.gateway.default_agent}",
        ]
    )


def _binding(binding: Binding) -> str:
    matchers = {"account": binding.account_id, "kind": binding.peer_kind, "peer": binding.peer_id}
    place = "".join(f", {name} {value}" for name, value in matchers.items() if value is not None)
    webhook = f" (replies go to {webhook_host(binding.webhook) or 'a faulty address'})" if binding.webhook else ""
    team = f" (a team in {binding.repository})" if binding.repository else ""
    return one_line(f"{binding.channel}{place} → {binding.agent_id}{team}{webhook}", 400)


def _route(conversation: Conversation, words: list[str]) -> str:
    given, unplaced, rest = {}, ["channel", "peer_kind", "peer_id", "thread_id"], iter(words)
    for word in rest:
        if word in _OPTIONS:
            given[_OPTIONS[word]] = next(rest, "")
        elif unplaced and not word.startswith("--"):
            given[unplaced.pop(0)] = word
        else:
            raise Refused(_ROUTE_USAGE)
    if "peer_kind" not in given or "" in given.values():
        raise Refused(_ROUTE_USAGE)
    found = route(conversation.config.gateway, schema.parse(Envelope, given, "/gateway route"))
    return f"Agent:       {found.agent_id}\nSession key: {found.session_key}\nSession:     {found.session_id}"


def _sessions(conversation: Conversation, words: list[str]) -> str:
    from neta.neo.gateway.records import GatewayStore, gateway_folder

    rows = []
    if records := GatewayStore.to_read(gateway_folder(conversation.layout)):
        with closing(records):
            rows = sorted(records.sessions(), key=lambda row: -row["updated"])
    lines = [f"{row['session_id']}  {row['session_key']}  {count(row['messages'], 'message')}" for row in rows]
    older = [f"… and {len(lines) - SESSIONS_SHOWN:,} older ones."] if len(lines) > SESSIONS_SHOWN else []
    return "\n".join(lines[:SESSIONS_SHOWN] + older) or "The gateway has taken in no message here."


_VERBS = {"show": _show, "route": _route, "sessions": _sessions}


async def _gateway(chat: Chat, rest: str) -> None:
    try:
        verb, *words = shlex.split(rest) or ["show"]
    except ValueError as error:
        raise Refused(f"/gateway: {error}. Close the quote.") from error
    if verb.lower() not in _VERBS:
        raise Refused(unknown("/gateway command", verb, _VERBS))
    chat.screen.say(_VERBS[verb.lower()](chat.conversation, words))


COMMANDS = (
    SlashCommand("gateway", "[show|route …|sessions]", "Inspect the gateway's routing", _gateway, lambda chat: _VERBS),
)
