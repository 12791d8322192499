"""The lines that a person has sent, until the chat gets to them."""

from collections import deque

from neta.base.tasks import Signal


class Inbox:
    def __init__(self) -> None:
        self.lines: deque[str] = deque()
        self.closed = False  # the person leaves once the lines are done
        self._arrival = Signal()

    def put(self, line: str) -> None:
        self.lines.append(line)
        self.closed = False
        self._arrival.fire()

    def close(self) -> None:
        self.closed = True
        self._arrival.fire()

    async def next(self) -> str | None:
        while not (self.lines or self.closed):
            await self._arrival.wait()
        return self.lines.popleft() if self.lines else None

    def take_back(self) -> str:
        text = "\n".join(self.lines)
        self.lines.clear()
        self.closed = False
        return text
