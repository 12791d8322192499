"""Tells whose process tree a process belongs to."""

from contextlib import suppress
from pathlib import Path

import psutil

from neta.confine.keeper import COPY

LEADER = "leader"  # the label of a tree that is no worker's


def keeper_above(pid: int, sessions_folder: Path) -> tuple[str, str] | None:
    """(session, label) of the nearest keeper among a process's ancestors. The environment plays no part."""
    process = psutil.Process(pid)
    while parent := process.ppid():
        process = psutil.Process(parent)
        with suppress(psutil.AccessDenied):
            argv = process.cmdline()
            script = Path(argv[3]) if len(argv) == 6 else Path()
            if script.parts[-2:] == Path(COPY).parts and script.parents[2].resolve() == sessions_folder.resolve():
                return script.parents[1].name, argv[4]
    return None
