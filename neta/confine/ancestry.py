"""Tells whose process tree a process belongs to."""

import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from neta.confine.keeper import COPY, FORK

LEADER = "leader"  # the label of a tree that is no worker's
FAR_FOLDER = "far"  # beside the sessions' folder: the workers that other machines' hubs run here
_TICK = 0.01  # a process's start is rounded down to this


def keeper_above(pid: int, sessions_folder: Path) -> tuple[str, str] | None:
    """(session, label) of the nearest keeper among a process's ancestors. The environment plays no part."""
    process, folders = psutil.Process(pid), (sessions_folder.resolve(), sessions_folder.with_name(FAR_FOLDER).resolve())
    while parent := process.ppid():
        process = psutil.Process(parent)
        with suppress(psutil.AccessDenied):
            argv = process.cmdline()
            script = Path(argv[3]) if len(argv) == 6 else Path()
            if script.parts[-2:] == Path(COPY).parts and script.parents[2].resolve() in folders:
                return script.parents[1].name, argv[4]
    return None


def started_by_agent(pid: int, sessions_folder: Path) -> bool:
    """Whether a process descends from a leader, a worker, or a command that the hub runs for one."""
    try:
        line = [found := psutil.Process(pid), *found.parents()]
        if keeper_above(pid, sessions_folder):
            return True
    except psutil.Error:  # it has gone already, and only what is surely the user's counts as that
        return True
    for process in line:
        with suppress(psutil.Error, OSError):
            if Path(process.environ().get("NETA_SCRATCH", "")).is_relative_to(sessions_folder):
                return True
    return False


def commands_alive(label: str, since: float, helpers: Collection[str] = ()) -> bool:
    """Whether anything that started after that time still runs under one of this process's keepers.

    The programs named in `helpers` do not count, but what they start does.
    """
    # Linux counts a process's start from the boot, which it knows only to the second.
    skew = psutil.boot_time() + time.clock_gettime(time.CLOCK_BOOTTIME) - time.time() if sys.platform == "linux" else 0
    since -= _TICK
    try:
        keepers = [child for child in psutil.Process().children() if child.cmdline()[4:5] == [label]]
        young = [p for k in keepers for p in k.children(recursive=True) if p.create_time() - skew >= since]
        return any(
            process.status() != psutil.STATUS_ZOMBIE and not _is_helper(process.cmdline(), helpers) for process in young
        )
    except psutil.Error:  # one has just ended
        return True


def _is_helper(argv: list[str], helpers: Collection[str]) -> bool:
    ours = argv[2:5] in (["-m", "neta", "relay"], ["-m", "neta", "hook"]) or argv[4:5] == [FORK]
    return ours or any(Path(program).name in helpers for program in argv[:1])
