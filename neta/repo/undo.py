"""Ways back: taking out one writer's change, and returning to an earlier snapshot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.repo import objects
from neta.repo.changes import Changes, Edits, Span, changes_between, is_saved, no_longer_stored
from neta.repo.git import Git, require_git
from neta.repo.handoff import commits_between
from neta.repo.merge import take_back
from neta.repo.names import is_under, listing, real, shown
from neta.repo.objects import ABSENT
from neta.repo.rewrite import Conflict, Rewrite, ignored_back_then
from neta.repo.snapshot import Snapshot, take


def undo(directory: Path, spans: Sequence[Span], label: str) -> str:
    """Take back what happened in the spans (oldest first), and say what was done. `label` names the writer.

    HEAD, the index and the files are each merged on their own, so others' changes stay just where they are.
    """
    git, label = require_git(directory).with_identity(), one_line(label, 80)
    now = take(git)
    if unfinished := now.unfinished:
        raise Refused(f"Cannot undo {label}: a {unfinished} is unfinished in {git.root}. Finish or abort it first.")
    committed = objects.tree_entries(git, now.head)
    staged_now = committed | {path: file.staged for path, file in now.by_path().items()}
    working_now = committed | {path: file.working for path, file in now.by_path().items()}
    staged, working = dict(staged_now), dict(working_now)

    head, reverted = now.head, 0
    conflicts: set[str] = set()
    spared: set[str] = set()
    for before, after in reversed(spans):
        _check_history(git, before, after, now, label)
        changes = changes_between(git, before, after)
        on_disk = _reversible(git, before, changes)
        spared |= changes.working.keys() - on_disk.keys()
        earlier = dict(committed)
        conflicts |= take_back(git, changes.committed, committed)
        conflicts |= take_back(git, _staged_edits(changes, after, staged), staged)
        conflicts |= take_back(git, on_disk, working)
        if not conflicts and (reverts := _differences(earlier, committed)):
            commits = commits_between(git, before.head, after.head)
            head = _commit(git, head, reverts, label, list(map(str, commits)))
            reverted += len(commits)

    files = _differences(working_now, working)
    index = _announced(now, files) | _differences(staged_now, staged)
    rewrite = Rewrite(index, files, now.head, head, f"neta: undo {label}")
    if conflicts := conflicts or rewrite.obstacles(git):
        raise Conflict(
            f"Cannot undo {label}: later changes to {{files}} conflict with it. Nothing was changed. "
            "Take back those later changes first, or have a writer revert it by hand.",
            conflicts,
        )
    rewrite.apply(git, directory.resolve())
    return _account(rewrite, label, reverted, spared)


def restore(directory: Path, target: Snapshot, skip: Sequence[str] = ()) -> list[str]:
    """Return HEAD, the index and the files to a snapshot, but for the files under `skip`.

    Later commits stay in the reflog. Returns the changed paths that were left alone, being unsaved or ignored.
    """
    git = require_git(directory)
    if target.unfinished:
        raise Refused(f"Cannot return to the middle of a {target.unfinished}. Finish or abort one first.")
    now = take(git)
    changes = changes_between(git, target, now)
    on_disk = _reversible(git, target, changes)
    working = {path: (new, old) for path, (old, new) in on_disk.items() if not is_under(path, skip)}
    staged = _announced(now, working) | {path: (new, old) for path, (old, new) in changes.staged.items()}
    same_branch = now.branch == target.branch
    old_head = git.commit_of(f"refs/heads/{real(target.branch)}") if target.branch and not same_branch else now.head
    rewrite = Rewrite(staged, working, old_head, target.head, "neta: restore")
    if obstacles := rewrite.obstacles(git):
        raise Conflict(
            "Cannot roll back without overwriting {files}, which git does not watch. Move them away.", obstacles
        )
    if not same_branch:
        _switch(git, target.branch, now.head or target.head)
    rewrite.apply(git, directory.resolve())
    if now.operation:
        git.run(now.operation, "--quit")
    return sorted(shown(path) for path in changes.working.keys() - on_disk.keys() if not is_under(path, skip))


def _switch(git: Git, branch: str | None, commit: str | None) -> None:
    if branch:
        git.run("symbolic-ref", "-m", "neta: restore", "HEAD", f"refs/heads/{real(branch)}")
    elif commit:
        git.run("update-ref", "-m", "neta: restore", "--no-deref", "HEAD", commit)


def _check_history(git: Git, before: Snapshot, after: Snapshot, now: Snapshot, label: str) -> None:
    if before.head == after.head:
        return
    if not all(git.commit_of(head) for head in (before.head, after.head) if head):
        raise no_longer_stored()
    went_on = not before.head or bool(after.head and git.is_ancestor(before.head, after.head))
    if before.branch != after.branch and not went_on:
        raise Refused(
            f"Cannot undo {label}: it moved to another branch, so its own commits cannot be told from that branch's. "
            "Find them with `git reflog`, and use `git revert`."
        )
    if now.branch != after.branch and not (after.head and now.head and git.is_ancestor(after.head, now.head)):
        place = f"branch {after.branch}" if after.branch else f"commit {after.head}"
        raise Refused(f"Cannot undo {label}: its commits are not on this branch. Switch to {place} first.")


def _reversible(git: Git, before: Snapshot, changes: Changes) -> Edits:
    """The changes on disk whose earlier state is really known."""
    known = {
        path: edit
        for path, edit in changes.working.items()
        if is_saved(edit) and not any(version.startswith(objects.SUBMODULE) for version in edit)
    }
    unseen = ignored_back_then(git, before, [path for path, (old, _) in known.items() if not old])
    return {path: edit for path, edit in known.items() if path not in unseen}


def _staged_edits(changes: Changes, after: Snapshot, staged: Mapping[str, str]) -> Edits:
    """The writer's changes to the index, and those of its leftovers that somebody has staged since."""
    unstaged = {path for path, file in after.by_path().items() if file.staged != file.working}
    since = {
        path: edit for path, edit in changes.working.items() if path in unstaged and staged.get(path, ABSENT) == edit[1]
    }
    return {path: edit for path, edit in (changes.staged | since).items() if is_saved(edit)}


def _announced(now: Snapshot, working: Edits) -> Edits:
    """Index edits that clear what `git add --intent-to-add` may have left of files that are about to go."""
    unstaged = {path for path, file in now.by_path().items() if not file.staged}
    return {path: (ABSENT, ABSENT) for path, (_, new) in working.items() if not new and path in unstaged}


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> Edits:
    return {path: (old.get(path, ABSENT), version) for path, version in new.items() if old.get(path, ABSENT) != version}


def _commit(git: Git, parent: str | None, edits: Edits, label: str, reverted: Sequence[str]) -> str:
    tree = objects.write_tree(git, {path: new for path, (_, new) in edits.items()}, base=parent)
    message = "\n".join([f"Undo {label}", "", *(f"This reverts {commit}" for commit in reverted), ""])
    return git.text("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=message.encode())


def _account(rewrite: Rewrite, label: str, reverted: int, spared: set[str]) -> str:
    done = []
    if rewrite.new_head and rewrite.new_head != rewrite.old_head:
        done.append(f"reverted {count(reverted, 'commit')} (HEAD is now {rewrite.new_head[:7]})")
    if files := rewrite.working.keys() | rewrite.staged.keys():
        done.append(f"took back its changes to {count(len(files), 'file')} ({listing(map(shown, files))})")
    account = f"Undid {label}: {' and '.join(done)}." if done else f"Nothing to undo: no change by {label} remains."
    if spared:
        account += f" Left as they are, because no earlier state was saved: {listing(map(shown, spared))}."
    return account
