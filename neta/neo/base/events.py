"""What a turn tells whoever is watching, and the one thing that it asks. The loop knows no screen."""

from typing import Literal, Protocol

from msgspec import Struct

from neta.neo.base.actions import Action
from neta.neo.base.messages import Spend, ToolResult, ToolUse


class Text(Struct):
    """The next piece of a reply."""

    text: str


class Thinking(Struct):
    text: str


class Retrying(Struct):
    """The request failed and will be sent again. What it streamed so far is void."""

    reason: str
    seconds: float


class Replied(Struct):
    """A reply is whole."""

    spend: Spend


class ToolStarted(Struct):
    call: ToolUse
    action: Action | None  # None when the call was too faulty to prepare

    @property
    def title(self) -> str:
        return self.action.title if self.action else self.call.name


class ToolProgress(Struct):
    """The next piece of a running command's output, as plain text; a piece need not end a line.

    Pieces come at most 20 times a second, and a flood is thinned to its end. The last ones are in the result alone.
    """

    call: ToolUse
    text: str


class ToolFinished(Struct):
    call: ToolUse
    result: ToolResult


class Reviewed(Struct):
    call: ToolUse
    verdict: Literal["approved", "revised", "rejected"]
    reason: str


class Notice(Struct):
    text: str


Event = Text | Thinking | Retrying | Replied | ToolStarted | ToolProgress | ToolFinished | Reviewed | Notice


class Declined(Struct):
    reason: str  # in the person's words, for the model


# always: this action and its like, for the session. project: the same, remembered for the project.
Answer = Literal["once", "always", "project", "no", "nobody"] | Declined


class Watcher(Protocol):
    async def show(self, event: Event) -> None: ...

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        """Asked for one action at a time. `nobody` says that no person is there."""


class Unattended:
    """Shows nothing, and has nobody to ask."""

    async def show(self, event: Event) -> None:
        return

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        return "nobody"
