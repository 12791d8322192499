"""Starts the keepers of the workers that may come next, which would otherwise each wait for Python to start."""

from contextlib import suppress

import anyio

from neta.backends.catalog import clean_environment
from neta.base.errors import Refused
from neta.hub.operations.kinds import Hub

PAUSE_SECONDS = 0.15  # so as not to slow the worker that has just been started


async def keep_keepers_ready(hub: Hub) -> None:
    """A keeper's label gives its tree a worker's rights, and is fixed as it starts. So each likely id gets its own."""
    session, env = hub.session, clean_environment()
    while True:
        await session.changed.wait()
        await anyio.sleep(PAUSE_SECONDS)
        if hub.stopping.is_set():
            return
        with suppress(Refused):  # the worker's own start tries again, and reports it
            number = session.store.workers.next_number()
            queued = [claimant for claimant in hub.supervisor.schedule.slot.queue if claimant in hub.supervisor.runs]
            session.trees.start_ahead([f"ro{number}", f"rw{number}", *queued[:1]], env)
