"""The commits that could become tasks. The person's repository is only ever read."""

from collections.abc import Iterator
from dataclasses import dataclass

from neta.base.text import encodable, one_line
from neta.repo import objects
from neta.repo.git import Git, GitFailed
from neta.repo.weakened import is_test_path

COMMITS_READ = 5000
MESSAGE_LIMIT = 100_000


@dataclass(frozen=True)
class HistoryTask:
    commit: str
    message: str
    tree_before: str
    tree_after: str
    solution: tuple[str, ...]  # the paths that it changes, other than tests

    @property
    def subject(self) -> str:
        return one_line(self.message.partition("\n")[0], 70)


def candidates(git: Git, head: str) -> Iterator[HistoryTask]:
    """Newest first: those with one parent and a message that change both tests and something else."""
    git = git.using(GIT_NO_LAZY_FETCH="1")  # a partial clone would add to its objects
    options = ("--min-parents=1", "--max-parents=1", "--date-order", f"--max-count={COMMITS_READ}")
    for record in git.records("log", "-z", *options, "--format=%H %P %T %B", head, "--"):
        commit, parent, tree, message = record.split(" ", 3)
        try:
            paths = objects.tree_changes(git, parent, commit)
        except GitFailed:
            return  # the clone has no more
        solution = tuple(path for path in paths if not is_test_path(path))
        if message.strip() and 0 < len(solution) < len(paths):
            before = git.text("rev-parse", f"{parent}^{{tree}}")
            yield HistoryTask(commit, encodable(message.strip()[:MESSAGE_LIMIT]), before, tree, solution)
