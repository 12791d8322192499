"""How a worker's state and time are shown."""

import time

from neta.panes.labels import ASKING, MARKS
from neta.panes.watch.cells import ALERT, CYAN, DIM, GREEN, RED, YELLOW, Span
from neta.quick.follow_reply import Card

_MARKS = {**MARKS, "running": "●", "starting": "◌", "queued": "◌", "stalled": "!"}
_STYLES = {
    ASKING: ALERT,
    "idle": GREEN,
    "running": CYAN,
    "starting": CYAN,
    "blocked": ALERT,
    "stalled": ALERT,
    "done": GREEN,
    "failed": RED,
}


def state(card: Card) -> Span:
    word = card["state"]
    return _STYLES.get(word, DIM if word == "queued" else YELLOW), f"{_MARKS.get(word, '·')} {word}"


def clock(card: Card) -> str:
    if card["startedAt"] is None:
        return ""
    minutes, seconds = divmod(max(int((card["endedAt"] or time.time()) - card["startedAt"]), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def ticking(cards: list[Card]) -> bool:
    return any(card["startedAt"] is not None and card["endedAt"] is None for card in cards)
