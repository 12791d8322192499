"""What a bench has done so far, kept in neta's home so that it can go on after an interruption."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import neta_home
from neta.base.locks import open_lock, try_lock
from neta.bench.scores import TaskOutcome
from neta.repo.deleting import delete_folder

_HOLDER = "neta-bench-"


class BenchProgress(BaseModel):
    """Stored, so a field is never renamed or given a new meaning."""

    format: Literal[1] = 1
    head: str  # later commits do not change the tasks of a bench that has begun
    examined: dict[str, str] = {}  # commit: why it is no task, or nothing
    outcomes: dict[str, TaskOutcome] = {}  # by commit, strategy and staffing


class BenchFiles:
    def __init__(self, repository: Path, plan: object) -> None:
        self._folder = neta_home() / "bench" / _digest(str(repository))
        self._file = self._folder / f"unfinished-{_digest(plan)}.json"

    def load(self) -> BenchProgress | None:
        try:
            return BenchProgress.model_validate(json.loads(self._file.read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Refused(f"{self._file} is damaged, or from a newer neta. --fresh starts again.") from error

    def save(self, progress: BenchProgress) -> None:
        write_private(self._file, json.dumps(progress.model_dump()))

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def finish(self, result: dict[str, Any]) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.json"
        file = write_private(self._folder / name, json.dumps({"format": 1, **result}, indent=2))
        self.forget()
        return file

    @contextmanager
    def holder(self) -> Iterator[Path]:
        """A folder for the copies. A repository has one at a time, since one bench's copies hold another's answers."""
        with open(open_lock(self._folder / "lock"), "rb") as lock:
            if not try_lock(lock.fileno()):
                raise Refused("Another `neta bench` is at work on this repository. Wait for it to end.")
            note = self._folder / "holder"
            if note.exists() and (left := Path(os.fsdecode(note.read_bytes()))).name.startswith(_HOLDER):
                delete_folder(left)
            holder = Path(tempfile.mkdtemp(prefix=_HOLDER)).resolve()
            try:
                write_private(note, os.fsencode(holder))
                yield holder
            finally:
                delete_folder(holder)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
