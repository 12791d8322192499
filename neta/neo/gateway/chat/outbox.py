"""What goes back to a chat: stored first, then sent in order within a thread, and at least once."""

import traceback
from collections import Counter
from collections.abc import Mapping

import anyio
from anyio.abc import TaskGroup

from neta.base.tasks import Signal
from neta.base.text import plain
from neta.neo.config.routing import Envelope
from neta.neo.gateway.chat.service import ChatService, ServiceFault, backoff
from neta.neo.gateway.chat.splitting import split
from neta.neo.gateway.chat.store import ChatPost, ChatStore, PostKind
from neta.neo.gateway.log import DaemonLog
from neta.neo.gateway.records import envelope_from, stored_envelope
from neta.neo.gateway.session_tasks import SessionTasks

LONGEST_WAIT = 3600


class ChatOutbox:
    def __init__(self, tasks: TaskGroup, services: Mapping[str, ChatService], store: ChatStore, log: DaemonLog) -> None:
        self._services, self._store, self._log = services, store, log
        self._wake = SessionTasks(tasks, self._step, log).wake
        self._failures: Counter[str] = Counter()
        self.questions_changed = Signal()
        for place in store.places_with_posts():
            self._wake(stored_envelope(place))

    def say(self, place: Envelope, text: str) -> None:
        """Part of the caller's transaction, if there is one."""
        with self._store.transaction():
            for part in self.parts(place, plain(text)):
                self.add(place, "text", part)

    def parts(self, place: Envelope, text: str, spare: int = 0) -> list[str]:
        """None for a service that was taken out of the config."""
        service = self._services.get(place.channel)
        return split(self._log.redacted(text), service.limit - spare, service.size) if service else []

    def add(self, place: Envelope, kind: PostKind, text: str, question: str | None = None) -> None:
        self._store.add_post(place, kind, text, question)
        self._wake(stored_envelope(place))

    async def _step(self, key: str) -> bool:
        place = envelope_from(key)
        if not (place.channel in self._services and (post := self._store.next_post(place))):
            return False
        try:
            message_id = await self._send(place, post)
        except ServiceFault as fault:
            if fault.final:
                self._give_up(place, post, str(fault))
            else:
                await self._hold_back(key, str(fault), fault.wait)
            return True
        except Exception:  # an answer that the library cannot read, as from a proxy
            await self._hold_back(key, traceback.format_exc(), 0)
            return True
        del self._failures[key]
        with self._store.transaction():
            if post.kind == "buttons" and post.question:
                self._store.note_shown(post.question, message_id)
            self._store.drop_post(post)
        return True

    async def _send(self, place: Envelope, post: ChatPost) -> str:
        service = self._services[place.channel]
        question = self._store.question(post.question) if post.question else None
        if post.kind != "rewrite":
            asking = question.id if question and question.open and post.kind == "buttons" else None
            return await service.send(place, post.text, asking)
        if question and question.message_id:
            await service.rewrite(place, question.message_id, post.text)
        return ""

    async def _hold_back(self, key: str, reason: str, asked: float) -> None:
        self._failures[key] += 1
        if self._failures[key] == 1:
            self._log(f"A message to {envelope_from(key)} waits, and is tried again. {reason}")
        await anyio.sleep(min(max(asked, backoff(self._failures[key])), LONGEST_WAIT))

    def _give_up(self, place: Envelope, post: ChatPost, reason: str) -> None:
        self._log(f"A message to {place} was refused for good. {reason}")
        with self._store.transaction():
            self._store.drop_post(post)
            if post.question:  # nobody may allow what they saw only a part of
                self._store.drop_posts_of(post.question)
                self._store.close_question(post.question)
        self.questions_changed.fire()
