"""The calls in a reply that has no native one."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from neta.neo.base.messages import Message, ToolResult, ToolUse, User
from neta.neo.providers.tagged_calls import tagged_calls, unreadable_call
from neta.neo.providers.text_tool_calls import written_calls
from neta.neo.tools.dialects import tool_named

RECENT = 12  # messages, from whose results a reply may be quoting


class _Names(Struct):
    """The offered tools, under any of their names."""

    offered: Collection[str]

    def __contains__(self, name: object) -> bool:
        return tool_named(str(name), self.offered) is not None


def calls_in(text: str, offered: Collection[str], history: Sequence[Message], complete: bool) -> list[ToolUse]:
    known = _Names(offered)
    seen = [
        one.text
        for one in history[-RECENT:]
        if isinstance(one, ToolResult) or (isinstance(one, User) and one.kind == "results")
    ]
    return (
        tagged_calls(text, known, seen)
        or written_calls(text, known, seen, complete)
        or unreadable_call(text, known, seen)
    )
