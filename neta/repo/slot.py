"""One writer to a working tree, whichever session or program it belongs to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from neta.base.errors import Refused
from neta.base.locks import open_lock, try_lock
from neta.base.text import one_line
from neta.repo.git import Git
from neta.repo.rewrite import finish_cut_short

_FILE = "neta-writer"  # in the working tree's own git folder; it names the holder, and is empty when let go


class TreeSlot:
    def __init__(self, git: Git) -> None:
        self.path, self._git = git.git_dir / _FILE, git
        self._lock: int | None = None

    def holder(self) -> str:
        """Still there once a holder has been killed."""
        with suppress(OSError):
            return one_line(self.path.read_text(errors="replace"))
        return ""

    def try_take(self) -> bool:
        try:
            lock = open_lock(self.path)
        except OSError as error:
            raise Refused(f"Cannot open {self.path}: {error.strerror}. Check its permissions and the disk.") from error
        if try_lock(lock):
            self._lock = lock
        else:
            os.close(lock)
        return self._lock is not None

    def sign(self, holder: str) -> None:
        assert self._lock is not None
        with suppress(OSError):  # on a full disk the lock holds all the same
            os.ftruncate(self._lock, 0)
            os.pwrite(self._lock, holder.encode(), 0)

    def let_go(self) -> None:
        if self._lock is not None:
            self.sign("")
            os.close(self._lock)
            self._lock = None

    @contextmanager
    def held(self, holder: str) -> Iterator[None]:
        """For those who do not wait."""
        if not self.try_take():
            raise Refused(
                f"{self.holder() or 'A writer'} is writing in {self._git.root}. Try again once it has finished."
            )
        try:
            self.sign(holder)
            finish_cut_short(self._git)
            yield
        finally:
            self.let_go()
