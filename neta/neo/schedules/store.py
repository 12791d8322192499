"""A repository's schedules on disk. Every change is made under a lock, so that each firing has one owner."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, takewhile

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.locks import locked, open_lock, try_lock
from neta.base.text import unknown
from neta.neo.base import schema
from neta.neo.base.schema import as_data
from neta.neo.history.sessions import control_folders
from neta.neo.schedules.cron import times
from neta.repo.layout import Layout
from neta.settings.documents import read_document

FORMAT = 1
MOST = 50
PROMPT_LIMIT = 4000
LATE_SECONDS = 120  # a run that would start later than this counts as missed
COUNTED = 1000  # missed runs, at a time


class ScheduledPrompt(Struct):
    id: int
    cron: str
    prompt: str
    directory: str
    settled: float  # every run due up to this moment was made, or counted as missed
    paused: bool = False
    missed: int = 0
    last: str = ""  # how the last run went


class Book(Struct):
    format: int = FORMAT
    next_id: int = 1
    schedules: list[ScheduledPrompt] = field(default_factory=list)

    def find(self, word: str) -> ScheduledPrompt:
        by_id = {str(one.id): one for one in self.schedules}
        if word not in by_id:
            raise Refused(f"{unknown('schedule', word, by_id)} /schedule lists them.")
        return by_id[word]

    def add(self, cron: str, prompt: str, directory: str, now: float) -> ScheduledPrompt:
        if next(times(cron, now), None) is None:
            raise Refused(f"'{cron}' is never due. Check its day and month.")
        if not prompt.strip() or len(prompt) > PROMPT_LIMIT:
            raise Refused(f"A schedule needs a prompt of 1 to {PROMPT_LIMIT:,} characters after its cron line.")
        if len(self.schedules) >= MOST:
            raise Refused(f"There are {MOST} schedules already. Remove one first.")
        number = max([self.next_id, *(one.id + 1 for one in self.schedules)])
        self.next_id = number + 1
        self.schedules.append(ScheduledPrompt(number, " ".join(cron.split()), prompt, directory, now))
        return self.schedules[-1]


def settle(schedule: ScheduledPrompt, now: float) -> tuple[bool, list[float]]:
    """Bring a schedule up to `now`: whether to run it, and the times that were missed."""

    def since(start: float) -> list[float]:
        return list(islice(takewhile(lambda moment: moment <= now, times(schedule.cron, start)), COUNTED))

    due = [] if schedule.paused else since(schedule.settled)
    if not due:
        return False, []
    fresh = since(max(schedule.settled, now - LATE_SECONDS))[-1:]
    missed = [moment for moment in due if moment not in fresh]
    schedule.settled = now
    schedule.missed += len(missed)
    return bool(fresh), missed


class ScheduleStore:
    def __init__(self, layout: Layout) -> None:
        self.file = control_folders(layout)[0] / "schedules.json"
        self._locks = self.file.parent / "locks"

    def read(self) -> Book:
        if not os.path.lexists(self.file):
            return Book()
        document = read_document(self.file)
        if str(document.get("format", FORMAT)) != str(FORMAT):
            raise Refused(f"{self.file} was written by a newer Neo. Upgrade neta to use it.")
        return schema.parse(Book, document, str(self.file))

    @contextmanager
    def changing(self) -> Iterator[Book]:
        with locked(self._locks / "schedules"):
            book = self.read()
            before = as_data(book)
            yield book
            if as_data(book) != before:
                write_private(self.file, json.dumps(as_data(book), indent=2, ensure_ascii=False) + "\n")

    @contextmanager
    def running(self, schedule: ScheduledPrompt) -> Iterator[None]:
        """Held for the length of a run, so that a slow one is never overtaken by the next."""
        with open(open_lock(self._locks / f"schedule-{schedule.id}"), "rb") as lock:
            if not try_lock(lock.fileno()):
                raise Refused("its last run is still going.")
            yield
