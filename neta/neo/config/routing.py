"""Which agent and which session a message belongs to. No I/O, and no model has a say."""

import hashlib
import re
from urllib.parse import quote, urlsplit

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.neo.config.model import Binding, Gateway, PeerKind, Slack, Telegram

ID_LIMIT = 256
_ROOMS = ("group", "channel")
_ESCAPED = re.compile(r"[%:\s\x00-\x1f\x7f-\x9f]")


class Envelope(Struct):
    channel: str
    peer_kind: PeerKind
    peer_id: str | int | None = None
    account_id: str | int | None = None
    thread_id: str | int | None = None

    def __post_init__(self) -> None:
        self.peer_id = identifier("peer_id", self.peer_id)
        self.account_id = identifier("account_id", self.account_id)
        self.thread_id = identifier("thread_id", self.thread_id)
        if not identifier("channel", self.channel):
            raise Refused("channel is empty. Name the transport, such as slack.")
        if self.peer_kind in _ROOMS and not self.peer_id:
            raise Refused(f"peer_id is required when peer_kind is {self.peer_kind}: it tells the rooms apart.")

    def __str__(self) -> str:
        words = (self.channel, self.peer_kind, self.peer_id, self.thread_id and "thread", self.thread_id)
        return " ".join(_escaped(word) for word in words if word)


class Route(Struct, frozen=True):
    agent_id: str
    session_key: str
    session_id: str


def identifier(name: str, value: str | int | None) -> str | None:
    """7 and "7" are the same id, and an empty one is none."""
    text = "" if value is None else str(value)
    if len(text) > ID_LIMIT:
        raise Refused(f"{name} is over the limit of {ID_LIMIT} characters. Send a shorter id.")
    if encodable(text) != text:
        raise Refused(f"{name} is not valid Unicode. Send it as UTF-8.")
    return text or None


def binding_for(gateway: Gateway, envelope: Envelope) -> Binding | None:
    return next((binding for binding in gateway.bindings if _matches(binding, envelope)), None)


def route(gateway: Gateway, envelope: Envelope) -> Route:
    binding = binding_for(gateway, envelope)
    agent = binding.agent_id if binding else gateway.default_agent
    place = [envelope.channel, envelope.peer_kind, envelope.peer_id] if envelope.peer_kind in _ROOMS else ["main"]
    thread = ["thread", envelope.thread_id] if envelope.thread_id else []
    key = ":".join(map(_escaped, ["agent", agent, *place, *thread]))
    return Route(agent, key, f"gw-{hashlib.sha256(key.encode()).hexdigest()[:24]}")


def check_bindings(gateway: Gateway) -> None:
    """Refuse what would otherwise fail only when a message arrives."""
    if not identifier("gateway.default_agent", gateway.default_agent):
        raise Refused("gateway.default_agent is empty. Name an agent, such as main.")
    for number, binding in enumerate(gateway.bindings):
        name = f"gateway.bindings[{number}]"
        if not (identifier(f"{name}.agent_id", binding.agent_id) and binding.channel):
            raise Refused(f"{name} needs an agent_id and a channel that are not empty.")
        if binding.webhook and not webhook_host(binding.webhook):
            raise Refused(f"{name}.webhook is not a web address. Give one such as https://HOST/PATH.")
        if binding.repository and binding.channel.lower() not in ("telegram", "slack"):
            raise Refused(f"{name}.repository works only with the channels telegram and slack. Take it out.")
        if (binding.leader or binding.hold) and not binding.repository:
            raise Refused(f"{name} has leader or hold, which are for a team. Add its repository.")
    for service, settings in chat_settings(gateway).items():
        if not webhook_host(settings.base_url):
            raise Refused(f"gateway.{service}.base_url is not a web address. Give one such as https://HOST.")


def chat_settings(gateway: Gateway) -> dict[str, Telegram | Slack]:
    services: dict[str, Telegram | Slack | None] = {"telegram": gateway.telegram, "slack": gateway.slack}
    return {name: settings for name, settings in services.items() if settings}


def webhook_host(url: str) -> str | None:
    """All of a webhook that may be shown: its path is often its secret."""
    try:
        parts = urlsplit(url)
        return parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
    except ValueError:
        return None


def _matches(binding: Binding, envelope: Envelope) -> bool:
    wanted = (binding.account_id, binding.peer_kind, binding.peer_id)
    given = (envelope.account_id, envelope.peer_kind, envelope.peer_id)
    return binding.channel.lower() == envelope.channel.lower() and all(
        want is None or str(want) == have for want, have in zip(wanted, given, strict=True)
    )


def _escaped(part: object) -> str:
    """With its colons escaped, no id can pass for two parts of a key."""
    return _ESCAPED.sub(lambda found: quote(found[0], safe=""), str(part))
