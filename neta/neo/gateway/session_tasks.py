"""One task at a time for each session that has work, and none for a session that has not."""

from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused

RETRY_SECONDS = 1.0


class SessionTasks:
    def __init__(self, tasks: TaskGroup, step: Callable[[str], Awaitable[bool]], log: Callable[[str], None]) -> None:
        """`step` does a session's next piece of work and says whether there was one. A refusal is retried."""
        self._tasks, self._step, self._log = tasks, step, log
        self._woken: dict[str, bool] = {}

    def wake(self, session: str) -> None:
        if session not in self._woken:
            self._tasks.start_soon(self._work, session)
        self._woken[session] = True

    async def _work(self, session: str) -> None:
        complaint = ""
        while self._woken[session]:
            self._woken[session] = False
            try:
                while await self._step(session):
                    await anyio.lowlevel.checkpoint()
            except (Refused, OSError) as error:
                if complaint != str(error):
                    complaint = str(error)
                    self._log(f"{session} waits: {complaint}")
                self._woken[session] = True
                await anyio.sleep(RETRY_SECONDS)
        del self._woken[session]
