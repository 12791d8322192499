"""A conversation's messages, in a form that belongs to no provider."""

import json
import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from neta.neo.base.schema import Json

INTERRUPTED = "Interrupted before it finished; it may have run in part. Check before you repeat it."


class Image(Struct):
    media_type: str
    data: str  # base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class ToolUse(Struct, dict=True):
    id: str
    name: str
    arguments: Json
    fault: str = ""  # why it must not run: it was cut off, or its arguments were unreadable

    @cached_property
    def encoded(self) -> str:
        """The arguments as JSON text, which some wires send again with every request."""
        return json.dumps(self.arguments, ensure_ascii=False)


class User(Struct):
    text: str
    images: list[Image] = field(default_factory=list)
    # Only a prompt is the person's own: Neo adds notes, summaries, and the results of calls written as text.
    kind: Literal["prompt", "note", "summary", "results"] = "prompt"


class Assistant(Struct):
    text: str
    calls: list[ToolUse] = field(default_factory=list)
    thinking: str = ""
    source: str = ""  # provider/model
    verbatim: list[Json] = field(default_factory=list)  # signed reasoning and the like, for that source alone
    binding: str = ""  # a digest of what preceded it, which some signatures cover


class ToolResult(Struct):
    call_id: str
    name: str
    text: str
    failed: bool = False
    images: list[Image] = field(default_factory=list)


Message = User | Assistant | ToolResult


class TokenUsage(Struct):
    input: int = 0  # not counting the two cache figures
    output: int = 0  # counting reasoning
    cache_read: int = 0
    cache_write: int = 0
    usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Spend(Struct):
    """What one request used."""

    provider: str
    model: str
    usage: TokenUsage


def as_typed(prompt: str) -> str:
    """A stored prompt without what Neo put into it: the bodies of phases, skills, commands and attached files."""
    text = re.sub(r'(?s)\A<phase name="([^"]*)">\n.*?\n</phase>\s*', r"/\1 ", prompt)
    text = re.sub(r'(?s)\n\n<(skill|command) name=".*?\n</\1>', "", text)
    return re.sub(r'(?s)\n\n<file path="([^\n]*)">\n.*?\n</file>', r"\n[Attached file: \1]", text)


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"


def paired(messages: Iterable[Message]) -> list[Message]:
    """Every call answered and no result orphaned, as providers demand, whatever a crash left behind."""
    whole: list[Message] = []
    waiting: dict[str, ToolUse] = {}
    for message in messages:
        if isinstance(message, ToolResult):
            if waiting.pop(message.call_id, None):
                whole.append(message)
            continue
        whole += [*map(interrupted, waiting.values()), message]
        waiting = {call.id: call for call in message.calls} if isinstance(message, Assistant) else {}
    return [*whole, *map(interrupted, waiting.values())]


def interrupted(call: ToolUse) -> ToolResult:
    return ToolResult(call.id, call.name, INTERRUPTED, failed=True)
