"""The places where the page may start a task: those of earlier sessions, and the repository that it was started in."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from neta.web.inbox import Glance

OFFERED = 100


class KnownRepository(NamedTuple):
    directory: str
    live: Glance | None

    @property
    def key(self) -> str:
        """A browser never names a path."""
        return hashlib.sha256(os.fsencode(self.directory)).hexdigest()[:16]


def known_repositories(sessions: list[Glance], started_in: Path | None) -> list[KnownRepository]:
    """The latest first."""
    live = {session.directory: session for session in sessions if session.live}
    directories = dict.fromkeys([*(session.directory for session in sessions), str(started_in or "")])
    return [KnownRepository(place, live.get(place)) for place in directories if os.path.isdir(place)][:OFFERED]
