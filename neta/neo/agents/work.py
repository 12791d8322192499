"""An agent's work in git: what there is, and how it comes home. Every call blocks."""

from neta.base.errors import Refused
from neta.base.text import clip, count, one_line
from neta.neo.agents.registry import Agent
from neta.repo import worktrees
from neta.repo.diff import diff
from neta.repo.git import git_at
from neta.repo.handoff import compare
from neta.repo.names import listing

DIFF_SHOWN = 40_000


def summary(agent: Agent) -> list[str]:
    try:
        handoff = compare(agent.worktree.folder, *worktrees.unlanded(agent.worktree))
    except Refused as gone:
        return [str(gone)]
    lines = [f"Commit: {commit}" for commit in handoff.commits]
    named = {"Changed": handoff.changed, "Uncommitted": handoff.left, "Tests weakened": handoff.weakened}
    lines += [f"{heading}: {listing(paths)}" for heading, paths in named.items() if paths]
    return lines or ["It has no unmerged change."]


def changes(agent: Agent) -> str:
    text = diff(agent.worktree.folder, [worktrees.unlanded(agent.worktree)])
    return clip(text, DIFF_SHOWN, f"the rest is in {agent.worktree.folder}") or f"{agent.name} has no unmerged change."


def merge(agent: Agent) -> str:
    """What it left uncommitted is part of its work, so that is committed first."""
    worktree = agent.worktree
    _, now = worktrees.unlanded(worktree)  # which refuses if the worktree is gone
    if now.dirty and not now.unfinished and (git := git_at(worktree.folder)):
        git.run("add", "--all")
        if git.attempt("diff", "--cached", "--quiet")[0]:
            git.with_identity().run("commit", "--quiet", "--message", one_line(agent.task, 72))
    worktrees.rebase(worktree)
    commits = worktrees.land(worktree)
    if not commits:
        return f"{agent.name} has nothing to merge."
    return "\n".join([f"Merged {count(len(commits), 'commit')} from {agent.name}:", *(f"  {one}" for one in commits)])


def remove(agent: Agent) -> str:
    """Refused while it holds work that the checkout lacks."""
    worktree = agent.worktree
    if not worktree.folder.exists():
        return f"Forgot {agent.name}, whose worktree is gone. Its branch, {worktree.branch}, was not touched."
    if kept := worktrees.remove(worktree):
        raise Refused(f"{kept} Neo deletes no unmerged work: merge it, or delete that folder yourself and try again.")
    return f"Removed {agent.name}, with its worktree and its branch."
