"""The daemon's log, on stderr. No client, and no fault that repeats, can make it fill a disk in a hurry."""

import logging
import os
import sys
import time
from collections.abc import Callable
from urllib.parse import quote

from neta.base.text import clip, count, plain

ENTRY_LIMIT = 4000
BURST = 500_000  # characters
RATE = 20  # characters a second after that, which is under 2 MB a day
REPEAT_SECONDS = 60


class DaemonLog(logging.Handler):
    """Call it with a line. As a handler, it takes what the server and the event loop would print themselves."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(logging.ERROR)
        self._clock, self._allowance, self._counted_at = clock, float(BURST), clock()
        self._latest, self._latest_at, self._left_out = "", 0.0, 0
        self.tokens: list[str] = []

    def redacted(self, text: str) -> str:
        for token in self.tokens:
            text = text.replace(token, "[token]").replace(quote(token), "[token]")
        return text

    def emit(self, record: logging.LogRecord) -> None:
        self(self.format(record))

    def __call__(self, text: str) -> None:
        now, entry = self._clock(), plain(clip(self.redacted(text), ENTRY_LIMIT))
        self._allowance = min(BURST, self._allowance + (now - self._counted_at) * RATE)
        self._counted_at = now
        repeated = entry == self._latest and now < self._latest_at + REPEAT_SECONDS
        if repeated or self._allowance < len(entry):
            self._left_out += 1
        else:
            self._latest, self._latest_at = entry, now
            self.write(entry)

    def write(self, entry: str) -> None:
        """Whatever is left of the allowance."""
        gap = [f"({count(self._left_out, 'line')} left out, as repeats or too many.)"] if self._left_out else []
        text = "\n".join(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}" for line in (*gap, entry))
        self._allowance, self._left_out = self._allowance - len(text), 0
        try:
            print(text, file=sys.stderr, flush=True)
        except OSError:  # its terminal or pipe has gone, which is no reason to drop messages
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
