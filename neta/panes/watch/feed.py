"""Follows a worker, a room or the team, one answer of the hub at a time."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from neta.quick.follow_reply import Update
from neta.quick.wire import Unreachable, call

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]

# A launcher keeps the socket open while it restarts its hub, so only calls that were in flight fail.
RETRIES = 3
RETRY_SECONDS = 0.2


class SessionOver(Exception):
    pass


def asking(socket: str) -> Ask:
    def ask(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        for _ in range(RETRIES if operation == "follow" else 0):  # a message must not be sent twice
            try:
                return call(socket, operation, arguments, data=True)
            except Unreachable:
                if not os.path.exists(socket):
                    break
                time.sleep(RETRY_SECONDS)
        if operation == "follow":
            raise SessionOver
        return call(socket, operation, arguments, data=True)

    return ask


def follow(ask: Ask, subject: str, tail: int = 0) -> Iterator[Update]:
    """With `tail`, from about that many characters before the end. Of a closed session, all there is."""
    update: Update = ask("follow", {"subject": subject, "tail": tail})["data"]
    yield update
    while update["live"] or update["more"]:
        update = ask("follow", {"subject": update["subject"], "after": update["after"], "seen": update["stamp"]})[
            "data"
        ]
        yield update
