"""A pod's main process, which lasts as long as its one link. A file's lock ties the two together."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.home import neta_home
from neta.base.locks import locked, open_lock, try_lock

HOLD, HELD = "--hold", "--held"  # arguments of `neta far`: for the main process, and for the link's
_LOOK_SECONDS = 0.1


def _file() -> Path:
    return neta_home() / "pod-link"


def hold(seconds: float) -> int:
    """Waits that long for a link, and then for its end."""

    def pass_on(number: int, _: object) -> None:
        if not (link := _link()):
            raise SystemExit(0)
        with suppress(ProcessLookupError):  # so that it ends gently, and tells the hub why
            os.kill(link, number)

    signal.signal(signal.SIGTERM, pass_on)
    private_folder(neta_home())
    with suppress(OSError):  # the empty volume hides the image's. An agent that needs a home will say so
        Path.home().mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    while not _link():
        if time.monotonic() > deadline:
            raise Refused(f"No hub reached this pod within {seconds:g} s. If one is trying, raise leaseSeconds.")
        time.sleep(_LOOK_SECONDS)
    with locked(_file()):
        return 0


def _link() -> int:
    """Its process, once that has the lock."""
    try:
        return int(_file().read_text() or 0)
    except FileNotFoundError:
        return 0


def keep_pod() -> None:
    """Until this process ends, however that happens."""
    descriptor = open_lock(_file())
    if not try_lock(descriptor) or _link():
        raise Refused("This pod has had its link. Each link gets a pod of its own.")
    os.write(descriptor, str(os.getpid()).encode())
