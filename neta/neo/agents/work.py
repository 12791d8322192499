"""An agent's work in git: what there is, and how it comes home. Every call blocks."""

import shutil
from collections.abc import Callable

from neta.base.errors import Refused
from neta.base.text import clip, count, one_line
from neta.neo.agents.registry import Agent, git_log_of, own_folder
from neta.repo import landing, removal, worktrees
from neta.repo.activity import read_activity
from neta.repo.attribution import all_as_one
from neta.repo.diff import diff
from neta.repo.handoff import compare
from neta.repo.names import listing
from neta.repo.slot import TreeSlot

DIFF_SHOWN = 40_000


def summary(agent: Agent) -> list[str]:
    try:
        handoff = compare(agent.worktree.folder, *worktrees.unlanded(agent.worktree))
    except Refused as gone:
        return [str(gone)]
    if not (handoff.commits or handoff.changed):
        return ["It has no unmerged change."]
    return [f"changed: {listing(handoff.changed)}", *handoff.lines()]


def changes(agent: Agent) -> str:
    git = worktrees.open_both(agent.worktree)[1]
    text = diff(git, [all_as_one(git, *worktrees.unlanded(agent.worktree))])
    return clip(text, DIFF_SHOWN, f"the rest is in {agent.worktree.folder}") or f"{agent.name} has no unmerged change."


def merge(agent: Agent, save: Callable[[Agent], None]) -> str:
    """Onto the branch that it began on. What it left uncommitted is part of its work, so that is committed first."""
    (_, git), (_, now) = worktrees.open_both(agent.worktree), worktrees.unlanded(agent.worktree)
    if now.dirty and not now.unfinished:
        landing.return_to_own_branch(agent.worktree)
        git.run("add", "--all")
        if git.attempt("diff", "--cached", "--quiet")[0]:
            git.with_identity().run("commit", "--quiet", "--message", one_line(agent.task, 72))
    landing.committed_tip(agent.worktree)
    if others := landing.others_commits(agent.worktree, read_activity(git, git_log_of(agent)), ()):
        raise Refused(
            f"{agent.worktree.branch} also has commits that are not {agent.name}'s own: {listing(others)}. "
            "Have it drop them, or merge the branch yourself."
        )
    with TreeSlot(landing.destination(agent.worktree)[0]).held(f"The merge of Neo's agent {agent.name}"):
        rebased = agent.worktree = landing.rebase(agent.worktree)
        save(agent)
        planned = landing.plan_landing(rebased, landing.committed_tip(rebased))
        planned.rewrite.apply(planned.git)
    if not (commits := planned.work.commits):
        return f"{agent.name} has nothing to merge."
    head = f"Merged {count(len(commits), 'commit')} from {agent.name} into {planned.rewrite.branch or 'HEAD'}:"
    return "\n".join([head, *(f"  {one}" for one in commits)])


def remove(agent: Agent) -> str:
    """Refused while it holds work that its target lacks."""
    worktree = agent.worktree
    if not worktree.folder.exists():
        return f"Forgot {agent.name}, whose worktree is gone. Its branch, {worktree.branch}, was not touched."
    done = removal.remove(worktree, worktree.folder.parent.with_name("kept") / agent.name)
    if not done.gone:
        raise Refused(
            f"{done.remark} Neo deletes no unmerged work: merge it, or delete that folder yourself and try again."
        )
    shutil.rmtree(own_folder(agent), ignore_errors=True)
    return f"Removed {agent.name}, with its worktree and its branch" + (f"; {done.remark}." if done.remark else ".")
