"""Remembers which project files a person has allowed to run commands."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from neta.base.files import write_private, writing

FORMAT = 1


class Trust:
    """One record a project file, in `folder`. It holds a digest of what was allowed, so a change asks again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def allows(self, file: Path, parts: object) -> bool:
        try:
            return bool(json.loads(self._record_path(file).read_bytes()) == _record(file, parts))
        except (OSError, ValueError):
            return False

    def allow(self, file: Path, parts: object) -> None:
        with writing(self._folder):
            write_private(self._record_path(file), json.dumps(_record(file, parts)))

    def allowed_parts(self, root: Path) -> set[str]:
        """The digests of a project's parts that are allowed one by one, since a worktree may have only some."""
        try:
            record = json.loads(self._record_path(root).read_bytes())
            return set(record["parts"]) if record["format"] == FORMAT else set()
        except (OSError, ValueError, KeyError, TypeError):
            return set()

    def allow_parts(self, root: Path, digests: Iterable[str]) -> None:
        record = {"format": FORMAT, "file": _place(root), "parts": sorted({*self.allowed_parts(root), *digests})}
        with writing(self._folder):
            write_private(self._record_path(root), json.dumps(record))

    def _record_path(self, file: Path) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(_place(file))).hexdigest()[:32]}.json"


def _place(file: Path) -> str:
    # Links are not followed: a clone cannot borrow trust by linking to a trusted file.
    return os.path.abspath(file)


def digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _record(file: Path, parts: object) -> dict[str, object]:
    return {"format": FORMAT, "file": _place(file), "digest": digest(parts)}
