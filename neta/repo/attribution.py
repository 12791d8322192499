"""Sorts what happened in a shared checkout between two snapshots into the writer's and everybody else's."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from neta.repo import objects
from neta.repo.activity import GitCommand
from neta.repo.authorship import Authorship, Logged, authorship, between
from neta.repo.changes import Changes, changes_between
from neta.repo.evidence import Evidence, in_operation
from neta.repo.git import Git
from neta.repo.merge import merge
from neta.repo.names import real, shown
from neta.repo.objects import tree_changes
from neta.repo.snapshot import Snapshot, Versions
from neta.repo.unseen import unknown_before
from neta.repo.work import Chains, Commit, Edit, Work, chains_of, joined

_STAGING = ("add", "rm", "mv", "reset", "restore", "update-index")
_DISCARDING = ("stash", "reset", "checkout", "restore")


@dataclass(frozen=True)
class Attribution:
    work: Work
    elsewhere: list[Work] = field(default_factory=list)  # its commits on branches that HEAD is not on
    others_commits: list[Commit] = field(default_factory=list)
    others_files: list[str] = field(default_factory=list)
    lost_by_others: bool = False  # somebody else took commits off the branch
    losses: list[str] = field(default_factory=list)  # stashes and branches that it deleted


def attribute(
    git: Git, before: Snapshot, evidence: Evidence, activity: Sequence[GitCommand], earlier: Collection[str] = ()
) -> Attribution:
    """Up to the evidence's last snapshot. `earlier` has the ids of the writer's commits from before `before`."""
    after = evidence.last
    who = authorship(git, [before.head, *evidence.heads, after.head], before.branch == after.branch, activity, earlier)
    changes = changes_between(git, before, after)
    steps = [chains_of(changes.committed)] if who.plain else _own_steps(git, who)
    committed, named = joined(steps), set(evidence.named)
    net = chains_of(changes.committed)
    shared = {path for path in (*net, *committed) if committed.get(path) != net.get(path)}  # with others' commits
    foreign = _in_others_operations(git, before, evidence, activity) - committed.keys() - named
    foreign |= set(evidence.by_checks) - committed.keys() - named
    merging = in_operation(before)  # others' part of these was on disk already

    working = {path: chain for path, chain in evidence.own.items() if path not in foreign}
    staged = {
        path: [Edit(*edit)]
        for path, edit in changes.staged.items()
        if path not in shared
        and (path in committed or (path not in foreign and _stages(path, working, evidence, activity)))
    }
    for path in shared - foreign:
        on_disk, staged[path] = _beside_others_commits(git, path, before, evidence, changes, committed, activity)
        # The snapshots on the way tell more, unless one of them took in a commit of somebody else's.
        explained = all(_explained(move, path, steps) for move in evidence.head_moves.get(path, []))
        if not (explained or path in merging):
            working[path] = on_disk
    working, staged = joined([working]), joined([staged])

    # `git add --all` commits whatever is there, a new file of the user's too.
    given = {os.path.normpath(word) for command in activity for word in command.operands}
    added = {path for path in committed if not given.isdisjoint([path, os.path.basename(path)])}
    loose = {path for path in working if path not in committed or shown(path) in after.files}
    swept_in = {path for path, chain in working.items() if not chain[0].old and path not in added}
    unsure = ((swept_in | loose) - named) | loose.intersection(evidence.doubtful)
    work = Work(
        branch=after.branch and real(after.branch),
        commits=[now.commit for now, _ in who.own],
        dropped=[commit.commit for commit in who.dropped],
        committed=committed,
        staged=staged,
        working=working,
        unstaged=_unstaged(after, working),
        unsure=sorted(unsure),
        spared=unknown_before(git, before, after, working, evidence.arrived),
    )
    elsewhere = [
        Work.of_commits(branch, [commit.commit for commit in commits], joined(_edits(git, c) for c in commits))
        for branch, commits in who.elsewhere.items()
    ]
    others = (evidence.others.keys() | (foreign & changes.working.keys())) - shared - set(evidence.by_checks)
    others_commits, lost = [commit.commit for commit in who.others], losses(before.stashes, after.stashes, activity)
    return Attribution(work, elsewhere, others_commits, sorted(others), who.lost_by_others, lost)


def losses(stashes_before: Sequence[str], stashes_now: Sequence[str], activity: Sequence[GitCommand]) -> list[str]:
    """What its commands deleted outside the files. Undo does not bring these back, so the report must name them."""
    dropping = any(c.name == "stash" and c.operands[:1] in (["pop"], ["drop"], ["clear"]) for c in activity)
    gone = [f"the stash {stash[:10]}" for stash in stashes_before if dropping and stash not in stashes_now]
    deleting = (c for c in activity if c.name == "branch" and not c.failed and c.has_option("D"))
    return gone + [f"the branch {shown(name)}" for command in deleting for name in command.operands]


def all_as_one(git: Git, before: Snapshot, after: Snapshot) -> Work:
    """For a tree that nobody else works in, or where there is no evidence."""
    if before == after:
        return Work(branch=after.branch and real(after.branch))
    changes = changes_between(git, before, after)
    working = chains_of(changes.working)
    return Work(
        branch=after.branch and real(after.branch),
        commits=[commit.commit for commit in reversed(between(git, before.head, after.head))],
        committed=chains_of(changes.committed),
        staged=chains_of(changes.staged),
        working=working,
        unstaged=_unstaged(after, working),
        spared=unknown_before(git, before, after, working),
    )


def _unstaged(after: Snapshot, working: Chains) -> list[str]:
    return [path for path, file in after.by_path().items() if path in working and file.staged != file.working]


def _edits(git: Git, commit: Logged) -> Chains:
    """A merge's own are in the files that its parents agree on. The rest is other people's commits."""
    first = tree_changes(git, next(iter(commit.parents), None), commit.id)
    more = [tree_changes(git, parent, commit.id) for parent in commit.parents[1:]]
    return chains_of({path: edit for path, edit in first.items() if all(edits.get(path) == edit for edits in more)})


def _own_steps(git: Git, who: Authorship) -> list[Chains]:
    dropped = [{path: [edit.reversed()] for path, (edit,) in _edits(git, commit).items()} for commit in who.dropped]
    return [*dropped, *(_edits(git, as_made) for _, as_made in who.own)]


def _explained(move: tuple[str, str], path: str, steps: Sequence[Chains]) -> bool:
    """Whether the writer's own commits lead from the one entry to the other."""
    reached = {move[0]}
    for edit in (edit for step in steps for edit in step.get(path, [])):
        reached |= {edit.new} if edit.old in reached else set()
    return move[1] in reached


def _stages(path: str, working: Chains, evidence: Evidence, activity: Sequence[GitCommand]) -> bool:
    commands = (c for c in activity if c.moves_stash or (c.name in _STAGING and c.may_touch(path)))
    return (path in working and not evidence.others.get(path)) or any(commands)


def _beside_others_commits(
    git: Git,
    path: str,
    before: Snapshot,
    evidence: Evidence,
    changes: Changes,
    committed: Chains,
    activity: Sequence[GitCommand],
) -> tuple[list[Edit], list[Edit]]:
    """The edits on disk and in the index of a file that others' commits changed too: only its commits, and any rest."""
    own = committed.get(path, [])
    old_head, new_head = changes.committed.get(path) or (own[-1].new,) * 2
    old = before.files.get(shown(path)) or Versions(old_head, old_head, old_head)
    new = evidence.last.files.get(shown(path)) or Versions(new_head, new_head, new_head)
    expected = merge(git, new_head, old_head, old.working)  # had the writer only committed
    # Earlier edits that it swept into its commit are to come back when that is undone.
    swept = [Edit(old.working, old_head)] if own and old.working != old_head and expected == new_head else []
    may_discard = expected is not None and any(command.name in _DISCARDING for command in activity)
    if evidence.others.get(path) or path not in evidence.own or not (new.working != new_head or may_discard):
        return [*swept, *own], own
    expected = new_head if expected is None else expected
    rest = [Edit(new_head, new.staged)] if expected != new.working and old.staged == old_head else []
    return [*swept, *own, Edit(expected, new.working)], [*own, *rest]


def _in_others_operations(git: Git, before: Snapshot, evidence: Evidence, activity: Sequence[GitCommand]) -> set[str]:
    """Files that an unfinished merge or rebase brought in, or that somebody else stashed or took from the stash."""
    after, paths = evidence.last, in_operation(evidence.last)
    # One that was under way is still the user's, unless the writer may have ended it.
    if not any(command.name in (*_DISCARDING, "commit", before.operation) for command in activity):
        paths |= in_operation(before)
    if not any(command.moves_stash for command in activity):
        for stash in set(before.stashes) ^ set(after.stashes):
            if git.commit_of(stash):
                paths |= {
                    *tree_changes(git, f"{stash}^", stash),
                    *objects.tree_entries(git, git.commit_of(f"{stash}^3")),
                }
    return paths
