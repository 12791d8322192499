"""The client's side of one ACP conversation."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import anyio

from neta import __version__
from neta.acp.peer import PROTOCOL_VERSION, Disconnected, Json, Peer, RpcError, as_object
from neta.base.errors import Refused
from neta.base.text import one_line

REPLAY_QUIET_SECONDS = 0.3
REPLAY_START_SECONDS = 1.0
REPLAY_SECONDS = 10
_OPTION_IDS = {"model": ("model",), "thought_level": ("effort", "reasoning_effort"), "mode": ("mode",)}


@dataclass(frozen=True)
class Choice:
    id: str
    description: str = ""


def split_model(model: str) -> tuple[str, str | None]:
    """`name[effort]` as its two parts."""
    found = re.fullmatch(r"(.+)\[([A-Za-z]+)\]", model)
    return (found[1], found[2]) if found else (model, None)


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


class AcpClient:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._hello: Json = {}
        self._session: Json = {}
        self.conversation = ""
        self.cancelled = False  # by us, since the latest prompt
        self._history_at: float | None = None  # when a part of the conversation last came

    async def initialize(self, remarks_apart: bool = False) -> None:
        capabilities = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        self._hello = await self._peer.request(
            "initialize",
            {
                "protocolVersion": PROTOCOL_VERSION,
                "clientCapabilities": capabilities | ({"session": {"notices": {}}} if remarks_apart else {}),
                "clientInfo": {"name": "neta", "version": __version__},
            },
        )
        if (version := self._hello.get("protocolVersion")) != PROTOCOL_VERSION:
            raise Refused(f"It speaks ACP version {version!r}; neta speaks {PROTOCOL_VERSION}. Upgrade the older one.")

    @property
    def steerable(self) -> bool:
        return bool(as_object(as_object(self._hello.get("_meta")).get("steering")).get("supported"))

    async def begin(self, params: Json) -> None:
        self._session = await self._peer.request("session/new", params)
        self.conversation = self._session.get("sessionId", "")
        if not (isinstance(self.conversation, str) and re.fullmatch(r"\w[!-~]{0,255}", self.conversation)):
            raise Refused("It answered session/new without a usable session id. Check that it speaks ACP.")

    async def resume(self, conversation: str, params: Json) -> None:
        capabilities = as_object(self._hello.get("agentCapabilities"))
        if as_object(capabilities.get("sessionCapabilities")).get("resume") not in (None, False):
            method = "session/resume"
        elif capabilities.get("loadSession"):
            method = "session/load"
        else:
            raise Refused("This agent cannot reopen a conversation. Delegate a new worker instead.")
        self.conversation = conversation
        self._session = await self.request(method, params)
        if method == "session/load" or self._history_at:
            await self._outwait_replay()

    async def _outwait_replay(self) -> None:
        """The history should come before the reply. Some agents send it after, where it would pass for a new answer."""
        with anyio.move_on_after(REPLAY_SECONDS):
            # An agent that does one thing at a time answers this, if only with an error, once it has replayed all.
            with anyio.move_on_after(2 * REPLAY_START_SECONDS), suppress(RpcError):
                await self.request("_neta/ping", {})
            await anyio.sleep(REPLAY_QUIET_SECONDS if self._history_at else REPLAY_START_SECONDS)
            while self._history_at and (left := self._history_at + REPLAY_QUIET_SECONDS - time.monotonic()) > 0:
                await anyio.sleep(left)

    async def request(self, method: str, params: Json) -> Json:
        return await self._peer.request(method, {"sessionId": self.conversation, **params})

    async def prompt(self, text: str) -> Json:
        self.cancelled = False
        return await self.request("session/prompt", {"prompt": [{"type": "text", "text": text}]})

    async def cancel(self) -> None:
        self.cancelled = True
        with suppress(Disconnected):
            await self._peer.notify("session/cancel", {"sessionId": self.conversation})

    async def steer(self, text: str) -> bool:
        """Add to the running turn; False if none was running."""
        params = {"prompt": [{"type": "text", "text": text}], "_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        with suppress(RpcError, Disconnected):
            return (await self.request("_session/steering", params)).get("outcome") not in ("promptRequired", "failed")
        return False

    @property
    def mode(self) -> str | None:
        return as_object(self._session.get("modes")).get("currentModeId") or self._current("mode")

    async def set_mode(self, mode: str) -> None:
        await self.request("session/set_mode", {"modeId": mode})

    def models(self) -> list[Choice]:
        if option := self._option("model"):
            return list(_choices(option))
        listed = objects(as_object(self._session.get("models")).get("availableModels"))
        return [Choice(str(model.get("modelId")), str(model.get("name", ""))) for model in listed]

    def efforts(self) -> list[str]:
        return [choice.id for choice in _choices(self._option("thought_level"))]

    @property
    def model(self) -> str | None:
        """What the agent says that it runs, with the effort if that is not its default."""
        model = self._current("model") or as_object(self._session.get("models")).get("currentModelId")
        effort = self._current("thought_level")
        if not isinstance(model, str):
            return None
        return one_line(f"{model}[{effort}]" if effort not in (None, "default") else model)

    async def select_model(self, asked: str) -> str:
        """Returns why the agent would not run it, or nothing if it will."""
        name, effort = (asked, None) if asked in {choice.id for choice in self.models()} else split_model(asked)
        try:
            if not self._option("model"):
                await self.request("session/set_model", {"modelId": asked})
                self._session["models"] = {**as_object(self._session.get("models")), "currentModelId": asked}
                return ""
            await self.set_option("model", name)
            if effort and not self._option("thought_level"):
                return "it offers no choice of effort for this model"
            if effort:
                await self.set_option("thought_level", effort)
        except RpcError as error:
            return f"it answered: {one_line(error.message)}"
        return ""

    async def set_option(self, category: str, value: str) -> None:
        option = self._option(category)
        reply = await self.request("session/set_config_option", {"configId": option.get("id"), "value": value})
        option["currentValue"] = value
        self._note_options(reply)

    def note_update(self, update: Json) -> None:
        self._note_options(update)
        if str(update.get("sessionUpdate")).startswith(("user_", "agent_", "tool_", "plan")):
            self._history_at = time.monotonic()

    def _note_options(self, message: Json) -> None:
        if objects(message.get("configOptions")):
            self._session["configOptions"] = message["configOptions"]

    def _option(self, category: str) -> Json:
        options = objects(self._session.get("configOptions"))
        by_id = (option for option in options if option.get("id") in _OPTION_IDS[category])
        return next(by_id, None) or next((option for option in options if option.get("category") == category), {})

    def _current(self, category: str) -> str | None:
        value = self._option(category).get("currentValue")
        return value if isinstance(value, str) else None


def _choices(option: Json) -> Iterator[Choice]:
    for entry in objects(option.get("options")):
        if "options" in entry:
            yield from _choices(entry)
        else:
            yield Choice(str(entry.get("value")), str(entry.get("description") or entry.get("name") or ""))
