"""`neta try`: a command in a throw-away copy, with the original read-only."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import one_line, say
from neta.confine.commands import shell
from neta.confine.sandbox import detect
from neta.places.members import COPIES
from neta.repo.environment import OwnEnvironment, own_environment
from neta.repo.layout import find_layout
from neta.repo.ports import own_ports
from neta.repo.trial import throwaway_copy
from neta.settings.model import CopySettings
from neta.settings.validation import validate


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

    with (
        throwaway_copy(here, copies.ignored, Path(scratch) if scratch else None) as copy,
        own_ports(copies.ports) as port,
    ):
        base = {name: value for name, value in os.environ.items() if name != "NETA_PORT"}
        base |= {"NETA_PORT": str(port)} if port else {}

        def own() -> OwnEnvironment:
            return own_environment(base, layout.root, copy.root, copy.cwd, copy.root.with_name(".python"))

        def run(argv: Sequence[str], directory: Path, stdout: int | None = None) -> int:
            confined = detect().wrap(argv, layout.protected, [copy.root.parent])
            code = subprocess.call(confined, cwd=directory, env={**env.variables, "PWD": str(directory)}, stdout=stdout)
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
        return run(command, copy.cwd)
