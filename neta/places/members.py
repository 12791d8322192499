"""What the agents of a session find around them, on whichever machine."""

import os
import shlex
from pathlib import Path

from neta.base.files import write_private
from neta.base.home import own_command

COPIES = "NETA_COPIES"  # on a place, which has no settings of the project: those of `copies`, for `neta try`


def install_command(session_folder: Path) -> None:
    """A `neta` for the PATH of the session's agents, which may not have this installation on theirs."""
    write_private(session_folder / "bin/path/neta", f'#!/bin/sh\nexec {shlex.join(own_command())} "$@"\n', 0o700)


def member_environment(base: dict[str, str], session_folder: Path, socket: str, scratch: Path) -> dict[str, str]:
    return {
        **base,
        "PATH": f"{session_folder / 'bin/path'}{os.pathsep}{base.get('PATH', os.defpath)}",
        "NETA_SESSION": session_folder.name,
        "NETA_SOCKET": socket,
        "NETA_SCRATCH": str(scratch),
    }


def new_log(session_folder: Path, name: str) -> Path:
    return session_folder / "files" / f"{name}-{os.urandom(3).hex()}.log"
