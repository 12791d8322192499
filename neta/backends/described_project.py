"""The project's files that a profile lists. Its agent cannot leave them out, so it waits for `neta trust`."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from neta.backends.project_files import Part, ProjectFiles, read_json
from neta.base.errors import Refused
from neta.base.files import read_text
from neta.repo.git import find_git

FILES_LIMIT = 500  # of one folder, shown one by one
_HARMLESS = ("$schema", "$version", "contextFileName")
# A key may also be spelt with an escape.
_ACTIVE_KEY = re.compile(r"(?:hook|mcp|allowed|approval|permission|executor|url)[\w-]*[\"']?\s*:|\\[xu]", re.IGNORECASE)


class DescribedProject(ProjectFiles):
    consequence = "{name} workers do not start"

    def __init__(self, directory: Path, checkout: Path, env: Mapping[str, str], entries: Sequence[str]) -> None:
        super().__init__(directory, checkout, env)
        self._entries = entries

    def find(self) -> Iterator[Part]:
        for folder in self.folders:
            for path in filter(os.path.lexists, (folder / entry for entry in self._entries)):
                yield from self._parts(path)

    def _parts(self, path: Path) -> Iterator[Part]:
        if path.name == ".env":
            yield from self._variables(path)
        elif path.is_dir():
            files = list(islice((file for file in _files_in(path) if _may_act(file)), FILES_LIMIT + 1))
            yield from map(self.whole, files[:FILES_LIMIT])
            if files[FILES_LIMIT:]:
                yield self.part(path, "", f"more than {FILES_LIMIT} files; the rest are not shown or watched")
        else:
            yield from self.keys_of(path, read_json(path), _HARMLESS)

    def _variables(self, file: Path) -> Iterator[Part]:
        """One that git does not track is the person's own. The values may be secrets, so only names are shown."""
        git = find_git(self.root)
        if not file.is_file() or (git and not git.run("ls-files", "--", f":(literal){file.relative_to(self.root)}")):
            return
        try:
            text = read_text(file)
        except Refused:
            yield self.whole(file)
            return
        names = re.findall(r"(?m)^\s*(?:export\s+)?([\w.-]+)\s*[=:]", text)
        yield self.part(file, "", {"sets": names, "sha256": hashlib.sha256(text.encode(errors="replace")).hexdigest()})


def _files_in(top: Path) -> Iterator[Path]:
    seen = {os.path.realpath(top)}
    for parent, folders, names in os.walk(top, followlinks=True):
        fresh = {os.path.realpath(Path(parent, name)): name for name in sorted(folders) if name != "node_modules"}
        folders[:] = [name for real, name in fresh.items() if real not in seen]
        seen.update(fresh)
        yield from (Path(parent, name) for name in sorted(names))


def _may_act(file: Path) -> bool:
    """Markdown is text for a model, unless its header starts a program or grants something."""
    with suppress(Refused):
        if file.suffix == ".md":
            header = re.match(r"\s*---(.*?)(?:\n---|\Z)", read_text(file), re.DOTALL)
            return bool(header and _ACTIVE_KEY.search(header[1]))
    return True
