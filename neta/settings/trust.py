"""Remembers which project files a person has allowed to run commands."""

import hashlib
import json
import os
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

    def _record_path(self, file: Path) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(_place(file))).hexdigest()[:32]}.json"


def _place(file: Path) -> str:
    # Links are not followed: a clone cannot borrow trust by linking to a trusted file.
    return os.path.abspath(file)


def _record(file: Path, parts: object) -> dict[str, object]:
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return {"format": FORMAT, "file": _place(file), "digest": digest}
