"""A command's output: in pieces for the screen, short for the prompt, and whole in a file."""

import codecs
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from neta.base.files import private_folder
from neta.base.text import plain

WHOLE_BYTES = 30_000  # up to here the model gets all of it
EXCERPT_BYTES = 10_000
LOG_LIMIT = 100 << 20
LIVE_BYTES = 16_000  # of one piece for the screen
KEPT_DAYS = 7


def new_log(folder: Path) -> Path:
    """An empty file in a session's folder of logs. The first one clears away the logs of sessions long idle."""
    if not folder.is_dir():
        private_folder(folder)
        for other in folder.parent.iterdir():
            with suppress(OSError):  # another Neo was quicker
                if max(one.stat().st_mtime for one in (other, *other.iterdir())) < time.time() - KEPT_DAYS * 86400:
                    shutil.rmtree(other)
    numbers = count(len(os.listdir(folder)) + 1)
    log = next(log for number in numbers if not (log := folder / f"{number}.log").exists())
    log.touch(0o600)
    return log


def shortened(text: str, limit: int, folder: Path, shown: Callable[[Path], str]) -> str:
    """Any tool's result. If it is too long for the prompt, it is saved whole."""
    if len(text) <= limit:
        return text
    output = Output(folder, shown, limit)
    output.add(text.encode())
    return output.take()


class Output:
    """Holds little, however much is added. The log is made only when the output outgrows the prompt, or on request."""

    def __init__(self, folder: Path, shown: Callable[[Path], str], limit: int) -> None:
        self._folder, self._shown, self._limit = folder, shown, min(limit, WHOLE_BYTES)
        self._log: Path | None = None
        self._unsaved = ""  # why the log is not whole
        self._size = 0
        self._head, self._tail = b"", b""  # of what the model has not had
        self._fresh, self._lines, self._first_line = 0, 0, 1
        self._live = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes) -> None:
        if self._size + len(chunk) > self._limit:
            self.start_log()
        self._save(chunk)
        self._size += len(chunk)
        self._fresh += len(chunk)
        self._lines += chunk.count(b"\n")
        self._head += chunk[: self._limit - len(self._head)]
        self._tail = (self._tail + chunk)[-self._limit :]
        self._live = (self._live + chunk)[-LIVE_BYTES:]

    def start_log(self) -> None:
        """It must come before the first `take`, for the log to be whole."""
        if not self._log and not self._unsaved:
            try:
                self._log = new_log(self._folder)
            except OSError as error:
                self._unsaved = error.strerror or str(error)
            self._save(self._head)

    @property
    def whereabouts(self) -> str:
        if not self._log:
            return f"the output could not be saved ({self._unsaved})"
        if self._unsaved:
            return f"only the start of the output is in {self._shown(self._log)} ({self._unsaved})"
        return f"the whole output is in {self._shown(self._log)}"

    def take_live(self) -> str:
        """For the screen: what has come since it last asked."""
        piece, self._live = self._live, b""
        return plain(self._decoder.decode(piece).replace("\r\n", "\n").replace("\r", "\n"))

    def take(self, limit: int = WHOLE_BYTES) -> str:
        """For the model: what it has not had yet, with a gap in the middle if that is much."""
        text = _readable(self._head) if self._fresh <= min(limit, self._limit) else self._excerpt(limit)
        self._head, self._tail, self._fresh, self._first_line = b"", b"", 0, self._lines + 1
        return text

    def _excerpt(self, limit: int) -> str:
        room = min(limit, self._limit, EXCERPT_BYTES)
        head, tail = self._head[: room // 3], self._tail[room // 3 - room :]
        head = head[: head.rfind(b"\n") + 1] or head
        tail = tail[tail.find(b"\n") + 1 :] or tail
        first, last = self._first_line + head.count(b"\n"), self._lines - tail.count(b"\n")
        gap = f"lines {first}-{last}" if last > first else f"{self._fresh - len(head) - len(tail):,} bytes"
        return f"{_readable(head)}\n[… truncated: {gap} left out; {self.whereabouts} ]\n{_readable(tail)}"

    def _save(self, chunk: bytes) -> None:
        if not self._log or self._unsaved or not chunk:
            return
        try:
            with self._log.open("ab") as file:
                file.write(chunk)
        except OSError as error:
            self._unsaved = error.strerror or str(error)
        if self._size + len(chunk) > LOG_LIMIT:
            self._unsaved = f"a log holds {LOG_LIMIT >> 20} MB"


def _readable(data: bytes) -> str:
    """Of a line that a progress bar drew again and again, only its last state."""
    lines = re.sub(r"\r+(?=\n|\Z)", "", data.decode(errors="replace")).split("\n")
    return plain("\n".join(line.rpartition("\r")[2] for line in lines)).rstrip()
