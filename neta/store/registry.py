"""Which sessions exist and which are live. Standard library only: short commands import it.

A live session holds a lock on its directory's file in `live/`. The kernel drops the lock when the last holder dies, so
a crash or a reused process id never makes a session look alive.
"""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import neta_home
from neta.base.locks import is_locked, open_lock, try_lock
from neta.base.text import one_line
from neta.store.page import ring

FORMAT = 1
CLOSING_SECONDS = 20


class Live(NamedTuple):
    id: str
    directory: str
    socket: str
    pid: int  # the hub's
    mux: str | None = None
    mux_session: str | None = None


class Occupied(Refused):
    """The directory has a live session."""

    def __init__(self, live: Live) -> None:
        super().__init__(
            f"Session {live.id} is already live in {live.directory}. Go back to its terminal if it has one, follow it "
            f"with `neta status` or `neta watch`, or end it with `neta stop {live.id}`."
        )
        self.live = live


def session_folder(session_id: str) -> Path:
    return neta_home() / "sessions" / session_id


def stored_sessions() -> list[str]:
    return sorted(folder.name for folder in (neta_home() / "sessions").glob("[!.]*") if folder.is_dir())


def session_named(prefix: str) -> str:
    known = stored_sessions()
    matches = [prefix] if prefix in known else [name for name in known if prefix and name.startswith(prefix.lower())]
    if not matches:
        raise Refused(f"No session's id starts with '{one_line(prefix, 60)}'. `neta sessions --all` lists them.")
    if len(matches) > 1:
        raise Refused(f"'{prefix}' could mean {', '.join(matches[:5])}. Give more of the id.")
    return matches[0]


def live_sessions() -> list[Live]:
    return [live for record in sorted((neta_home() / "live").glob("*.json")) if (live := _read_live(record))]


def live_in(directory: Path) -> Live | None:
    return _read_live(_record_path(directory))


def lock_directory(directory: Path) -> int:
    """A descriptor that makes the directory ours while it is open. Waits for a session that is opening or closing."""
    record = _record_path(directory)
    lock = open_lock(record.with_suffix(".lock"))
    deadline = time.monotonic() + CLOSING_SECONDS
    while not try_lock(lock):
        # A hub that was just killed leaves its record until its owner notices, so look twice.
        live = _read_live(record)
        time.sleep(0.3 if live else 0.05)
        if live and live == _read_live(record):
            os.close(lock)
            raise Occupied(live)
        if time.monotonic() > deadline:
            os.close(lock)
            raise Refused(f"Another neta is still opening or closing a session in {directory}. Try again in a moment.")
    withdraw(directory)
    return lock


def publish(live: Live) -> None:
    write_private(_record_path(Path(live.directory)), json.dumps({"format": FORMAT, **live._asdict()}))
    ring()


def withdraw(directory: Path) -> None:
    _record_path(directory).unlink(missing_ok=True)
    ring()


def _record_path(directory: Path) -> Path:
    import hashlib

    return neta_home() / "live" / f"{hashlib.sha256(os.fsencode(directory)).hexdigest()[:24]}.json"


def _read_live(record: Path) -> Live | None:
    try:
        if not is_locked(record.with_suffix(".lock")):
            return None
        fields = json.loads(record.read_bytes())
        return Live(*(fields.get(name) for name in Live._fields))
    except (OSError, ValueError):
        return None
