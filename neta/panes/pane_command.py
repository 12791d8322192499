"""Runs a command in a new pane with its caller's environment, where a multiplexer would give it the server's.

The orders wait in a private file, so that the multiplexer has nothing long or odd to quote. The pane's process locks
that file for as long as it lives: any process can tell whether the pane is still there, and end it.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from neta.base.files import write_private
from neta.base.home import own_command
from neta.base.locks import is_locked, try_lock

FORMAT = 1
START_SECONDS = 60
# These describe the pane itself.
_PANE_VARIABLES = (
    *("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLUMNS", "LINES", "TMUX", "TMUX_PANE"),
    *("ZELLIJ", "ZELLIJ_SESSION_NAME", "ZELLIJ_PANE_ID", "HERDR_PANE_ID", "HERDR_TAB_ID", "HERDR_WORKSPACE_ID"),
)


class PaneCommand:
    def __init__(self, path: Path) -> None:
        self.path = path

    def order(self, argv: Sequence[str], env: Mapping[str, str], directory: Path, linger: bool = False) -> list[str]:
        """Returns the pane's command. With `linger`, a command that fails keeps its pane until the person has read."""
        orders = {"format": FORMAT, "argv": argv, "env": dict(env), "directory": str(directory), "linger": linger}
        write_private(self.path, json.dumps(orders))
        return own_command(str(self.path), module=__name__)

    def waiting(self) -> bool:
        """No pane has taken the orders yet."""
        return self._content().startswith(b"{")

    def running(self) -> bool:
        return is_locked(self.path)

    def alive(self) -> bool:
        with suppress(OSError):
            return (self.waiting() and time.time() - self.path.stat().st_mtime < START_SECONDS) or self.running()
        return False

    def end(self) -> None:
        """A pane that has yet to start finds no orders, and leaves."""
        with suppress(OSError, ValueError):
            if self.running():
                os.kill(int(self._content()), signal.SIGTERM)
        self.path.unlink(missing_ok=True)

    def _content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError:
            return b""


def _take(file: int) -> None:
    while os.pread(file, 1, 0) == b"{" and not try_lock(file):
        time.sleep(0.01)


def main(path: str) -> int:
    try:
        file = os.open(path, os.O_RDWR)
        _take(file)
        orders = json.loads(os.read(file, os.fstat(file).st_size))
    except (FileNotFoundError, ValueError):
        return 1  # withdrawn, or taken by another pane
    if not isinstance(orders, dict) or orders["format"] > FORMAT:
        return 1
    os.ftruncate(file, 0)  # an environment holds keys
    os.pwrite(file, b"%d" % os.getpid(), 0)
    os.set_inheritable(file, True)
    env = {name: value for name, value in orders["env"].items() if name not in _PANE_VARIABLES}
    env |= {name: os.environ[name] for name in _PANE_VARIABLES if name in os.environ}
    argv = orders["argv"]
    if orders["linger"]:
        pause = 'printf "\\nIt ended with code %s. Enter closes this tab. " $?; read -r _'
        argv = ["/bin/sh", "-c", f'trap : INT QUIT; "$@" || {{ {pause}; }}', "sh", *argv]
    os.chdir(orders["directory"])
    become(argv, env)
    return 1


def become(argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Replace this process, without passing on the signals that Python ignores."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], list(argv), {**env, "PWD": os.getcwd()})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
