"""How the rest of the hub reaches into a worker's running turn."""

import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from neta.acp.calls import ToolCall
from neta.backends.agent import Objection
from neta.base.errors import Refused
from neta.base.tasks import Signal, alongside
from neta.base.text import hanging
from neta.team.budget import Usage
from neta.team.lifecycle import Event

NOTICES_KEPT = 10


@dataclass(frozen=True)
class Ending:
    event: Event
    reason: str = ""
    out_of_budget: bool = False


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
        self.seconds_before = 0.0  # of its budget, in earlier runs
        self.gate: Objection | None = None  # during a turn
        self._waits = 0  # for the person's permission
        self._stopped_at = 0.0
        self._owed: list[str] = []

    @property
    def waiting(self) -> bool:
        return self._waits > 0

    @property
    def seconds_used(self) -> float:
        """Of its budget."""
        now = self._stopped_at if self.waiting else time.monotonic()
        return self.seconds_before + (now - self.granted_at if self.granted_at else 0)

    @contextmanager
    def clocks_stopped(self) -> Iterator[None]:
        """The person's time is no stall, and is not taken from a budget."""
        self._stopped_at = self._stopped_at if self.waiting else time.monotonic()
        self._waits += 1
        self.poked.fire()
        try:
            yield
        finally:
            self._waits -= 1
            self.heard_at = time.monotonic()
            if self.granted_at and not self.waiting:
                self.granted_at += self.heard_at - self._stopped_at
            self.poked.fire()

    async def refuse_unless_permitted(self, call: ToolCall) -> None:
        if reason := await self.gate(call) if self.gate else "your turn has ended":
            raise Refused(f"Denied by neta: {reason.rstrip('.')}. Do not try it another way.")

    def steer(self, usage: Usage) -> None:
        """A message answers a question that was just asked, and grants the budget again."""
        self.steered, self.question, self.seconds_before = True, None, 0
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

    def owe(self, notice: str) -> None:
        """A notice that is worth a turn of its own, should this one end before it is read."""
        self._owed.append(notice)
        self.notify(notice)

    @property
    def owes(self) -> bool:
        return any(notice in self.notices for notice in self._owed)

    def take_notices(self) -> str:
        text = "\n".join(hanging(f"[neta notice; no reply needed] {notice}") for notice in self.notices)
        self.notices.clear()
        return text

    def heard(self) -> None:
        self.heard_at = time.monotonic()
        if self.stalled:
            self.poked.fire()
