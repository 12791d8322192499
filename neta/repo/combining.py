"""Brings other commits into a worktree's own branch, or moves that to other ground. A failure leaves it as it was."""

from collections.abc import Sequence

from neta.repo.git import Git, GitFailed
from neta.repo.landing import Diverged, Unfit
from neta.repo.status import UNMERGED, read_status


def commits_in(git: Git, tip: str, *without: str | None) -> list[str]:
    """Oldest first."""
    return git.text("rev-list", "--reverse", tip, "--not", *filter(None, without), "--").split()


def merge(git: Git, commit: str, whose: str) -> None:
    cure = f"In {git.root}, run `git merge {commit[:12]}`, resolve the conflicts and commit."
    message = f"Merge {whose}"
    _try(git, ["merge", "--quiet", "--ff", "--no-autostash", "-m", message, commit], f"{whose} in {{files}}. {cure}")


def copy(git: Git, base: str, tip: str, whose: str) -> None:
    """Those of the commits that it lacks, even as a copy."""
    if git.is_ancestor(tip, "HEAD"):
        return
    _refuse_edited_merges(git, base, tip)
    if lacking := [line[2:] for line in git.text("cherry", "HEAD", tip, base).splitlines() if line.startswith("+")]:
        cure = f"In {git.root}, run `git merge {tip[:12]}`, resolve the conflicts and commit."
        _try(git, ["cherry-pick", "--ff", "--keep-redundant-commits", *lacking], f"{whose} in {{files}}. {cure}")


def transplant(git: Git, fork: str, onto: str, whose: str) -> None:
    """Only the commits after `fork`."""
    _refuse_edited_merges(git, fork, "HEAD")
    options = ["--quiet", "--no-autostash", "--no-autosquash", "--onto", onto, fork]
    cure = f"In {git.root}, run `git rebase --onto {onto[:12]} {fork[:12]}`, resolve the conflicts and finish it."
    _try(git, ["rebase", *options], f"{whose} in {{files}}. {cure}")


def _refuse_edited_merges(git: Git, base: str, tip: str) -> None:
    if git.run("log", "--merges", "--cc", "--format=", f"{base}..{tip}").strip():
        raise Unfit(f"{base[:12]}..{tip[:12]} has a merge with changes of its own. Put them into ordinary commits.")


def _try(git: Git, arguments: Sequence[str], conflict: str) -> None:
    git = git.with_identity().configured("rebase.updateRefs=false", "rerere.enabled=false")
    try:
        git.run(*arguments)
    except GitFailed:
        conflicts = [path for path, file in read_status(git).tracked.items() if file.staged == UNMERGED]
        if git.operation():
            git.run(arguments[0], "--abort")
        if not conflicts:
            raise
        raise Diverged(f"It conflicts with {conflict}", conflicts) from None
