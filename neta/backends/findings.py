"""What a check-up says of a machine, be it this one or a place."""

import os
import re
import shutil
import sys
import tempfile
from typing import Literal, NamedTuple

from neta.backends import programs
from neta.backends.backend import Backend
from neta.base.home import neta_home
from neta.confine.sandbox import Sandbox

SCARCE_BYTES = 200 << 20


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "note", "warning", "fault"]
    detail: str


def version_of(program: str, flag: str = "--version") -> str:
    answer = programs.ask([program, flag])
    found = answer and re.search(r"\d+\.\d[\w.-]*", answer.stdout)
    return f" {found[0]}" if found else ""


def check_storage() -> Finding:
    home = neta_home()
    nearest = next(folder for folder in (home, *home.parents) if os.path.lexists(folder))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Finding("storage", "fault", f"Cannot write in {nearest}: {error.strerror}. Mend that, or set NETA_DIR.")
    if (free := shutil.disk_usage(nearest).free) < SCARCE_BYTES:
        return Finding("storage", "warning", f"Only {free >> 20} MB are free for {home}. Free some space.")
    return Finding("storage", "ok", str(home))


def check_sandbox(sandbox: Sandbox) -> Finding:
    cure = "Install bubblewrap, and allow user namespaces." if sys.platform == "linux" else "Check sandbox-exec."
    if not sandbox.enforced:
        return Finding("sandbox", "warning", f"None works here, so only rules keep readers from writing. {cure}")
    if sandbox.kind == "landlock":
        return Finding("sandbox", "ok", "landlock, which cannot stop a change of a file's mode; bubblewrap can")
    return Finding("sandbox", "ok", sandbox.kind)


def agent_title(backend: Backend) -> str:
    """With its version, where that can be asked."""
    if backend.settings.command:
        return backend.settings.command
    program = None if backend.profile.needs_set_up else backend.which(backend.profile.program)
    return f"{backend.profile.title}{version_of(program) if program else ''}"
