"""The client's end of the hub's socket."""

from __future__ import annotations

import json
import os
import socket
import time
from io import BufferedReader

from neta.base.errors import Refused

TYPE_CHECKING = False  # typing itself is too slow to import here
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Raised only when an older hub could misread a newer command. New operations and fields do not need it.
PROTOCOL = 1
REQUEST_LIMIT = 16 << 20
TRIES, RETRY_SECONDS = 10, 0.2
SERVED_SECONDS = 1  # a call that lasted this long had a hub, so a long wait survives any number of restarts
UNKNOWN_OPERATION = "hub does not know"  # in the refusal of every release
_SANDBOXED = "This shell's sandbox cannot reach the session. Use the neta_ tools instead."


class Unreachable(Refused):
    """No hub answers. It may be restarting, or the session may be over."""


def open_line(path: str, operation: str, **fields: object) -> tuple[socket.socket, BufferedReader, dict[str, Any]]:
    """Connect, ask for an operation, and read the hub's first answer."""
    token = os.environ.get("NETA_WORKER_TOKEN", "")
    hello = {"protocol": PROTOCOL, "operation": operation, "token": token, **fields}
    try:
        connection = socket.socket(socket.AF_UNIX)
    except PermissionError as error:
        raise Refused(_SANDBOXED) from error
    lines = connection.makefile("rb")
    try:
        connection.connect(path)
        connection.sendall(json.dumps(hello).encode() + b"\n")
        answer: dict[str, Any] = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        hang_up(connection, lines)
        if isinstance(error, PermissionError):
            raise Refused(_SANDBOXED) from error
        raise Unreachable(
            "The session's hub is not answering. If its leader is still open, quit that to see why."
        ) from error
    if "error" in answer:
        hang_up(connection, lines)
        raise Refused(answer["error"])
    return connection, lines, answer


def hang_up(connection: socket.socket, lines: BufferedReader) -> None:
    lines.close()
    connection.close()


def call(path: str, operation: str, arguments: dict[str, Any] | None = None, data: bool = False) -> dict[str, Any]:
    """The answer has `text` and, if asked for, `data`."""
    connection, lines, answer = open_line(path, operation, arguments=arguments or {}, data=data)
    hang_up(connection, lines)
    return answer


def call_in_parts(path: str, operation: str, arguments: dict[str, Any], take: Callable[[str], None]) -> dict[str, Any]:
    """`take` is given a long text piece by piece, ahead of the answer. An earlier release's answer has it all."""
    connection, lines, answer = open_line(path, operation, arguments=arguments, data=True, parts=True)
    with connection, lines:
        while "part" in answer:
            take(answer["part"])
            try:
                answer = json.loads(lines.readline())
            except (OSError, ValueError) as error:
                raise Unreachable(
                    "The session's hub stopped, so the output is cut short. Run the command again."
                ) from error
    if "error" in answer:
        raise Refused(answer["error"])
    return answer


def call_across_restarts(path: str, operation: str, arguments: dict[str, Any] | None = None) -> dict[str, Any]:
    """For a call that may be made twice. A launcher keeps the socket while it restarts a hub, but a call is cut off."""
    failures = 0
    while failures < TRIES:
        began = time.monotonic()
        try:
            return call(path, operation, arguments, data=True)
        except Unreachable:
            if not os.path.exists(path):
                break
            failures = 0 if time.monotonic() > began + SERVED_SECONDS else failures + 1
            time.sleep(RETRY_SECONDS)
    raise Unreachable("The session has ended.")
