"""What the model has seen of each file and which it has changed, so that it never writes over what it has not seen."""

import hashlib
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from neta.neo.history.sessions import SavedSession
from neta.neo.history.turns import BRIEF_SECONDS

CLOCK_SLACK = 0.02  # a file's time comes from a coarser clock than ours
_UNSEEN = "unseen"  # in place of a digest


class KnownFiles:
    """The digests are saved with the session, since a person also edits between two of its runs."""

    def __init__(self, session: Callable[[], SavedSession]) -> None:
        self._session = session
        self._commands: list[tuple[float, float]] = []
        self._reached: dict[tuple[Path, str], int] = {}  # the first line not yet read

    def command_ran(self, began: float, ended: float) -> None:
        self._commands.append((began - CLOCK_SLACK, ended))

    def saved_by_a_command(self, path: Path, longest: float = math.inf) -> bool:
        """A file that is gone is judged by the folder that held it."""
        saved = next(one for one in (path, *path.parents) if os.path.lexists(one)).lstat().st_mtime
        return any(began <= saved <= ended < began + longest for began, ended in self._commands)

    @property
    def any_command_ran(self) -> bool:
        return bool(self._commands)

    def is_stale(self, path: Path, content: bytes) -> bool:
        """Whether it holds work that the model has not seen. One that was never read may have been seen by `cat`."""
        if known := self._session().files.get(str(path)):
            return known != _digest(content)
        saved_meanwhile = self._session().created < path.stat().st_mtime <= time.time()
        return saved_meanwhile and not self.saved_by_a_command(path, BRIEF_SECONDS)

    def knows(self, path: Path) -> bool:
        return bool(self._session().files.get(str(path)))

    def has_changed(self, path: Path, content: bytes) -> bool:
        """Since the model read it or wrote it."""
        return self._session().files.get(str(path)) not in (None, "", _UNSEEN, _digest(content))

    def read(self, path: Path, content: bytes, lines: range, to_the_end: bool) -> None:
        """A part of a file shows nothing of what has changed in the rest, but pages in a row add up."""
        digest = _digest(content)
        reached = self._reached.get((path, digest), 1)
        if lines.start <= reached:
            self._reached[path, digest] = max(reached, lines.stop)
        if (to_the_end and lines.start <= reached) or not self._session().files.get(str(path)):
            self._session().note_file(str(path), digest)

    def wrote(self, path: Path, content: bytes | None, stale: bool = False) -> None:
        digest = "" if content is None else _UNSEEN if stale else _digest(content)
        self._session().note_file(str(path), digest, changed=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
