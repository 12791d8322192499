"""Copies parts of a working tree so that nothing in the copy leads back to the original."""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.repo.names import shown
from neta.repo.python_environments import relocate
from neta.repo.reuse import Reuse

FILE_LIMIT = 500_000
BYTE_LIMIT = 5 << 30


class Copier:
    def __init__(self, source: Path, target: Path, reuse: Reuse | None = None) -> None:
        self.source, self.target, self._reuse = source, target, reuse
        self._began = time.time()
        self._files = self._bytes = 0
        self._folders = {""}
        self._environments: list[Path] = []

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The existing paths that a `copies.copy` setting names. Patterns such as */node_modules are allowed."""
        found = []
        for pattern in patterns:
            path = PurePosixPath(pattern)
            if path.is_absolute() or not path.parts or not {"..", ".git"}.isdisjoint(path.parts):
                raise Refused(
                    f"copies.copy names '{one_line(pattern, 80)}', which is not a path inside the working tree. "
                    "Give it from the top of the repository, such as node_modules."
                )
            try:
                matches = [self.source / path] if os.path.lexists(self.source / path) else self.source.glob(str(path))
                found += [str(match.relative_to(self.source)) for match in matches]
            except ValueError as error:
                raise Refused(f"copies.copy has a bad pattern, '{one_line(pattern, 80)}': {error}.") from error
        return [path for path in found if ".git" not in path.split("/")]

    def copy_all(self, paths: Iterable[str]) -> None:
        """Copy files, and folders with all that they hold. What is already in the copy stays as it is."""
        pending = list(paths)
        while pending:
            path = pending.pop()
            try:
                pending += self._copy(path)
            except (FileNotFoundError, NotADirectoryError):
                continue  # deleted, perhaps a moment ago by a writer
            except OSError as error:
                raise Refused(
                    f"Cannot copy {shown(path)} to {self.target}: {error.strerror}. "
                    "Check its permissions and the free space."
                ) from error
        while self._environments:
            relocate(self._environments.pop(), self.source, self.target)

    def claim(self, path: str) -> bool:
        """Whether an earlier copy has handed this file on, so that it need not be copied."""
        if self._reuse is None or (size := self._reuse.unclaimed.pop(path, None)) is None:
            return False
        self._make_folder(path.rpartition("/")[0])
        self._count(size)
        return True

    def finish(self) -> None:
        if self._reuse:
            self._reuse.drop_unclaimed(self._folders)
            for folder in self._folders:
                self._reuse.note_folder(folder)

    def _copy(self, path: str) -> list[str]:
        if self.claim(path):
            return []
        source, target = f"{self.source}/{path}", f"{self.target}/{path}"
        found = os.lstat(source)
        if stat.S_ISDIR(found.st_mode):
            if Path(source) in (self.target, self.target.parent) or not self._make_folder(path):
                return []
            # A .git file points at the original's git folder.
            return [
                f"{path}/{name}" for name in os.listdir(source) if name != ".git" or os.path.isdir(f"{source}/.git")
            ]
        if not self._make_folder(os.path.dirname(path)) or os.path.lexists(target):
            return []
        self._count(found.st_size)
        if stat.S_ISLNK(found.st_mode):
            os.symlink(self._link_in_copy(source), target)
        elif stat.S_ISREG(found.st_mode):
            shutil.copy2(source, target)
            if path.endswith("/pyvenv.cfg"):  # never handed on, so that each copy is relocated
                self._environments.append(Path(target).parent)
            elif self._reuse:
                self._reuse.note_file(path, found, self._began)
        return []

    def _make_folder(self, path: str) -> bool:
        """False where the way leads through a link, which could take the writing out of the copy."""
        if path not in self._folders:
            folder = self.target / path
            if not self._make_folder(os.path.dirname(path)) or folder.is_symlink() or folder.is_file():
                return False
            folder.mkdir(exist_ok=True)
            self._folders.add(path)
        return True

    def _link_in_copy(self, link: str) -> str:
        text = os.readlink(link)
        aim = Path(os.path.normpath(os.path.join(os.path.dirname(link), text)))
        if aim.is_relative_to(self.source) and not os.path.isabs(text) and not self._climbs_out(link, text):
            return text
        inside = next(
            (place for place in (aim, Path(os.path.realpath(aim))) if place.is_relative_to(self.source)), None
        )
        return str(self.target / inside.relative_to(self.source) if inside else aim)

    def _climbs_out(self, link: str, text: str) -> bool:
        return os.path.normpath(os.path.join(os.path.relpath(os.path.dirname(link), self.source), text)).startswith(
            "../"
        )

    def _count(self, size: int) -> None:
        self._files += 1
        self._bytes += size
        if self._files > FILE_LIMIT or self._bytes > BYTE_LIMIT:
            raise Refused(
                f"{self.source} is too large to copy: the limits are {FILE_LIMIT:,} files and {BYTE_LIMIT >> 30} GB. "
                "Add what the build does not need to .gitignore, or shorten copies.copy."
            )
