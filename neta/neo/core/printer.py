"""Shows a turn as plain lines."""

import sys
from typing import TextIO

from neta.base.text import one_line, plain
from neta.neo.base.events import Event, Notice, Retrying, Reviewed, Text, ToolFinished, ToolStarted, Unattended


def progress_line(event: Event) -> str | None:
    """One line for an event that is not part of the reply, safe for a terminal."""
    match event:
        case ToolStarted():
            return f"→ {one_line(event.title, 160)}"
        case ToolFinished(result=result) if result.failed:
            last = result.text.rpartition("\n")[2]
            return f"  ✗ {one_line(last, 240)}"
        case Reviewed():
            return f"reviewer {event.verdict}: {one_line(event.reason or event.call.name, 400)}"
        case Retrying():
            return f"Retrying in {event.seconds:.3g} s: {one_line(event.reason, 240)}"
        case Notice():
            return plain(event.text)
    return None


class Printer(Unattended):
    """Progress goes to stderr. Replies stream to `replies`, if it is given."""

    def __init__(self, replies: TextIO | None = None) -> None:
        self._replies = replies
        self._mid_line = False

    async def show(self, event: Event) -> None:
        if isinstance(event, Text) and self._replies:
            print(plain(event.text), end="", file=self._replies, flush=True)
            self._mid_line = not event.text.endswith("\n")
        elif line := progress_line(event):
            self.end_line()
            print(line, file=sys.stderr, flush=True)

    def end_line(self) -> None:
        if self._mid_line:
            print(file=self._replies, flush=True)
            self._mid_line = False
