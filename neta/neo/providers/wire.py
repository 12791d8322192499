"""What every wire format is given, and what it fills in."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct, field

from neta.neo.base.events import Text, Thinking
from neta.neo.base.messages import Assistant, Image, Message, TokenUsage, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.config.model import Config
from neta.neo.providers.catalog import Provider

Finish = Literal["stop", "length", "refusal"]
Delta = Text | Thinking
Feature = Literal["thinking off", "thinking", "summaries", "calls without reasoning"]  # that a model may refuse
NO_TEXT = "(nothing)"  # most providers refuse an empty message
OUT_OF_CONTEXT = "model_context_window_exceeded"  # a reason for a reply's end


class Block(Struct):
    """A part of the system prompt. The stable ones come first, and are the same in every project."""

    text: str
    stable: bool = False


class Offered(Protocol):
    name: str
    description: str
    schema: Json


class Request(Struct):
    system: Sequence[Block]
    messages: Sequence[Message]
    tools: Sequence[Offered] = ()
    session: str = ""
    binding: str = ""
    cache_marks: bool = True  # off when `messages` is only an early part of the history

    @property
    def flat_system(self) -> str:
        return "\n\n".join(block.text for block in self.system)


class Target(Struct):
    provider: Provider
    model: str
    config: Config
    without: frozenset[Feature] = frozenset()

    @property
    def source(self) -> str:
        return f"{self.provider.name}/{self.model}"

    @property
    def effort(self) -> str | None:
        """How hard to think, if the user asked for thinking."""
        if "thinking" in self.without:
            return None
        if self.config.thinking is False:
            return "low" if "thinking off" in self.without else None
        return self.config.reasoning_effort or ("medium" if self.config.thinking else None)

    @property
    def thinking_off(self) -> bool:
        return self.config.thinking is False and self.without.isdisjoint(("thinking off", "thinking"))

    @property
    def summaries(self) -> bool:
        """Whether to ask for thinking as text, which models otherwise keep to themselves."""
        return "summaries" not in self.without and not self.thinking_off

    def verbatim(self, message: Assistant) -> list[Json]:
        return message.verbatim if message.source == self.source else []


class DraftCall(Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    index: object = None

    def add(self, arguments: object) -> None:
        if arguments:
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


class DraftReply(Struct):
    """A reply as it arrives. It is whole only once `finish` is set."""

    text: list[str] = field(default_factory=list)
    thinking: list[str] = field(default_factory=list)
    calls: list[DraftCall] = field(default_factory=list)
    verbatim: list[Json] = field(default_factory=list)
    usage: TokenUsage = field(default_factory=TokenUsage)
    finish: Finish | None = None
    out_of_context: bool = False  # it was cut off because the context is full
    held: Finish | None = None  # a reason that is not final until the stream's last event

    def say(self, text: str | None) -> Iterator[Delta]:
        if text:
            self.text.append(text)
            yield Text(text)

    def call(self, call_id: str | None, name: str, arguments: object) -> None:
        self.calls.append(DraftCall(call_id or "", name))
        self.calls[-1].add(arguments)

    def think(self, text: str | None) -> Iterator[Delta]:
        if text:
            self.thinking.append(text)
            yield Thinking(text)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def listed_ids(document: Json) -> list[str]:
    return [entry["id"] for entry in document["data"]]


class Wire(Struct):
    path: str  # may hold {model}
    body: Callable[[Target, Request], Json]
    read: Callable[[DraftReply, Json], Iterator[Delta]]
    key_headers: Callable[[str], dict[str, str]] = bearer
    headers: dict[str, str] = field(default_factory=dict)
    root: Callable[[str], str] = lambda base_url: base_url  # mends the usual ways of writing base_url
    models_path: str = "/models"
    models: Callable[[Json], list[str]] = listed_ids
    history: str = "messages"  # the body's key for the conversation
    leading: int = 0  # how many items of that list are the system prompt
    takes_stops: bool = True


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None and value != []}


def safe_id(call_id: str) -> str:
    """Another provider's id, in the characters and length that all of them take."""
    return (
        call_id if call_id.isidentifier() and len(call_id) <= 40 else re.sub(r"[^\w-]", "_", call_id, flags=re.A)[-40:]
    )


def function(tool: Offered) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def with_images_apart(messages: Sequence[Message]) -> Iterator[Message]:
    """For formats whose results hold text alone: their images follow the last result, in a message of their own."""
    images: list[Image] = []
    for message in messages:
        if isinstance(message, ToolResult):
            images += message.images
        elif images:
            yield User("The images from those results:", images, "note")
            images = []
        yield message
    if images:
        yield User("The images from those results:", images, "note")


def joined(turns: Iterator[tuple[str, list[Json]]], key: str) -> list[Json]:
    """For formats in which roles must alternate: neighbours of one role become one message."""
    messages: list[Json] = []
    for role, parts in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][key] += parts
        else:
            messages.append({"role": role, key: list(parts)})
    return messages
