"""A session as Markdown."""

import json
import re
from collections.abc import Iterator, Sequence

from neta.base.text import one_line, plain
from neta.neo.base.messages import Assistant, Message, ToolResult, User

HEADING = "# Neo session "


def as_markdown(session: str, messages: Sequence[Message]) -> str:
    return plain("\n\n".join([HEADING + session, *_blocks(messages)])) + "\n"


def _blocks(messages: Sequence[Message]) -> Iterator[str]:
    speaker = ""
    for message in messages:
        now = "You" if isinstance(message, User) and message.kind == "prompt" else "Neo"
        if now != speaker or now == "You":
            yield f"## {now}"
        speaker = now
        if isinstance(message, Assistant):
            yield from filter(None, [message.text.strip()])
            for call in message.calls:
                yield f"**Call: {one_line(call.name)}**"
                yield _fenced(json.dumps(call.arguments, indent=2, ensure_ascii=False), "json")
            continue
        if isinstance(message, ToolResult):
            yield f"**{'Failure' if message.failed else 'Result'}: {one_line(message.name)}**"
        # A viewer would take the tags round an attached file, or any other, for HTML and hide them.
        yield message.text if now == "You" and "<" not in message.text else _fenced(message.text)
        yield from (f"*[An image, {image.media_type}, is not exported.]*" for image in message.images)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
