"""Hands a throw-away copy's untouched files on to the next copy, since making files is most of what a copy costs.

A file is handed on only if neither it nor its original has changed since it was copied. The kernel's change time tells
that, which no program can set.
"""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neta.repo.deleting import delete_folder, delete_path

FORMAT = 1
SPARE = "spare"  # in a live session's folder; it holds at most one copy
SETTLED_SECONDS = 2  # a second change within one tick of a disk's clock would not show
_COPY, _STAMPS = "copy", ".neta-stamps.json"


def _stamp(original: os.stat_result, copy: os.stat_result) -> int:
    return hash((
        original.st_ino, original.st_size, original.st_mode, original.st_mtime_ns, original.st_ctime_ns,
        copy.st_ino, copy.st_size, copy.st_mode, copy.st_mtime_ns, copy.st_ctime_ns,
    ))  # fmt: skip


def _folder_stamp(copy: os.stat_result) -> int:
    return hash((copy.st_ino, copy.st_mode, copy.st_uid, copy.st_gid))


class Reuse:
    def __init__(self, spare: Path, source: Path, root: Path) -> None:
        """`root` is the top of the copy, in a folder that holds nothing yet."""
        self._spare, self._source, self._root, self._holder = spare / _COPY, str(source), root, root.parent
        self._stamps: dict[str, int] = {}  # by path; a folder's ends in a slash
        self.unclaimed: dict[str, int] = {}  # the sizes of the files that are there already

    def take(self) -> bool:
        """Move the spare copy in, less all that is not as a fresh one's. If False, the folder may hold anything."""
        try:
            self._spare.rename(self._holder)
        except OSError:  # there is none, another try has it, or it is on another disk
            return True
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            saved = json.loads((self._holder / _STAMPS).read_bytes())
            if (saved["format"], saved["source"], saved["umask"]) == (FORMAT, self._source, _umask()):
                self._clear_around()
                self._prune(saved["stamps"])
                return True
        self._stamps, self.unclaimed = {}, {}
        return False

    def _clear_around(self) -> None:
        self._holder.chmod(0o700)
        for name in set(os.listdir(self._holder)) - {self._root.name}:
            delete_path(f"{self._holder}/{name}")

    def _prune(self, stamps: dict[str, int]) -> None:
        pending = [""]
        while pending:
            folder = pending.pop()
            place, origin = f"{self._root}/{folder}", f"{self._source}/{folder}"
            if stamps.get(folder) != _folder_stamp(os.lstat(place[:-1])) or not _is_folder(origin[:-1] or "/"):
                delete_path(place[:-1])
                continue
            self._stamps[folder] = stamps[folder]
            with _opened(place) as copies, _opened(origin) as originals:
                pending += self._prune_files(folder, copies, originals, stamps)

    def _prune_files(self, folder: str, copies: int, originals: int, stamps: dict[str, int]) -> list[str]:
        """Returns the folders in it. By descriptor, which spares following each whole path."""
        inner = []
        for name in os.listdir(copies):
            path, copy = folder + name, os.lstat(name, dir_fd=copies)
            if stat.S_ISDIR(copy.st_mode):
                inner.append(path + "/")
                continue
            try:
                stamp = _stamp(os.lstat(name, dir_fd=originals), copy)
            except FileNotFoundError:
                stamp = None
            if stamp and stamp == stamps.get(path):
                self._stamps[path], self.unclaimed[path] = stamp, copy.st_size
            else:
                os.unlink(name, dir_fd=copies)
        return inner

    def note_folder(self, path: str) -> None:
        if ".git" not in path.split("/"):  # which is always made anew
            self._stamps[f"{path}/" if path else ""] = _folder_stamp(os.lstat(self._root / path))

    def note_file(self, path: str, original: os.stat_result, looked_at: float) -> None:
        """`original` is from before it was copied."""
        copy = os.lstat(f"{self._root}/{path}")
        if original.st_ctime < looked_at - SETTLED_SECONDS and copy.st_ctime_ns % 10**9:  # or the clock is too coarse
            self._stamps[path] = _stamp(original, copy)

    def drop_unclaimed(self, folders: set[str]) -> None:
        """What is no longer to be copied, such as a file that git now ignores. `folders` are the ones that are."""
        for path in self.unclaimed:
            os.unlink(f"{self._root}/{path}")
        for folder in sorted((path[:-1] for path in self._stamps if path.endswith("/")), reverse=True):
            if folder not in folders and not os.listdir(self._root / folder):
                os.rmdir(self._root / folder)

    def leave(self) -> None:
        """For the next copy. If the session has one already, or has closed, the folder stays where it is."""
        with suppress(OSError):
            self._clear_around()
            saved = {"format": FORMAT, "source": self._source, "umask": _umask(), "stamps": self._stamps}
            with (self._holder / _STAMPS).open("x") as file:
                file.write(json.dumps(saved))
            self._holder.rename(self._spare)


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def allow_spare(session_folder: Path) -> None:
    with suppress(OSError):  # then each copy is made in full
        (session_folder / SPARE).mkdir(mode=0o700, exist_ok=True)


def delete_spare(session_folder: Path) -> None:
    """Moved first, so that a try which ends now has nowhere to leave its copy."""
    with suppress(OSError):
        (session_folder / SPARE).rename(session_folder / f"{SPARE}-{os.urandom(3).hex()}")
    for old in session_folder.glob(f"{SPARE}-*"):
        delete_folder(old)
