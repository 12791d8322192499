"""Lands, discards, undoes or redoes a change of a session that has no hub."""

import os
from contextlib import closing
from typing import Any

import anyio

from neta.base.home import neta_home
from neta.base.text import say
from neta.confine.ancestry import started_by_agent
from neta.hub.opening import open_closed_session
from neta.hub.operations.changes import ChangeMove, MovingByHand
from neta.hub.operations.kinds import Reply
from neta.launch.owner import refuse_workers
from neta.launch.resuming import closed_session
from neta.settings.validation import validate


def move_in_closed_session(session_id: str, arguments: dict[str, Any]) -> Reply:
    given = validate(MovingByHand, arguments, f"neta {arguments['op']}")
    refuse_workers(f"{given.op} a change")
    about = closed_session(session_id)

    async def perform() -> Reply:
        session = await open_closed_session(about)
        with closing(session.store):
            action = ChangeMove(
                session, given, "leader" if started_by_agent(os.getpid(), neta_home() / "sessions") else "user"
            )
            record, claimant = action.check(), f"{given.op}-{given.worker_id}"
            try:
                if action.needs_slot(record):
                    await session.slot.take(claimant, lambda news: say(f"The {given.op} {news}."))
                return await action.perform()
            finally:
                session.slot.let_go(claimant)
                session.journal.flush()

    return anyio.run(perform)
