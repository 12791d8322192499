"""Locks between processes. They are the kernel's, so a holder that is killed frees its lock at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neta.base.files import private_folder


def open_lock(path: Path) -> int:
    """A descriptor of the lock file, which is made if it is missing. Closing it lets the lock go."""
    private_folder(path.parent)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def try_lock(descriptor: int, shared: bool = False) -> bool:
    """Take the lock if it is free. Never waits."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock for the block, blocking this thread until it is free."""
    with open(open_lock(path), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    """Looking holds the lock for an instant, so whoever wants it must try more than once."""
    try:
        with path.open("rb") as file:
            return not try_lock(file.fileno(), shared=True)
    except FileNotFoundError:
        return False
