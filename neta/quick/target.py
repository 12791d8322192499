"""Which session a command means."""

import os
from pathlib import Path
from typing import NamedTuple

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import one_line, say
from neta.store.registry import live_sessions, session_named


class NoneLive(Refused):
    """No session was named, and none is live."""


class TargetSession(NamedTuple):
    id: str
    socket: str | None  # None if the session is closed

    def live_socket(self) -> str:
        if self.socket is None:
            raise Refused(f"Session {self.id} is closed. Reopen it with `neta resume {self.id}`.")
        return self.socket


def find_target(prefix: str | None, anywhere: bool = True) -> TargetSession:
    """The one named; else the one that we run inside; else this directory's, or one above it; else the only one."""
    if prefix is None and (inside := os.environ.get("NETA_SOCKET")) and os.path.exists(inside):
        return TargetSession(os.environ.get("NETA_SESSION", ""), inside)
    live = live_sessions()
    if prefix is not None:
        session_id = session_named(prefix)
        return TargetSession(session_id, next((session.socket for session in live if session.id == session_id), None))
    here = current_directory() if live else Path()
    if above := [session for session in live if Path(session.directory) in (here, *here.parents)]:
        nearest = max(above, key=lambda session: len(session.directory))
        return TargetSession(nearest.id, nearest.socket)
    if not (live and anywhere):
        raise NoneLive(
            f"No session is live{' here' if live else ''}. Start one with `neta`, or name one with --session ID "
            "(`neta sessions --all`)."
        )
    if len(live) > 1:
        ids = ", ".join(session.id for session in live)
        raise Refused(f"Several sessions are live, and none in this directory. Add --session with one of: {ids}.")
    say(f"Using the only live session, in {one_line(live[0].directory)}.")
    return TargetSession(live[0].id, live[0].socket)
