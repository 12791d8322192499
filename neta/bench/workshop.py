"""Where a bench works: a folder that holds the copies of one step at a time, and nothing once that is over."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio

from neta.backends.catalog import Project, clean_environment
from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.bench import copies
from neta.bench.history import HistoryTask
from neta.bench.seal import Seal
from neta.confine.checks import Check, run_check
from neta.confine.commands import shell
from neta.confine.sandbox import detect
from neta.confine.territory import Territory
from neta.confine.trees import ProcessTrees, Program
from neta.repo.deleting import delete_folder
from neta.repo.environment import own_environment
from neta.repo.git import Git, GitFailed
from neta.repo.ports import own_ports


@dataclass(frozen=True)
class Workshop:
    project: Project
    source: Git
    seal: Seal
    holder: Path
    verify: Sequence[str]
    ignored: Sequence[str]

    @property
    def at(self) -> Path:
        """Where the checks run, from the top of a copy."""
        return self.project.directory.resolve().relative_to(self.source.root)

    @contextmanager
    def new_root(self) -> Iterator[Path]:
        """The path for a copy, whose parent is free for its other files."""
        step = private_folder(self.holder / os.urandom(3).hex())
        try:
            yield step / "tree" / (self.source.root.name or "root")
        finally:
            delete_folder(step)
        if step.exists():
            raise Refused(f"{step} could not be deleted, and the next try could read it. Delete it, then resume.")

    def why_no_task(self, task: HistoryTask) -> str:
        """Empty if its tests pass after it and fail before it, twice."""
        try:
            with self.new_root() as root:
                copies.solved(self.source, root, task, self.ignored)
                if failed := self.set_up(root, task) or self._first_failure(root, task, self.verify, self.at):
                    return f"the checks fail after it: {failed}"
            return "" if self.failure_on_hidden_tests(task, None, retries=1) else "its tests pass without it"
        except GitFailed as error:
            return f"it cannot be checked out: {error}"

    def failure_on_hidden_tests(self, task: HistoryTask, work: Path | None, retries: int = 0) -> Check | None:
        with self.new_root() as root:
            copies.for_scoring(self.source, root, task, self.ignored, work, self.at, self.verify)
            return self.set_up(root, task) or self._first_failure(root, task, self.verify, self.at, retries)

    def set_up(self, root: Path, task: HistoryTask) -> Check | None:
        (root / self.at).mkdir(parents=True, exist_ok=True)
        commands = self.project.settings.copies.setup
        return self._first_failure(root, task, commands, Path()) if commands else None

    def environment(self, root: Path) -> dict[str, str]:
        """What leads to the person's checkout leads to this copy. Its temporary files go when it does."""
        step = root.parents[1]
        own = own_environment(clean_environment(), self.source.root, root, root / self.at, step / "python")
        return own.variables | {"TMPDIR": str(private_folder(step / "tmp"))}

    def bounds(self, root: Path, task: HistoryTask) -> tuple[list[str], list[str]]:
        """The settings `writers.writable` and `writers.hidden`, for a copy. The first would overrule the second."""
        writers, hidden = self.project.settings.writers, self.seal.hidden(task, self.holder)
        paths = Territory(env=os.environ, root=root).paths(writers.writable)
        writable = [
            entry
            for entry, path in zip(writers.writable, paths, strict=True)
            if not any(map(path.is_relative_to, self.seal.places))
        ]
        return writable, [*writers.hidden, *hidden]

    def _first_failure(
        self, root: Path, task: HistoryTask, commands: Sequence[str], at: Path, retries: int = 0
    ) -> Check | None:
        """Old code is held to a writer's bounds too, so it can neither change the checkout nor pass by reading it."""
        settings, env, step = self.project.settings, self.environment(root), root.parents[1]
        writable, hidden = self.bounds(root, task)
        territory = Territory(env=env, root=root, own=[step], writable=writable, hidden=hidden)
        territory.make_folders(detect().kind)
        trees = ProcessTrees(step, mark=f"{self.holder.name}-{step.name}")
        with own_ports(settings.copies.ports) as port:
            env |= {"PWD": str(root / at)} | ({"NETA_PORT": str(port)} if port else {})
            for command in commands:
                program = Program(detect().bound(shell(command), territory.bounds()), env, root / at)
                seconds = settings.limits.verify_seconds
                check = anyio.run(run_check, trees, "bench", command, program, None, seconds, 1500, retries)
                if not check.passed:
                    return check
        return None
