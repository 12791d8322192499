"""Finds and ends what is left of process trees whose keeper died."""

import os
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import psutil

from neta.confine.keeper import HUB_MARK, MARK

PATIENCE = ((signal.SIGTERM, 6.0), (signal.SIGKILL, 2.0), (signal.SIGKILL, 2.0))


def marked(prefix: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if any(mark.startswith(prefix) for mark in process.environ().get(MARK, "").split()):
                found.append(process)
    return found


def adopted(keepers: Collection[int]) -> list[psutil.Process]:
    """Orphans that fell to this process. Elsewhere than on Linux none do, and our own helpers may hide their mark."""
    if sys.platform != "linux":
        return []
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error, OSError):
            if child.pid not in keepers and child.status() != psutil.STATUS_ZOMBIE and HUB_MARK not in child.environ():
                found.append(child)
    return found


def end_all(find: Callable[[], list[psutil.Process]]) -> list[int]:
    """End what `find` gives, with its descendants. Returns the ids of any that survive."""
    left: list[psutil.Process] = []
    for number, seconds in PATIENCE:
        left = _with_descendants([*left, *find()])
        if not left:
            break
        for process in left:
            with suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + seconds
        while (left := [process for process in left if _alive(process)]) and time.monotonic() < deadline:
            time.sleep(0.02)
    return [process.pid for process in left]


def _with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = set(processes)
    for process in processes:
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return [process for process in found if process.pid != os.getpid() and _alive(process)]


def _alive(process: psutil.Process) -> bool:
    try:
        if process.is_running() and process.status() == psutil.STATUS_ZOMBIE:
            with suppress(ChildProcessError):
                os.waitpid(process.pid, os.WNOHANG)
            return False
        return process.is_running()
    except psutil.Error:
        return False
