"""What a project's own files would make an agent run. Driven over ACP, no vendor asks first, so neta decides."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from neta.acp.peer import Json
from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.home import neta_home
from neta.base.text import one_line
from neta.repo.layout import find_layout
from neta.settings.documents import read_document
from neta.settings.folders import project_folders
from neta.settings.trust import Trust, digest

ALLOWED_PARTS = "NETA_ALLOWED_PARTS"  # on a place: the digests of what the user has allowed on the hub's machine


@dataclass(frozen=True)
class Part:
    file: str  # from the top of the working tree, so that it is the same part in a worktree
    key: str
    value: object

    @property
    def name(self) -> str:
        return f"{self.file} ({self.key})" if self.key else self.file

    @property
    def digest(self) -> str:
        return digest([self.file, self.key, self.value])


class ProjectFiles:
    """As they lie in `directory`: the checkout, or the same place in a worktree. Approval belongs to the checkout."""

    cure = "`neta trust`"
    consequence = "Left out for {name} workers,"  # of a part that is withheld

    def __init__(self, directory: Path, checkout: Path, env: Mapping[str, str]) -> None:
        self.directory, self.checkout, self.env = directory.resolve(), checkout.resolve(), env
        self.root = find_layout(directory).root
        self._layout = find_layout(checkout)

    def find(self) -> Iterator[Part]:
        """Whatever could run a program, set a variable or widen access. What is not known to be harmless could."""
        return iter(())

    def approved(self, part: Part) -> bool:
        """Whether the user has said yes to it in the vendor's own program."""
        return False

    @cached_property
    def parts(self) -> list[Part]:
        return list(self.find())

    @cached_property
    def withheld(self) -> list[Part]:
        return [part for part in self._not_allowed if not self.approved(part)]

    @property
    def left_out(self) -> str:
        names = one_line(", ".join(part.name for part in self.withheld), 400)
        return names and f"until the user allows it with {self.cure}: {names}"

    @property
    def allowed_here(self) -> bool:
        """It has parts, and `neta trust` has covered them all."""
        return bool(self.parts) and not self._not_allowed

    def allow(self) -> None:
        _trust().allow_parts(self._layout.root, (part.digest for part in self.parts))

    @cached_property
    def _not_allowed(self) -> list[Part]:
        allowed = {*allowed_in(self._layout.root), *self.env.get(ALLOWED_PARTS, "").split()} if self.parts else set()
        return [part for part in self.parts if part.digest not in allowed]

    # For the vendors

    @property
    def folders(self) -> list[Path]:
        """From the top of the working tree down to the agent's directory. What lies in the home is the user's own."""
        home = Path.home().resolve()
        return [folder for folder in reversed(project_folders(self.directory, self.root)) if folder != home]

    @property
    def known_as(self) -> list[Path]:
        """The folders under which a vendor may have recorded its approval, nearest first."""
        common = self._layout.common_dir
        main = [common.parent] if common and common.name == ".git" else []
        return list(dict.fromkeys([*project_folders(self.checkout, self._layout.root), *main]))

    def keys_of(self, file: Path, document: Json | None, harmless: Collection[str]) -> Iterator[Part]:
        """`document` is None where we cannot read it, which the vendor still might."""
        if document is None:
            yield self.whole(file)
        for key, value in (document or {}).items():
            if key not in harmless and value not in ({}, []):
                yield self.part(file, key, value)

    def part(self, file: Path, key: str, value: object) -> Part:
        return Part(str(file.relative_to(self.root)), key, value)

    def whole(self, file: Path) -> Part:
        """A file of code. The person is shown its start, and the digest covers all of it."""
        try:
            text = read_text(file, 64 << 20)
        except Refused:
            return self.part(file, "", "unreadable")
        fingerprint = hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()
        return self.part(file, "", {"begins": text[:300], "characters": len(text), "sha256": fingerprint})


def read_json(file: Path, limit: int = 1 << 20) -> Json | None:
    """Empty if the file is absent or empty, and None if it cannot be read."""
    if not os.path.lexists(file) or (file.is_file() and not file.stat().st_size):
        return {}
    # A vendor takes a repeated key, which our own reader refuses.
    with suppress(Refused, ValueError, RecursionError):
        if isinstance(document := json.loads(read_text(file, limit)), dict):
            return document
    with suppress(Refused):
        return read_document(file)
    return None


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def allowed_in(root: Path) -> set[str]:
    """The digests of the parts that `neta trust` has covered."""
    return _trust().allowed_parts(root)


def _trust() -> Trust:
    return Trust(neta_home() / "trust" / "agents")
