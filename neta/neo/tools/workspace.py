"""Keeps the file tools inside the workspace, through links too."""

import os
from pathlib import Path

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.confine.bounds import Bounds
from neta.neo.config.model import Config


class WorkspaceBounds(Struct):
    root: Path  # a real path
    config: Config
    logs: Path  # where long output is kept, in a folder for each session
    scratch: list[Path] = field(default_factory=list)  # writable even when the workspace is not
    readable: list[Path] = field(default_factory=list)  # Neo's own additions, such as a skill's folder
    bounds: Bounds | None = None  # of a confined writer, whose file tools reach as far as its shell

    def resolve(self, name: str, writing: bool = False) -> Path:
        """The real path that a model's `name` leads to."""
        try:
            path = Path(os.path.realpath(self.root / os.path.expanduser(name)))
        except ValueError as error:
            raise Refused(f"{name!r} is not a possible path: {error}.") from error
        if self.bounds:
            from neta.confine.refusals import refuse

            if refusal := refuse(self.bounds, str(path), writing):
                raise Refused(refusal)
        if not self.allows(path, writing):
            raise Refused(f"{name} is outside the workspace, {self.root}. Only the user can allow that (full_access).")
        return path

    def allows(self, real: Path, writing: bool = False) -> bool:
        if self.bounds:
            return not self.bounds.forbids(str(real), writing)
        folders = (self.root, *self.scratch, *(() if writing else (self.logs, *self.readable)))
        return self.config.full_access or any(real.is_relative_to(folder) for folder in folders)

    def is_scratch(self, real: Path) -> bool:
        return any(real.is_relative_to(folder) and not self.root.is_relative_to(folder) for folder in self.scratch)

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)
