"""What the gateway needs of a chat service, and what one tells it."""

from collections.abc import Callable
from typing import Protocol

from anyio.abc import TaskGroup
from msgspec import Struct

from neta.neo.config.routing import Envelope

BUTTONS = {"allow": "Allow", "deny": "Deny"}
BACKOFF_SECONDS = (0.5, 1, 2, 5, 15, 30, 60)
TIME_LIMIT = 20  # of one request


def backoff(failures: int) -> float:
    return BACKOFF_SECONDS[min(failures, len(BACKOFF_SECONDS)) - 1]


class ChatMessage(Struct):
    place: Envelope
    id: str  # unique in its room
    user: str
    text: str
    has_attachment: bool = False
    own_thread: str | None = None  # the thread that an answer could open under it


class ButtonPress(Struct):
    channel: str
    room: str
    user: str
    name: str  # the user's, to show
    value: str  # "VERDICT:QUESTION"


class ServiceFault(Exception):
    """Its text may hold a token, so it is shown only through the log's or the outbox's redaction."""

    def __init__(self, reason: str, wait: float = 0, final: bool = False) -> None:
        """`wait` is what the service asked for. After a `final` one, the same request cannot succeed."""
        super().__init__(reason)
        self.wait, self.final = wait, final


class ChatListener(Protocol):
    async def hear(self, message: ChatMessage) -> None:
        """Once this returns the message is on disk, and may be acknowledged."""

    def press(self, press: ButtonPress) -> str:
        """Returns a word for whoever pressed, if there is one."""


class ChatService(Protocol):
    limit: int  # of a message, in the units of `size`

    def size(self, text: str) -> int: ...

    async def listen(self, listener: ChatListener, tasks: TaskGroup, connected: Callable[[], None]) -> None:
        """One connection, until it ends. `tasks` outlives it."""

    async def send(self, place: Envelope, text: str, question: str | None) -> str:
        """With buttons, if there is a `question`. Returns the message's id."""

    async def rewrite(self, place: Envelope, message_id: str, text: str) -> None:
        """Replaces a message's text, and takes its buttons away."""

    async def close(self) -> None: ...
