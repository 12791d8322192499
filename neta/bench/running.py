"""A whole bench: what it will do, finding its tasks, trying them, and its result."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.bench.copies import ignored_paths
from neta.bench.history import HistoryTask, candidates
from neta.bench.progress import BenchFiles, BenchProgress
from neta.bench.scores import Score, against_the_best, interval
from neta.bench.seal import seal_of
from neta.bench.strategies import Strategy
from neta.bench.trying import try_task
from neta.bench.workshop import Workshop
from neta.hub import render
from neta.repo.git import require_git
from neta.team.budget import Budget, Usage


@dataclass(frozen=True)
class BenchResult:
    tasks: Sequence[HistoryTask]  # newest first
    scores: Sequence[Score]
    gap: str

    def json(self) -> dict[str, Any]:
        return {
            "tasks": [{"commit": task.commit, "subject": task.subject} for task in self.tasks],
            "strategies": [self._score_json(score) for score in self.scores],
            "comparisons": [asdict(each) for each in against_the_best(self.scores)],
            "sealed": not self.gap,
        }

    def _score_json(self, score: Score) -> dict[str, Any]:
        figures = {key: getattr(score, key) for key in ("solved", "usd", "unpriced", "estimated", "seconds")}
        tries = [
            {"commit": task.commit, **outcome.model_dump(exclude={"fully_priced", "estimated"})}
            for task, outcome in zip(self.tasks, score.outcomes, strict=True)
        ]
        head = {"name": score.name, "staffing": score.staffing, "tried": len(tries)}
        return {**head, **figures, "interval": interval(score.solved, len(tries)), "tries": tries}


class Bench:
    def __init__(
        self,
        project: Project,
        verify: Sequence[str],
        strategies: Sequence[Strategy],
        tasks: int,
        budget: Budget,
        fresh: bool,
    ) -> None:
        self._project, self._verify, self._strategies = project, verify, strategies
        self._wanted, self._budget, self._depth = tasks, budget, max(50, 10 * tasks)
        self._git = require_git(project.directory)
        if not (head := self._git.commit_of("HEAD")):
            raise Refused("This repository has no commit yet, and a bench makes its tasks from history.")
        plan = [str(project.directory), verify, sorted(each.name for each in strategies), budget.model_dump()]
        self._files = BenchFiles(self._git.common_dir, plan)
        earlier = None if fresh else self._files.load()
        self._progress = earlier if earlier and self._git.commit_of(earlier.head) else BenchProgress(head=head)
        if not next(candidates(self._git, self._progress.head), None):
            raise Refused("No commit here changes both tests and other files, so none can become a task.")
        self._seal, self._ignored = seal_of(self._git), ignored_paths(self._git, project.settings.copies.ignored)

    def plan(self) -> list[str]:
        limits = [render.duration(self._budget.seconds or 0), render.dollars(Usage(usd=self._budget.usd))]
        setup, done = self._project.settings.copies.setup, self._progress
        lines = [
            f"This looks for {count(self._wanted, 'task')} in up to {self._depth} commits, from {done.head[:10]} back.",
            f"On each it runs `{one_line(' && '.join([*setup, *self._verify]), 600)}` up to three times, in copies.",
            "Then each of these tries each task, on your own accounts:",
            *(f"  {each.name}: {each.staffing}" for each in self._strategies),
            f"That is up to {count(self._wanted * sum(len(each.seats) for each in self._strategies), 'agent run')}. "
            f"A writer is stopped after {' or '.join(filter(None, limits))}"
            + ("." if self._budget.usd else "; --usd also caps its cost."),
        ]
        if self._ignored:
            lines.append(
                f"Copies get {one_line(', '.join(self._ignored))} as of today (copies.copy). "
                "A build of the project in there would give solutions away."
            )
        if self._seal.gap:
            lines.append(f"An agent that looks outside its copy can find the solutions, since {self._seal.gap}.")
        if done.examined:
            lines.append(
                f"It resumes an interrupted bench, which examined {count(len(done.examined), 'commit')} and "
                f"finished {len(done.outcomes)} of its tries. --fresh starts again."
            )
        return lines

    def run(self, tell: Callable[[str], None]) -> tuple[BenchResult, Path]:
        """Also returns the file that keeps the result."""
        with self._files.holder() as holder:
            workshop = Workshop(self._project, self._git, self._seal, holder, self._verify, self._ignored)
            tasks = self._find_tasks(workshop, tell)
            # Oldest first: a newer task's tree holds the older ones' solutions, and agents keep transcripts and caches.
            tries = [(task, strategy) for task in reversed(tasks) for strategy in self._strategies]
            for number, (task, strategy) in enumerate(tries, 1):
                if _key(task, strategy) not in self._progress.outcomes:
                    tell(f"Try {number} of {len(tries)}: {strategy.name} on {task.commit[:10]} {task.subject}")
                    tell(f"  {self._try(workshop, task, strategy)}")
            scores = [
                Score(each.name, each.staffing, [self._progress.outcomes[_key(task, each)] for task in tasks])
                for each in self._strategies
            ]
            result = BenchResult(tasks, scores, self._seal.gap)
            return result, self._files.finish(result.json())

    def _find_tasks(self, workshop: Workshop, tell: Callable[[str], None]) -> list[HistoryTask]:
        examined = self._progress.examined
        tasks: list[HistoryTask] = []
        for task in islice(candidates(self._git, self._progress.head), self._depth):
            if task.commit not in examined:
                tell(f"Examining {task.commit[:10]} {task.subject}")
                why_not = examined[task.commit] = workshop.why_no_task(task)
                self._files.save(self._progress)
                tell(
                    f"  no task: {one_line(why_not, 160)}" if why_not else f"  task {len(tasks) + 1} of {self._wanted}"
                )
            tasks += [] if examined[task.commit] else [task]
            if len(tasks) == self._wanted:
                return tasks
        if not tasks:
            self._files.forget()
            commit, why = next(iter(examined.items()))
            raise Refused(
                f"None of {count(len(examined), 'commit')} has tests that fail before it and pass after it. --verify "
                "must run them in a fresh copy, which copies.copy and copies.setup can prepare. "
                f"As for the newest, {commit[:10]}, {why}"
            )
        tell(f"Only {len(tasks)} of the {count(len(examined), 'commit')} examined can be used.")
        return tasks

    def _try(self, workshop: Workshop, task: HistoryTask, strategy: Strategy) -> str:
        try:
            outcome = try_task(workshop, task, strategy, self._budget)
        except Refused as obstacle:
            raise Refused(f"{obstacle}\nThat try does not count. The same command resumes the bench.") from obstacle
        self._progress.outcomes[_key(task, strategy)] = outcome
        self._files.save(self._progress)
        cost = render.dollars(Usage(usd=outcome.usd, estimated=outcome.estimated))
        verdict = "solved" if outcome.solved else "not solved"
        return ", ".join(
            filter(None, [verdict, render.duration(outcome.seconds), cost, one_line(outcome.problem, 120)])
        )


def _key(task: HistoryTask, strategy: Strategy) -> str:
    return f"{task.commit} {strategy.name}: {strategy.staffing}"
