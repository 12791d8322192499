"""`neta watch` into a pipe or a file: plain lines, until nobody whom it follows is at work."""

import re
from collections.abc import Iterator
from contextlib import suppress

from neta.base.text import one_line, plain
from neta.panes.watch import looks
from neta.panes.watch.feed import Ask, follow
from neta.panes.watch.team_view import in_order, slot_line
from neta.quick.follow_reply import Card, Update
from neta.quick.wire import Unreachable


def watch_as_lines(ask: Ask, subject: str) -> str:
    """Returns what to say afterwards, if anything."""
    with suppress(Unreachable):
        updates = _until_rest(follow(ask, subject))
        for text in _stream(updates) if subject else _team(updates):
            print(plain(text), end="", flush=True)
        return ""
    return "The session has ended."


def _until_rest(updates: Iterator[Update]) -> Iterator[Update]:
    for update in updates:
        yield update
        if not update["more"] and not any(card["active"] for card in update["workers"]):
            return


def _summary(card: Card) -> str:
    facts = looks.dotted(f"{card['tier']} {card['role']}".strip(), card["engine"], looks.clock(card), card["cost"])
    return " ".join(filter(None, [card["id"], card["name"] and f'"{card["name"]}"', card["state"], f"({facts})"]))


def _stream(updates: Iterator[Update]) -> Iterator[str]:
    runs_on, at_start = "", True  # the kind of entry that would carry on the last one
    for update in updates:
        for kind, text, author, continues in update["entries"]:
            text = _unmistakable(plain(text), kind, at_start if kind == runs_on else kind == "text")
            if kind != runs_on:
                lead = {"text": "", "post": f"{author}: "}.get(kind, f"[{kind}] ")
                text = ("" if at_start else "\n") + lead + text
            runs_on = kind if continues or kind in ("text", "thought") else ""
            text += "" if runs_on or text.endswith("\n") else "\n"
            at_start = text.endswith("\n")
            yield text
    yield "" if at_start else "\n"
    if update["kind"] == "worker":
        yield _summary(update["workers"][0]) + "\n"


def _unmistakable(text: str, kind: str, begins_line: bool) -> str:
    """Marks a line within an entry that could pass for the start of another."""
    start = r"(?=.)" if kind == "post" else r"(?=\[)"
    return re.sub(rf"(?:{'^|' * begins_line}(?<=\n)){start}", "> ", text) if kind != "plan" else text


def _team(updates: Iterator[Update]) -> Iterator[str]:
    states: dict[str, str] = {}
    slot = ""
    for update in updates:
        for card in in_order(update):
            if states.get(card["id"]) != card["state"]:
                states[card["id"]] = card["state"]
                asked = (
                    question := card.get("question")
                ) and f"{question['id']} {question['request']}: {question['text']}"
                yield f"{_summary(card)}: {one_line(asked or card['reason'] or card['task'], 400)}\n"
        if slot != slot_line(update):
            slot = slot_line(update)
            yield f"{slot}\n"
    if not states:
        yield "No workers.\n"
