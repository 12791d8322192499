"""What sessions know of `neta web`: how to tell it of a change, and where it shows a thing. Standard library only."""

import json
import os
from contextlib import suppress
from pathlib import Path

from neta.base.home import neta_home
from neta.base.locks import is_locked

BELL, LOCK, ADDRESS = "bell", "server.lock", "address.json"


def page_file(name: str) -> Path:
    return neta_home() / "web" / name


def ring(session_id: str = "") -> None:
    """Say that a session's store has changed or, with no id, that anything may have. It never waits."""
    with suppress(OSError):  # no page is served
        pipe = os.open(page_file(BELL), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, f"{session_id}\n".encode())
        finally:
            os.close(pipe)


def served_at() -> str | None:
    """The page's address, while it is served."""
    with suppress(OSError, ValueError, KeyError):
        if is_locked(page_file(LOCK)):
            return str(json.loads(page_file(ADDRESS).read_bytes())["url"])
    return None


def page_path(session_id: str, worker_id: str = "", change: bool = False) -> str:
    """Notifications carry these, so they stay valid."""
    return "/".join(filter(None, ["/s", session_id, worker_id, "change" if change else ""]))
