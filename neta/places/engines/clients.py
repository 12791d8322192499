"""Asks an engine's own program one thing."""

import os
import tempfile
from collections.abc import Sequence

import anyio

from neta.backends.catalog import clean_environment
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.keeper import HUB_MARK

ASK_SECONDS = 50


class ClientFailed(Refused):
    """`str()` is a sentence with no cure yet."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


def client_environment() -> dict[str, str]:
    """Without the mark, the hub would end the program as a worker's orphan."""
    return clean_environment() | {HUB_MARK: "1"}


async def ask(what: str, argv: Sequence[str], stdin: bytes = b"", seconds: float = ASK_SECONDS) -> str:
    """Its output. `what` names the command in a failure."""
    try:
        # Not a pipe, which a program that fails early would break before it could be heard.
        with tempfile.TemporaryFile() as given, anyio.fail_after(seconds):
            given.write(stdin)
            given.seek(0)
            env = client_environment()
            done = await anyio.run_process(argv, stdin=given, check=False, env=env, start_new_session=True)
    except TimeoutError as error:
        raise ClientFailed(f"`{what}` did not finish within {seconds:g} s.") from error
    except OSError as error:
        raise ClientFailed(f"{one_line(os.path.basename(argv[0]))} cannot be run here ({error.strerror}).") from error
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace")[-800:], 800).rstrip(".")
        raise ClientFailed(f"`{what}` failed: {said or f'it exited with code {done.returncode}'}.", done.returncode)
    return done.stdout.decode(errors="replace")
