"""Keeps clients that say nothing, or read nothing, from using up a server's connections."""

import asyncio
import resource

from uvicorn.protocols.http.h11_impl import H11Protocol

HEAD_SECONDS = 10  # for a request's line and headers, however slowly they trickle in
UNREAD_SECONDS = 60
MOST = 4096


def capacity() -> int:
    """Some descriptors are left for the runs, the store and the webhooks."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MOST if files == resource.RLIM_INFINITY else min(MOST, files - min(files // 2, 128))


class Connection(H11Protocol):
    _deadline: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()
        if len(self.connections) > capacity():
            idle = (one for one in self.connections if isinstance(one, Connection) and one._idle)
            min(idle, key=lambda one: one._deadline.when() if one._deadline else 0)._drop()

    def on_response_complete(self) -> None:
        self._await_request()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(UNREAD_SECONDS, self._drop)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._unread)

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._deadline)
        _cancel(self._unread)
        super().connection_lost(exc)

    @property
    def _idle(self) -> bool:
        answered = self.cycle is None or self.cycle.response_complete
        return answered and not self.transport.get_write_buffer_size()

    def _await_request(self) -> None:
        _cancel(self._deadline)
        self._deadline = self.loop.call_later(HEAD_SECONDS, self._check)

    def _check(self) -> None:
        if self._idle:
            self._drop()
        elif self.cycle.response_complete:  # it is still reading the answer
            self._await_request()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
