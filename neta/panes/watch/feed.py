"""Follows a worker, a room or the team, one answer of the hub at a time."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any, NotRequired, TypedDict

from neta.quick.wire import Unreachable, call

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]

# A launcher keeps the socket open while it restarts its hub, so only calls that were in flight fail.
RETRIES = 3
RETRY_SECONDS = 0.2


class Card(TypedDict):
    id: str
    name: str
    role: str
    tier: str
    team: str | None
    engine: str
    state: str
    active: bool
    attached: bool
    task: str
    reason: str
    startedAt: float | None
    endedAt: float | None
    cost: str
    dollars: str
    doing: NotRequired[str]  # in the team's view


class Slot(TypedDict):
    holder: str | None
    queue: list[str]


class Update(TypedDict):
    kind: str  # worker, room or team
    subject: str
    live: bool
    workers: list[Card]
    entries: list[tuple[str, str, str, bool]]  # kind, text, author, and whether the next entry is the rest of it
    skipped: bool
    more: bool
    after: int
    stamp: int
    directory: NotRequired[str]
    writerSlot: NotRequired[Slot]
    counts: NotRequired[dict[str, int]]
    cost: NotRequired[str]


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
