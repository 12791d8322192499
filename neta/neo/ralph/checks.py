"""The host's own runs of the verify commands."""

from collections.abc import Callable
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.checks import Check, run_check
from neta.confine.commands import shell
from neta.confine.processes import LABEL, Processes
from neta.confine.trees import Program
from neta.neo.config.model import Config
from neta.neo.providers.keys import environment_without_keys

KEPT_OUTPUT = 12_000


class VerifyCommands:
    """Everything is copied from the config here, before the model starts."""

    def __init__(self, config: Config, directory: Path, say: Callable[[str], None]) -> None:
        self.commands = tuple(command for command in config.ralph_verify_commands if command.strip())
        self._retries, self._seconds = config.ralph_verify_retries, config.ralph_verify_timeout_seconds
        self._env = environment_without_keys(config) | {"PWD": str(directory)}
        self._directory, self._say = directory, say

    async def run(self, processes: Processes) -> list[Check]:
        """All of them, even after a failure: a rollback depends on each one's result."""
        checks = []
        for command in self.commands:
            program = Program(shell(command), self._env, self._directory)
            check = await run_check(processes, LABEL, command, program, None, self._seconds, KEPT_OUTPUT, self._retries)
            if check.exit_code is None and not check.timed_out:
                raise Refused(str(check))
            checks.append(check)
            self._say(f"  {'✓' if check.passed else '✗'} {one_line(command, 120)}: {exit_description(check)}")
        return checks


def exit_description(check: Check) -> str:
    if check.passed:
        return f"flaky, passed on attempt {check.attempts}" if check.flaky else "passed"
    if check.exit_code is None:
        return "ran out of time (ralph_verify_timeout_seconds)"
    return f"killed by signal {-check.exit_code}" if check.exit_code < 0 else f"exit code {check.exit_code}"
