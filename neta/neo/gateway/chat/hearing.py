"""What becomes of a message or a press: who is heard, what counts once, and /stop."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

import anyio
from msgspec.structs import replace

from neta.base.text import count, encodable, one_line
from neta.neo.config.routing import Envelope
from neta.neo.gateway.chat.rooms import ChatRooms
from neta.neo.gateway.chat.service import ButtonPress, ChatMessage
from neta.neo.gateway.intake import Intake, Posted, QueueFull

STRANGERS_LOGGED = 1000
GREETING = "Write what you want done or explained. /stop ends what is running here."
ONLY_TEXT = "Only text is read here, and no attachment."
Here = Callable[[Envelope], bool]


class Hearing:
    def __init__(
        self, rooms: ChatRooms, intake: Intake, cancel: Callable[[Here], Awaitable[int]], log: Callable[[str], None]
    ) -> None:
        self._rooms, self._intake, self._cancel, self._log = rooms, intake, cancel, log
        self._in_order: defaultdict[object, anyio.Lock] = defaultdict(anyio.Lock)
        self._strangers: set[tuple[str, str]] = set()

    async def hear(self, message: ChatMessage) -> None:
        place, store = message.place, self._rooms.store
        if not self._is_listed(place.channel, message.user):
            return
        async with self._in_order[place.channel, place.peer_id]:
            if not store.was_heard(place, message.id):
                reply = await self._act(message)
                with store.transaction():
                    store.note_heard(place, message.id)
                    self._rooms.outbox.say(place, reply)

    def press(self, press: ButtonPress) -> str:
        if not self._is_listed(press.channel, press.user):
            return ""
        if not (question := self._rooms.questions.decide(press)):
            return "That question is no longer open."
        self._rooms.teams.pass_on_verdict(question.id)
        return ""

    def _is_listed(self, channel: str, user: str) -> bool:
        listed = self._rooms.allows(channel, user)
        if not (listed or (channel, user) in self._strangers or len(self._strangers) >= STRANGERS_LOGGED):
            self._strangers.add((channel, user))
            self._log(f"{channel}: user {one_line(user, 40)} is not heard. gateway.{channel}.allow lists who is.")
        return listed

    async def _act(self, message: ChatMessage) -> str:
        """Returns what the room is told at once, if anything."""
        place, text = message.place, encodable(message.text).strip()
        if text.lower().split()[:1] == ["/stop"]:
            return await self._stop(place)
        if text.lower() in ("/start", "/help"):
            return GREETING
        if text:
            if self._rooms.teams.repository(place):
                place = replace(place, thread_id=place.thread_id or message.own_thread)
            try:
                await self._intake.take(Posted(place, text, message.id), message.user)
            except QueueFull as refusal:
                return str(refusal)
        return ONLY_TEXT if message.has_attachment else ""

    async def _stop(self, place: Envelope) -> str:
        """In a thread, that thread. Outside one, the room with all its threads."""

        def here(other: Envelope) -> bool:
            same_room = (other.channel, other.peer_id) == (place.channel, place.peer_id)
            return same_room and place.thread_id in (None, other.thread_id)

        cancelled = await self._cancel(here)
        lines = [f"Stopped: {count(cancelled, 'message')} cancelled."] if cancelled else []
        return "\n".join([*lines, *await self._rooms.teams.stop(here)]) or "Nothing is running here."
