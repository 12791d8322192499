"""A Slurm job for each link, through srun."""

import math
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence

from neta.base.errors import Refused
from neta.places.engines.engine import DEADLINE_MARGIN, Engine, Label

COMMAND_MINUTES = 30
# All that Slurm's programs get. Whatever --export says, srun passes on every SLURM_ variable, and with those of a
# surrounding job it would start a step of that job.
_KEPT = ("PATH", "HOME", "LD_LIBRARY_PATH", "KRB5CCNAME", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")
# So a job starts with no variables, and gets those of a login on its node. The login's scripts cannot reach the stream.
_LOGIN = """\
USER=$(id -un) HOME=$(getent passwd "$(id -u)" | cut -d: -f6)
export USER HOME
cd "$HOME"
exec "$(command -v bash || echo sh)" -lc 'exec "$@" <&8 >&9 8<&- 9>&-' sh "$@" 8<&0 9>&1 </dev/null >&2"""


class Slurm(Engine):
    start_seconds = 12 * 3600  # in the queue
    scarce = True

    @property
    def _arguments(self) -> list[str]:
        return self.settings.slurm or []

    async def open(self, label: Label) -> list[str]:
        if not shutil.which("srun"):
            raise Refused(f"The place {self.name} needs srun, which is not installed here. Run neta on a login node.")
        minutes = math.ceil((self.settings.deadline_seconds + DEADLINE_MARGIN) / 60)
        if not _option(self._arguments, "-t", "--time"):
            minutes = min([minutes, *await self._partitions_minutes()])
        return self._srun(str(label), minutes, self._far_side())

    async def _partitions_minutes(self) -> list[int]:
        """A job that asks for more than its partition allows would wait for ever."""
        named = _option(self._arguments, "-p", "--partition")
        rows = [line.split() for line in (await self._client("sinfo", "--format=%P %l")).splitlines()]
        limits = [
            row[1]
            for row in rows
            if len(row) == 2 and (row[0].rstrip("*") in named.split(",") if named else row[0].endswith("*"))
        ]
        return list(filter(None, map(_minutes, limits)))

    def command(self, argv: list[str]) -> list[str]:
        return self._srun("neta", COMMAND_MINUTES, argv)

    def _srun(self, name: str, minutes: int, argv: list[str]) -> list[str]:
        """The last of two options counts. A second task would share the stream with the first."""
        usual = [f"--time={minutes}", "--chdir=/"]
        own = [f"--job-name={name}", "--ntasks=1", "--export=NONE", "--unbuffered"]
        return [*_bare("srun"), *usual, *self._arguments, *own, "/bin/sh", "-c", _LOGIN, "sh", *argv]

    async def close(self, label: Label) -> None:
        if shutil.which("srun"):
            await self._client("scancel", f"--user={os.getuid()}", f"--name={label}")

    async def _names(self, owner: str) -> Iterable[str]:
        """Those that are already ending are not among them."""
        states = "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"
        return (await self._client("squeue", f"--user={os.getuid()}", states, "--all", "--format=%j")).splitlines()

    async def _client(self, program: str, *arguments: str) -> str:
        cluster = _option(self._arguments, "-M", "--clusters") or _option(self._arguments, "-M", "--cluster")
        return await self._ask(program, [*_bare(program), *([f"--clusters={cluster}"] if cluster else []), *arguments])

    def cure(self, said: str) -> str:
        setting = f"places.{self.name}.slurm"
        if re.search(r"time limit|MaxWall", said, re.IGNORECASE):
            return f"Give {setting} a --time that the cluster allows."
        if "queued and waiting" in said and "has been allocated" not in said:
            return f"Its job stayed in the queue. Ask for less in {setting}, or raise startSeconds."
        return f"Check that `{shlex.join(['srun', *self._arguments, 'hostname'])}` works, and correct {setting}."

    def by_hand(self, command: str) -> str:
        return f"Get a shell with `{shlex.join(['srun', *self._arguments, '--pty', 'bash', '-l'])}`, and run: {command}"


def _bare(program: str) -> list[str]:
    return ["env", "-i", *(f"{name}={os.environ[name]}" for name in _KEPT if name in os.environ), program]


def _option(arguments: Sequence[str], short: str, long: str) -> str:
    """Its last value among srun's arguments."""
    value = ""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word in (short, long):
            value = following
        elif word.startswith((short, f"{long}=")):
            value = word[len(long) + 1 if word.startswith("--") else len(short) :]
    return value


def _minutes(limit: str) -> int | None:
    """Of [[DAYS-]HOURS:]MINUTES:SECONDS. None for `infinite`."""
    if not (found := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)):
        return None
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes
