"""How the rest of the hub reaches into a worker's running turn."""

import secrets
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from neta.base.tasks import Signal, alongside
from neta.base.text import hanging
from neta.team.budget import Usage
from neta.team.lifecycle import Event

NOTICES_KEPT = 10


@dataclass(frozen=True)
class Ending:
    event: Event
    reason: str = ""


class Controls:
    def __init__(self, usage: Usage) -> None:
        self.token = secrets.token_hex(16)
        self.poked = Signal()  # one of the fields below has changed
        self.steered = False  # a message is waiting
        self.question: str | None = None  # the worker has asked to stop
        self.notices: deque[str] = deque(maxlen=NOTICES_KEPT)
        self.heard_at = time.monotonic()
        self.stalled = False
        self.granted_usage = usage
        self.granted_at: float | None = None  # the budget's clock starts with the next prompt

    def steer(self, usage: Usage) -> None:
        """A message answers a question that was just asked, and grants the budget again."""
        self.steered, self.question = True, None
        self.granted_usage, self.granted_at = usage, None
        self.poked.fire()

    @asynccontextmanager
    async def unless_steered(self) -> AsyncIterator[None]:
        """A message cuts the block short."""

        async def watch() -> None:
            while not self.steered:
                await self.poked.wait()
            tasks.cancel_scope.cancel()

        async with alongside(watch) as tasks:
            yield

    def ask(self, question: str) -> None:
        self.question = question
        self.poked.fire()

    def notify(self, notice: str) -> None:
        self.notices.append(notice)
        self.poked.fire()

    def take_notices(self) -> str:
        text = "\n".join(hanging(f"[neta notice; no reply needed] {notice}") for notice in self.notices)
        self.notices.clear()
        return text

    def heard(self) -> None:
        self.heard_at = time.monotonic()
        if self.stalled:
            self.poked.fire()
