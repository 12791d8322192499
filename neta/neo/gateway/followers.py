"""Hands a session's live events to whoever follows it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Event, Retrying, Text, ToolStarted, Unattended
from neta.neo.base.messages import ToolUse
from neta.neo.base.schema import Json
from neta.neo.gateway.records import RoomMessage

BACKLOG = 10_000
Live = tuple[str, Json]  # an event's name and data


class Followers:
    def __init__(self) -> None:
        self._streams: dict[str, list[MemoryObjectSendStream[Live]]] = {}

    @contextmanager
    def following(self, session: str) -> Iterator[MemoryObjectReceiveStream[Live]]:
        send, receive = anyio.create_memory_object_stream[Live](BACKLOG)
        self._streams.setdefault(session, []).append(send)
        try:
            with send, receive:
                yield receive
        finally:
            self._streams[session].remove(send)
            if not self._streams[session]:
                del self._streams[session]

    def tell(self, session: str, name: str, data: Json) -> None:
        """A follower that falls too far behind is dropped: it must never hold up a run."""
        for stream in self._streams.get(session, ()):
            try:
                stream.send_nowait((name, data))
            except (anyio.WouldBlock, anyio.ClosedResourceError):
                stream.close()

    def dismiss(self) -> None:
        for streams in self._streams.values():
            for stream in streams:
                stream.close()


class Relay(Unattended):
    """Watches one message's run. With no room to `ask`, it approves nothing."""

    def __init__(
        self, followers: Followers, message: RoomMessage, ask: Callable[[Action], Awaitable[Answer]] | None
    ) -> None:
        self._followers, self._message, self._ask = followers, message, ask

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        return await self._ask(action) if self._ask else "nobody"

    def tell(self, name: str, **data: str) -> None:
        self._followers.tell(self._message.session, name, {"number": self._message.number, **data})

    async def show(self, event: Event) -> None:
        match event:
            case Text():
                self.tell("text", text=event.text)
            case ToolStarted():
                self.tell("tool", text=event.title)
            case Retrying():
                self.tell("retry", text=event.reason)
