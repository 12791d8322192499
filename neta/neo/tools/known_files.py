"""What the model has seen of each file and which it has changed, so that it never writes over what it has not seen."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

from neta.neo.history.sessions import SavedSession

CLOCK_SLACK = 0.02  # a file's time comes from a coarser clock than ours
_UNSEEN = "unseen"  # in place of a digest


class KnownFiles:
    """The digests are saved with the session, since a person also edits between two of its runs."""

    def __init__(self, session: Callable[[], SavedSession]) -> None:
        self._session = session
        self._opened = time.time()
        self._commands: list[tuple[float, float]] = []

    def command_ran(self, began: float, ended: float) -> None:
        self._commands.append((began - CLOCK_SLACK, ended))

    def saved_by_a_command(self, path: Path) -> bool:
        saved = path.lstat().st_mtime
        return any(began <= saved <= ended for began, ended in self._commands)

    def is_stale(self, path: Path, content: bytes) -> bool:
        """Whether it holds work that the model has not seen. One that was never read may have been seen by `cat`."""
        if known := self._session().files.get(str(path)):
            return known != _digest(content)
        return self._opened < path.stat().st_mtime <= time.time() and not self.saved_by_a_command(path)

    def read(self, path: Path, content: bytes, whole: bool) -> None:
        """A part of a file shows nothing of what has changed in the rest."""
        if whole or str(path) not in self._session().files:
            self._session().note_file(str(path), _digest(content))

    def wrote(self, path: Path, content: bytes, stale: bool = False) -> None:
        self._session().note_file(str(path), _UNSEEN if stale else _digest(content), changed=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
