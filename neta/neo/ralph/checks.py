"""The host's own runs of the verify commands."""

import time
from collections.abc import Callable
from pathlib import Path

from neta.base.text import one_line, plain
from neta.confine.processes import Processes
from neta.neo.config.model import Config
from neta.neo.providers.keys import environment_without_keys
from neta.neo.ralph.records import Check
from neta.neo.tools.shell import shell_argv

KEPT_OUTPUT = 12_000


class Checks:
    """Everything is copied from the config here, before the model starts."""

    def __init__(self, config: Config, directory: Path, processes: Processes, say: Callable[[str], None]) -> None:
        self.commands = tuple(command for command in config.ralph_verify_commands if command.strip())
        self._retries, self._seconds = config.ralph_verify_retries, config.ralph_verify_timeout_seconds
        self._env = environment_without_keys(config) | {"PWD": str(directory)}
        self._directory, self._processes, self._say = directory, processes, say

    async def run(self) -> list[Check]:
        """All of them, even after a failure: a rollback depends on each one's result."""
        checks = []
        for command in self.commands:
            checks.append(check := await self._one(command))
            self._say(f"  {'✓' if check.passed else '✗'} {one_line(command, 120)}: {exit_description(check)}")
        return checks

    async def _one(self, command: str) -> Check:
        began, attempts, failure = time.monotonic(), 0, None
        while True:
            attempts += 1
            try:
                done = await self._processes.run(
                    shell_argv(command), self._directory, self._env, self._seconds, KEPT_OUTPUT
                )
            finally:
                await self._processes.aclose()
            failure = failure if done.code == 0 else done
            if done.code in (0, None) or attempts > self._retries:
                return Check(
                    command=command,
                    passed=done.code == 0,
                    exit_code=done.code,
                    attempts=attempts,
                    seconds=round(time.monotonic() - began, 3),
                    output=plain((failure or done).output).rstrip(),
                )


def exit_description(check: Check) -> str:
    if check.passed:
        return f"flaky, passed on attempt {check.attempts}" if check.flaky else "passed"
    if check.exit_code is None:
        return "ran out of time (ralph_verify_timeout_seconds)"
    return f"killed by signal {-check.exit_code}" if check.exit_code < 0 else f"exit code {check.exit_code}"
