"""Follows a worker, a room or the team, one answer of the hub at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from neta.quick.follow_reply import Update
from neta.quick.wire import call, call_across_restarts

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]


def ask_hub(socket: str, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A message must not be sent twice."""
    return (call_across_restarts if operation == "follow" else call)(socket, operation, arguments)


def follow(ask: Ask, subject: str, tail: int = 0) -> Iterator[Update]:
    """With `tail`, from about that many characters before the end. Of a closed session, all there is."""
    update: Update = ask("follow", {"subject": subject, "tail": tail})["data"]
    yield update
    while update["live"] or update["more"]:
        position = {"subject": update["subject"], "after": update["after"], "seen": update["stamp"]}
        update = ask("follow", position)["data"]
        yield update
