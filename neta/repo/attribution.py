"""Sorts what happened in a shared checkout between two snapshots into the writer's and everybody else's."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from neta.repo import objects
from neta.repo.activity import GitCommand
from neta.repo.authorship import Authorship, Logged, authorship, between
from neta.repo.changes import Changes, changes_between
from neta.repo.evidence import Evidence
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
    alone: bool = True  # all that happened to HEAD is the writer's doing


def attribute(
    git: Git, before: Snapshot, evidence: Evidence, activity: Sequence[GitCommand], earlier: Collection[str] = ()
) -> Attribution:
    """Up to the evidence's last snapshot. `earlier` has the ids of the writer's commits from before `before`."""
    after = evidence.last
    who = authorship(git, [before.head, *evidence.heads, after.head], before.branch == after.branch, activity, earlier)
    changes = changes_between(git, before, after)
    committed = chains_of(changes.committed) if who.alone else _own_history(git, who)
    shared = {
        p for p in (*changes.committed, *committed) if committed.get(p) != [Edit(*changes.committed.get(p, "--"))]
    }
    foreign = _in_others_operations(git, before, after, activity) - committed.keys()
    named = set(evidence.named)
    foreign |= {path for path in evidence.by_checks if path not in committed and os.path.basename(path) not in named}

    working = {path: chain for path, chain in evidence.own.items() if path not in shared and path not in foreign}
    staged = {
        path: [Edit(*edit)]
        for path, edit in changes.staged.items()
        if path not in shared
        and (path in committed or (path not in foreign and _stages(path, working, evidence, activity)))
    }
    for path in shared - foreign:
        working[path], staged[path] = _beside_others_commits(git, path, before, evidence, changes, committed, activity)
    working, staged = joined([working]), joined([staged])

    # `git add --all` commits whatever is there, a new file of the user's too.
    known = named | {os.path.basename(word) for command in activity for word in command.argv}
    loose = {path for path in working if path not in committed or shown(path) in after.files}
    swept_in = {path for path, chain in working.items() if not chain[0].old and os.path.basename(path) not in known}
    unsure = swept_in | {path for path in loose if os.path.basename(path) not in named or path in evidence.doubtful}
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
    return Attribution(work, elsewhere, [commit.commit for commit in who.others], sorted(others), who.alone)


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
    """A merge has none of its own: taking it back would take other people's commits along."""
    return {} if len(commit.parents) > 1 else chains_of(tree_changes(git, next(iter(commit.parents), None), commit.id))


def _own_history(git: Git, who: Authorship) -> Chains:
    dropped = [{path: [edit.reversed()] for path, (edit,) in _edits(git, commit).items()} for commit in who.dropped]
    return joined([*dropped, *(_edits(git, as_made) for _, as_made in who.own)])


def _stages(path: str, working: Chains, evidence: Evidence, activity: Sequence[GitCommand]) -> bool:
    commands = (c for c in activity if c.name == "stash" or (c.name in _STAGING and c.may_touch(path)))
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


def _in_others_operations(git: Git, before: Snapshot, after: Snapshot, activity: Sequence[GitCommand]) -> set[str]:
    """Files that an unfinished merge or rebase brought in, or that somebody else stashed or took from the stash."""
    paths = {
        path
        for snapshot in (before, after)
        if snapshot.unfinished not in (None, "bisect")
        for path, file in snapshot.by_path().items()
        if file.staged != file.committed
    }
    if not any(command.name == "stash" for command in activity):
        for stash in set(before.stashes) ^ set(after.stashes):
            if git.commit_of(stash):
                paths |= {
                    *tree_changes(git, f"{stash}^", stash),
                    *objects.tree_entries(git, git.commit_of(f"{stash}^3")),
                }
    return paths
