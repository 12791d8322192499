"""Ports for each worktree and copy, so that two test runs or servers do not meet."""

import socket
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

FIRST, END = 20_000, 30_000  # below the ports that systems hand out by themselves
_STEP = 10
_FIRST_CLAIM = 19_000


@contextmanager
def own_ports(count: int, usual: int | None = None, promised: Collection[int] = ()) -> Iterator[int | None]:
    """The first of `count` free ports, or None where there are none or the network is closed.

    Each ten are claimed by binding one UDP port. That holds across sessions and users, and ends with its process.
    """
    apart = (
        first for first in range(FIRST, END - count, _STEP) if all(abs(first - other) >= count for other in promised)
    )
    for first in (*filter(None, [usual]), *apart) if count else ():
        with ExitStack() as claims:
            if _claim(first, count, claims):
                yield first
                return
    yield None


def _claim(first: int, count: int, claims: ExitStack) -> bool:
    with suppress(OSError):
        for port in range(first, first + count):
            if port % _STEP == 0:
                claim = claims.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                claim.bind(("127.0.0.1", _FIRST_CLAIM + (port - FIRST) // _STEP))
            with socket.socket() as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("127.0.0.1", port))
        return True
    return False
