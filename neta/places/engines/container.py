"""A container for each link, through podman or docker. One volume holds what must outlast them."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from functools import cached_property

from neta.base.errors import Refused
from neta.places.engines.engine import DEADLINE_MARGIN, FAR, Engine, Label
from neta.places.engines.images import MOUNT, NETA_DIR, OWNER, building

_NO_IMAGE = re.compile(
    r"image not known|unable to find image|manifest unknown|access denied|short-name|initializing source", re.IGNORECASE
)


class Container(Engine):
    start_seconds = 900  # the image may have to be pulled
    has_image = True
    _is_podman: bool | None = None

    @cached_property
    def _program(self) -> str:
        if self.settings.engine:
            return os.path.expanduser(self.settings.engine)
        return next(filter(shutil.which, ("podman", "docker")), "podman")

    @property
    def _volume(self) -> str:
        if self.name.isascii():
            return f"neta-{self.name}"
        return f"neta-{hashlib.sha256(self.name.encode()).hexdigest()[:12]}"

    async def open(self, label: Label) -> list[str]:
        if self._is_podman is None:  # it is often installed under the name docker
            self._is_podman = "podman" in (await self._engine("--version")).lower()
        # The output is the worker's code and conversation, which belong in no system log.
        own = ["--name", str(label), "--label", f"{OWNER}={label.owner}", "--log-driver=none"]
        if self._is_podman:  # which would otherwise pass on the proxy variables, with any password in them
            own += ["--http-proxy=false", f"--timeout={self.settings.deadline_seconds + DEADLINE_MARGIN}"]
        return self._run(own, [self.settings.program or "neta", FAR])

    def command(self, argv: list[str]) -> list[str]:
        return self._run([], argv)

    def _run(self, own: list[str], argv: list[str]) -> list[str]:
        """The engine itself removes the container when its command ends, whatever has become of this client."""
        usual = ["-v", f"{self._volume}:{MOUNT}", "-e", f"NETA_DIR={NETA_DIR}", "--entrypoint="]
        options = ["--rm", "-i", *usual, *self.settings.container_args, *own]
        return [self._program, "run", *options, str(self.settings.container), *argv]

    async def close(self, label: Label) -> None:
        if not shutil.which(self._program):
            return
        try:
            await self._engine("rm", "--force", "--volumes", str(label))  # a named volume stays
        except Refused as refusal:  # as a rule, because it has removed itself or is doing so
            if "already in progress" not in str(refusal) and str(label) in await self._names(label.owner):
                raise

    async def _names(self, owner: str) -> Iterable[str]:
        return (await self._engine("ps", "--all", f"--filter=label={OWNER}={owner}", "--format={{.Names}}")).split()

    async def _engine(self, *arguments: str) -> str:
        return await self._ask(f"{os.path.basename(self._program)} {arguments[0]}", [self._program, *arguments])

    def cure(self, said: str) -> str:
        if not shutil.which(self._program):
            return f"Install podman or docker, or correct places.{self.name}.engine."
        if _NO_IMAGE.search(said):
            return f"Correct the image's name, or log in to its registry. Or: {self.installing()}"
        if re.search(r"cannot connect|daemon running|docker\.sock", said, re.IGNORECASE):
            return f"Start the engine, and check that `{shlex.quote(self._program)} info` works."
        return f"Check that `{shlex.join(self.command([self.settings.program or 'neta', '--version']))}` works."

    def installing(self) -> str:
        return building(self._program, str(self.settings.container))

    def by_hand(self, command: str) -> str:
        return f"Run: {shlex.join(self._run(['-t'], []))} {command}"
