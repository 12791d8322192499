"""`neta try`: a command in a throw-away copy, with the original read-only."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import one_line, say
from neta.confine.commands import shell
from neta.confine.keeper import adopt_orphans
from neta.confine.sandbox import detect
from neta.places.members import COPIES
from neta.repo.environment import OwnEnvironment, own_environment
from neta.repo.layout import find_layout
from neta.repo.ports import own_ports
from neta.repo.reuse import SPARE
from neta.repo.trial import throwaway_copy
from neta.settings.model import CopySettings
from neta.settings.validation import validate
from neta.store.registry import live_sessions, session_folder

PARTING_SECONDS = 0.25


def run_in_copy(command: Sequence[str]) -> int:
    """Returns the command's exit code."""
    here = current_directory()
    # A worktree has neither the user's trust nor any settings that were never committed.
    project, layout = Project.at(Path(os.environ.get("NETA_CHECKOUT") or here)), find_layout(here)
    sent, scratch = os.environ.get(COPIES), os.environ.get("NETA_SCRATCH")
    copies = validate(CopySettings, json.loads(sent), COPIES) if sent else project.settings.copies
    if not sent and project.loaded.warning and any(key.startswith("copies.") for key in project.loaded.risky):
        say(project.loaded.warning)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))  # so that the copy is still deleted

    spare = _spare_folder(here)
    with (
        throwaway_copy(here, copies.ignored, Path(scratch) if scratch else None, spare) as copy,
        own_ports(copies.ports) as port,
    ):
        adopts = bool(spare) and adopt_orphans()
        base = {name: value for name, value in os.environ.items() if name != "NETA_PORT"}
        base |= {"NETA_PORT": str(port)} if port else {}

        def own() -> OwnEnvironment:
            return own_environment(base, layout.root, copy.root, copy.cwd, copy.root.with_name(".python"))

        def run(argv: Sequence[str], directory: Path, stdout: int | None = None) -> int:
            confined = detect().wrap(argv, layout.protected, [copy.root.parent])
            variables = {**env.variables, "PWD": str(directory)}
            with subprocess.Popen(confined, cwd=directory, env=variables, stdout=stdout) as process:
                code = _wait(process, adopts)
            return code if code >= 0 else 128 - code

        env = own()
        for line in copies.setup:
            if code := run(shell(line), copy.root, sys.stderr.fileno()):
                raise Refused(
                    f"The copy could not be set up: `{one_line(line)}` exited with code {code}. Mend copies.setup."
                )
        env = own() if copies.setup else env
        if env.doubt:
            say(f"The copy may not run its own code: {env.doubt}.")
        if not shutil.which(copy.cwd / command[0] if "/" in command[0] else command[0], path=env.variables.get("PATH")):
            raise Refused(
                f"'{one_line(command[0])}' is not a program in the copy. An ignored path must be listed in "
                "copies.copy, and a line of shell needs `sh -c`."
            )
        code = run(command, copy.cwd)
        copy.deserted = adopts and not _has_children()
        return code


def _spare_folder(here: Path) -> Path | None:
    """Of the session that this runs in, or that is live here. It deletes the folder as it closes."""
    inside = os.environ.get("NETA_SESSION")
    ids = [inside] if inside else [live.id for live in live_sessions() if here.is_relative_to(live.directory)]
    return next((folder for each in ids if os.access(folder := session_folder(each) / SPARE, os.W_OK)), None)


def _wait(process: subprocess.Popen[bytes], adopts: bool) -> int:
    """Orphans are collected as they end, or a test that stops a server would see it linger."""
    try:
        if sys.platform == "linux" and adopts:
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)) and ended.si_pid != process.pid:
                os.waitpid(ended.si_pid, 0)
        return process.wait()
    except KeyboardInterrupt:
        with suppress(subprocess.TimeoutExpired):  # it has had the signal too
            process.wait(PARTING_SECONDS)
        raise
    finally:
        process.kill()


def _has_children() -> bool:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False
