"""Returns a working tree to an earlier snapshot, but for what other people did there meanwhile."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.activity import GitCommand
from neta.repo.attribution import attribute
from neta.repo.authorship import between
from neta.repo.changes import changes_between
from neta.repo.evidence import Evidence
from neta.repo.git import Git
from neta.repo.names import is_under, real
from neta.repo.rewrite import Conflict, Rewrite
from neta.repo.snapshot import Snapshot
from neta.repo.undo import plan_undo, reverse_in_tree
from neta.repo.unseen import unknown_before
from neta.repo.work import chains_of

_REASON = "Roll back a failed iteration"


class RolledBack(NamedTuple):
    spared: list[str]  # whose earlier state is unknown
    others: list[str]  # files that somebody else changed
    unsure: list[str]  # taken back, though they may have been somebody else's
    kept: str | None  # the ref that has the replaced files


def roll_back(
    git: Git,
    before: Snapshot,
    evidence: Evidence,
    activity: Sequence[GitCommand],
    skip: Sequence[str],
    standing_in: Path,
) -> RolledBack:
    """The evidence is up to date. The files under `skip` stay.

    Where only the agent moved HEAD, that goes back, and its commits stay in the reflog. Otherwise they are reverted.
    """
    if before.unfinished:
        raise Refused(f"Cannot return to the middle of a {before.unfinished}. Finish or abort one first.")
    now, found = evidence.last, attribute(git, before, evidence, activity)
    skipped = {path for path in evidence.own if is_under(path, skip)}
    if found.others_commits or found.lost_by_others or _moved_by_others(git, before, now, activity):
        undoing = plan_undo(git, [found.work], "roll back", skipped)
        kept = undoing.prepare(_REASON)[0].apply(git, standing_in)
        return RolledBack(undoing.spared, found.others_files, undoing.unsure, kept)

    spared = set(unknown_before(git, before, now, evidence.own, evidence.arrived)) - skipped
    theirs = set() if now.unfinished else set(found.others_files)  # an unfinished operation is the agent's by now
    left = spared | skipped | (theirs - evidence.others.keys())
    working = {path: chain for path, chain in evidence.own.items() if path not in left}
    changes = changes_between(git, before, now)
    its = {*changes.committed, *found.work.staged, *(changes.staged if now.unfinished else ())}
    staged = chains_of({path: edit for path, edit in changes.staged.items() if path in its})
    index, files, conflicts = reverse_in_tree(git, now, objects.tree_entries(git, now.head), staged, working)
    if conflicts:
        raise Conflict("Cannot roll back without overwriting {files}. Move them away.", conflicts)
    branch = before.branch and real(before.branch)
    tip = git.commit_of(f"refs/heads/{branch}") if branch else now.head or before.head
    own = {commit.id for work in (found.work, *found.elsewhere) for commit in work.commits}
    if branch and any(commit.id not in own for commit in between(git, before.head, tip)):
        raise Refused(f"Cannot roll back: somebody else has committed on {before.branch}. Use `git revert` there.")
    rewrite = Rewrite(branch=branch, old_head=tip, new_head=before.head, reason=_REASON, staged=index, files=files)
    _switch(git, now, before.branch, tip)
    try:
        kept = rewrite.apply(git, standing_in)
    except Refused:
        _switch(git, before, now.branch, now.head)
        raise
    if now.operation:
        git.run(*(("bisect", "reset", "HEAD") if now.operation == "bisect" else (now.operation, "--quit")))
    return RolledBack(sorted(spared), sorted(theirs), sorted(files.keys() & set(found.work.unsure)), kept)


def _moved_by_others(git: Git, before: Snapshot, now: Snapshot, activity: Sequence[GitCommand]) -> bool:
    ran = {command.name for command in activity if command.name != "stash" or command.moves_stash}
    if now.unfinished and ran.isdisjoint([now.operation] if now.operation else ["stash", "merge", "apply"]):
        return True
    if now.branch == before.branch or now.operation:
        return False
    switches = [command for command in activity if command.name in ("checkout", "switch")]
    if now.branch:
        return not any(word in (real(now.branch), "-") for command in switches for word in command.argv)
    return not any("--detach" in command.argv or any(map(git.commit_of, command.operands[:1])) for command in switches)


def _switch(git: Git, now: Snapshot, branch: str | None, commit: str | None) -> None:
    if now.branch == branch:
        return
    if branch:
        git.run("symbolic-ref", "-m", _REASON, "HEAD", f"refs/heads/{real(branch)}")
    elif commit:
        git.run("update-ref", "-m", _REASON, "--no-deref", "HEAD", commit)
