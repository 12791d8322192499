"""The host's own run of a command that decides whether work counts."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from neta.base.text import one_line
from neta.confine.commands import Completed, run_command
from neta.confine.trees import Program, TreeStarter

OUTPUT_SHOWN = 4000
_NOT_STORED = {"exclude": True}  # as pydantic reads it


@dataclass(frozen=True)
class Check:
    """Neo's Ralph loop keeps these in its ledger, so the fields are a stored format."""

    command: str
    passed: bool
    exit_code: int | None  # None if it did not run, or did not end by itself
    attempts: int
    seconds: float
    output: str  # of its last failing attempt, if it had one
    exit_description: str = field(default="", metadata=_NOT_STORED)
    timed_out: bool = field(default=False, metadata=_NOT_STORED)

    @classmethod
    def of(cls, command: str, done: Completed) -> "Check":
        seconds = round(done.seconds, 3)
        return cls(command, done.code == 0, done.code, 1, seconds, done.output, done.exit_description, done.timed_out)

    @property
    def flaky(self) -> bool:
        return self.passed and self.attempts > 1

    def __str__(self) -> str:
        return f"`{one_line(self.command)}` {self.exit_description}" + (f":\n{self.output}" if self.output else ".")


async def run_check(
    trees: TreeStarter,
    label: str,
    command: str,
    program: Program,
    log: Path | None,
    seconds: float,
    limit: int = OUTPUT_SHOWN,
    retries: int = 0,
) -> Check:
    """`program` runs `command`. A check that fails is run again, but not one that ran out of time."""
    began, attempts, failure = time.monotonic(), 0, None
    while True:
        attempts += 1
        done = await run_command(trees, label, program, log, seconds, limit)
        failure = failure if done.code == 0 else done
        if done.code in (0, None) or attempts > retries:
            took, output = round(time.monotonic() - began, 3), (failure or done).output
            return replace(Check.of(command, done), attempts=attempts, seconds=took, output=output)
