"""Finds the session or the worker that an address names."""

import re
from contextlib import closing

from neta.base.errors import Refused
from neta.store.registry import Live, live_sessions, session_folder
from neta.store.store import Store
from neta.team.worker import Worker


class NothingThere(Refused):
    """An address names what does not exist."""


def find_live(session_id: str) -> Live | None:
    """None if it is closed."""
    if not (re.fullmatch(r"[\w-]{1,64}", session_id) and session_folder(session_id).is_dir()):
        raise NothingThere("There is no such session on this machine. It may have been pruned.")
    return next((live for live in live_sessions() if live.id == session_id), None)


def open_store(session_id: str, live: bool) -> closing[Store]:
    return closing((Store.to_follow if live else Store.to_read)(session_folder(session_id)))


def store_of(session_id: str) -> closing[Store]:
    return open_store(session_id, find_live(session_id) is not None)


def worker_of(store: Store, worker_id: str) -> Worker:
    if re.fullmatch(r"r[ow]\d+", worker_id) and (worker := store.workers.find(worker_id)):
        return worker
    raise NothingThere("This session has no such worker.")
