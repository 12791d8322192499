"""Starts a hub's process. One may be started ahead, so that it loads while its owner does. It imports little."""

from __future__ import annotations

import atexit
import os
import socket
import subprocess
from contextlib import suppress

from neta.base.home import neta_home, own_command
from neta.confine.keeper import HUB_MARK
from neta.hub import STANDBY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from neta.hub.arguments import HubArguments

_ahead: list[tuple[subprocess.Popen[bytes], socket.socket]] = []


def start_ahead() -> None:
    """It opens nothing until `start_hub` gives it a session, and leaves if this process ends first."""
    with suppress(OSError):  # `start_hub` tries again, and reports it
        ours, its = socket.socketpair()
        with its:
            _ahead.append((_spawn([STANDBY, str(its.fileno())], STANDBY, [its.fileno()], subprocess.PIPE), ours))
        atexit.register(_dismiss)


def start_hub(given: HubArguments, log: int) -> subprocess.Popen[bytes]:
    """One that was started ahead has a `stderr`, which ends when it takes up the log."""
    import json

    arguments = json.dumps(vars(given))
    if _ahead:
        hub, line = _ahead[0]
        with suppress(OSError), line:  # it has died, and another will say why in the log
            socket.send_fds(line, [arguments[:1].encode()], [given.listener, given.lock, log])
            line.sendall(arguments[1:].encode())
            _ahead.clear()
            return hub
        _dismiss()
    return _spawn([arguments], given.id, [given.listener, given.lock], log)


def _dismiss() -> None:
    while _ahead:
        hub, line = _ahead.pop()
        with hub, line:
            hub.kill()


def _spawn(arguments: list[str], mark: str, descriptors: list[int], stderr: int) -> subprocess.Popen[bytes]:
    moved_home = {"NETA_DIR": str(neta_home())} if "NETA_DIR" in os.environ else {}  # it may be relative
    return subprocess.Popen(
        own_command(*arguments, module="neta.hub"),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        pass_fds=descriptors,
        cwd="/",
        env={**os.environ, **moved_home, HUB_MARK: mark},
        start_new_session=True,  # the terminal's signals are the leader's
    )
