"""The far side's process. It ends, with all that it started, when its link does."""

import os
import signal
import sys
from contextlib import AsyncExitStack

import anyio

from neta import __version__
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine.keeper import HUB_MARK, adopt_orphans
from neta.confine.pipes import Pipe
from neta.places.far.checkup import offer_checkup
from neta.places.far.serving import FarSide
from neta.places.handshake import HELLO, PROTOCOL, Greeting, Hello
from neta.places.link import Link

HELLO_SECONDS = 60
PARTING_SECONDS = 2


async def serve(incoming: int, outgoing: int) -> None:
    link, over = Link(Pipe(incoming), Pipe(outgoing), "the hub's machine"), anyio.Event()
    clock = anyio.CancelScope(deadline=anyio.current_time() + HELLO_SECONDS)
    why = "the hub never greeted it"

    async def hello(given: Hello) -> Greeting:
        nonlocal why
        link.keep_lease(given.lease_seconds)
        clock.deadline = anyio.current_time() + given.deadline_seconds
        why = f"it reached its deadline of {given.deadline_seconds:g} s (deadlineSeconds)"
        return Greeting(PROTOCOL, __version__)

    async def mind_link() -> None:
        await link.ended.wait()
        over.set()

    async def mind_signals() -> None:
        nonlocal why
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for number in signals:
                why = f"neta was ended there by {number.name}, as at a shutdown or a job's time limit"
                over.set()

    link.offer(HELLO, hello)
    offer_checkup(link)
    # The stack holds the worker's lock, which the next link gets only when no process of this one is left.
    async with AsyncExitStack() as held, task_group() as tasks:
        FarSide(link, tasks, held)
        tasks.start_soon(link.serve)
        tasks.start_soon(mind_link)
        tasks.start_soon(mind_signals)
        with clock:
            await over.wait()
        if not link.ended.is_set():
            await link.leave(why)
            with anyio.move_on_after(PARTING_SECONDS):
                await link.ended.wait()
        tasks.cancel_scope.cancel()


def main(arguments: list[str]) -> int:
    if arguments or sys.stdin is None or sys.stdin.isatty():
        raise Refused("`neta far` is started by a hub, not by hand. To test a place, run `neta places`.")
    # Nothing that is started from here may read the link, or print into it.
    incoming, outgoing = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.environ[HUB_MARK] = "1"
    os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"  # there is no remote to fetch the files from
    adopt_orphans()
    anyio.run(serve, incoming, outgoing)
    return 0
