"""Brings a worktree's own commits home: onto its target branch, wherever that is, and nowhere else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.activity import GitCommand
from neta.repo.authorship import Logged, between, is_new, log, makers
from neta.repo.conversion import exact_edits
from neta.repo.disk import read_exact
from neta.repo.git import Git, GitFailed, git_at
from neta.repo.names import listing, shown
from neta.repo.objects import ABSENT, SUBMODULE, Edits
from neta.repo.rewrite import Conflict, Overtaken, Rewrite, in_the_way
from neta.repo.snapshot import Snapshot, take
from neta.repo.status import UNMERGED, read_status
from neta.repo.submodules import unfit_to_land
from neta.repo.work import Commit, Edit, Work, chains_of
from neta.repo.worktrees import Worktree, branch_in_use, checkout_of, fork_point, linked_git_dirs, open_both, target_tip

_REBASE_MARK = "neta-rebase"  # in the worktree's git folder while a rebase of ours runs


class Unfit(Refused):
    """The worktree's agent has something to mend before its commits can land."""


class Diverged(Conflict, Unfit):
    """Its commits conflict with the target's."""


@dataclass(frozen=True)
class Landing:
    git: Git  # the working tree that has the target checked out, or else the checkout
    rewrite: Rewrite
    work: Work


def committed_tip(worktree: Worktree, generated: Collection[str] = ()) -> str:
    """The tip of the worktree's branch, once that holds all of its work. `generated` paths are nobody's."""
    checkout, git = open_both(worktree)
    abort_own_rebase(git)
    now = take(git, Snapshot())
    if now.unfinished or now.head is None:
        raise Unfit(f"A {now.unfinished or 'checkout'} is unfinished in {git.root}. Finish or abort it there.")
    if left := [name for name, file in now.files.items() if name not in generated or file.committed or file.staged]:
        raise Unfit(f"{git.root} has uncommitted changes, which cannot land: {listing(left)}. Commit or remove them.")
    return_to_own_branch(worktree)
    if unfit := unfit_to_land(git, fork_point(checkout, worktree, now.head), now.head):
        raise Unfit(
            f"{listing(map(shown, unfit))} in {git.root} is a git repository of its own, whose files would not land "
            "with it. To make them ordinary files, run `git rm --cached` on it, delete its .git, then add and commit "
            "them. A submodule's commits must be pushed first."
        )
    return now.head


def abort_own_rebase(git: Git) -> None:
    """One that a crash cut short."""
    mark = git.git_dir / _REBASE_MARK
    if mark.exists() and git.operation() == "rebase":
        git.run("rebase", "--abort")
    mark.unlink(missing_ok=True)


def return_to_own_branch(worktree: Worktree) -> None:
    """Before any commit or rebase of ours, which must never move a branch of the user's."""
    git = open_both(worktree)[1]
    if git.branch() != worktree.branch:
        own = git.commit_of(f"refs/heads/{worktree.branch}")
        if own and not git.is_ancestor(own, "HEAD"):
            raise Unfit(f"{git.root} is no longer on the branch {worktree.branch}. Put the work on that branch.")
        git.run("checkout", "--quiet", "-B", worktree.branch)


def others_commits(worktree: Worktree, activity: Sequence[GitCommand], own: Collection[str]) -> list[Commit]:
    """Those in the change that were only pulled, merged or copied into it. `own` has ids that are known to be its."""
    checkout, git = open_both(worktree)
    tip = git.commit_of("HEAD") or "HEAD"
    fork = fork_point(checkout, worktree, tip)
    commits = [commit for commit in between(git, fork, tip) if commit.id not in own]
    made = makers(git, commits, activity)
    if all(is_new(commit, made.get(commit.id)) for commit in commits):
        return []
    # The target's reflog has what the user has dropped from it since.
    once = git.text("rev-list", "-g", "--max-count=200", f"refs/heads/{worktree.target}", "--", ok=(0, 128)).split()
    places = [f"--exclude={worktree.branch}", "--branches", "--remotes", "--ignore-missing", "FETCH_HEAD", *once]
    elsewhere = [*log(git, *places, f"^{fork}"), *between(git, tip, worktree.base)]
    if worktree.foreign:
        elsewhere += log(git, "--no-walk", "--ignore-missing", *worktree.foreign)
    made |= makers(git, elsewhere, activity)
    theirs = [commit for commit in elsewhere if commit.id not in own and commit.id not in made]

    def is_others(commit: Logged) -> bool:
        return commit in theirs or (not is_new(commit, made.get(commit.id)) and any(map(commit.is_copy_of, theirs)))

    return [commit.commit for commit in reversed(commits) if is_others(commit)]


def destination(worktree: Worktree) -> tuple[Git, bool]:
    """The working tree through which the target moves, and whether it is checked out there.

    Refused where nothing should land just now.
    """
    checkout, target = checkout_of(worktree), worktree.target
    head = target_tip(checkout, worktree)
    if head is None:
        raise Refused(
            f"Its target, the branch {target or checkout.branch()}, is gone. Make it again, or land it on another."
        )
    tops = {checkout.root, *linked_git_dirs(checkout), checkout.common_dir.parent}
    tops.discard(worktree.folder)
    trees = [git for top in tops if (git := git_at(top)) and git.common_dir == checkout.common_dir]
    for git in trees:
        if (operation := git.operation()) and (
            git.root == checkout.root or (git.branch() or branch_in_use(git)) == target
        ):
            raise Refused(f"A {operation} is unfinished in {git.root}. Finish or abort it.")
    if target is None:
        if worktree.base and not checkout.is_ancestor(worktree.base, head):
            raise Refused(
                "It began on no branch, and the checkout has left that commit. Go back, or land it on a branch."
            )
        return checkout, True
    if checkout.branch() == target:
        return checkout, True
    top = checkout.text("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{target}")
    holder = next((git for git in trees if top and git.root == Path(top).resolve()), None)
    if top and holder is None:
        raise Refused(f"{target} is checked out in {top}, where neta cannot land. Switch that to another branch.")
    return holder or checkout, holder is not None


def rebase(worktree: Worktree, generated: Collection[str] = ()) -> Worktree:
    """Put its own commits, and no others, on top of the target. Raises Diverged, with the worktree as it was."""
    checkout, git = open_both(worktree)
    tip, onto = committed_tip(worktree, generated), target_tip(checkout, worktree)
    if onto is None:
        raise Refused(f"Its target, the branch {worktree.target}, is gone. Make it again, or land it on another.")
    fork = fork_point(checkout, worktree, tip)
    if fork != onto:
        # A rebase leaves merges out, and with them whatever only they hold.
        if git.run("log", "--merges", "--cc", "--format=", f"{fork}..{tip}").strip():
            raise Unfit(
                f"{worktree.branch} has a merge with changes of its own, which a rebase would drop. In {git.root}, "
                f"put all of the work into ordinary commits on top of {onto[:12]}."
            )
        mark = git.git_dir / _REBASE_MARK
        git = git.with_identity().configured("rebase.updateRefs=false", "rerere.enabled=false")
        mark.touch()
        try:
            git.run("rebase", "--quiet", "--no-autostash", "--no-autosquash", "--onto", onto, fork)
        except GitFailed:
            conflicts = [path for path, file in read_status(git).tracked.items() if file.staged == UNMERGED]
            if git.operation():
                git.run("rebase", "--abort")
            mark.unlink()
            if not conflicts:
                raise
            raise Diverged(
                f"{worktree.branch} conflicts with newer commits in {{files}}. In {worktree.folder}, run "
                f"`git rebase --onto {onto[:12]} {fork[:12]}`, resolve the conflicts and finish the rebase.",
                conflicts,
            ) from None
        mark.unlink()
    return worktree.model_copy(update={"base": onto})


def plan_landing(worktree: Worktree, tip: str, squash: bool = False) -> Landing:
    """For a worktree that `rebase` has just returned. Raises Conflict where uncommitted files are in the way."""
    git, checked_out = destination(worktree)
    head = target_tip(checkout_of(worktree), worktree)
    if head is None or head != worktree.base:
        raise Overtaken(f"{worktree.target or 'The checkout'} gained a commit during the landing. Land it again.")
    commits = between(git, head, tip)[::-1]
    own = [commit.commit for commit in commits]
    if squash and len(commits) > 1:
        own = [_squash(git, commits, head)]
    incoming = objects.tree_changes(git, head, tip)
    files = {path: edit for path, edit in incoming.items() if any(map(objects.is_blob, edit))}
    staged, exact = _into_tree(git, incoming, files, worktree.branch) if checked_out else ({}, {})
    branch = worktree.target or git.branch()
    rewrite = Rewrite(
        branch=branch,
        checked_out=checked_out,
        old_head=head,
        new_head=own[-1].id if own else head,
        reason=f"neta: land {worktree.branch}",
        staged=staged,
        files=exact,
    )
    working = {path: [Edit(*edit, *exact.get(path, (None, None)))] for path, edit in incoming.items()}
    inner = sorted(path for path, edit in incoming.items() if any(version.startswith(SUBMODULE) for version in edit))
    edits = chains_of(incoming)
    return Landing(
        git, rewrite, Work(branch=branch, commits=own, committed=edits, staged=edits, working=working, spared=inner)
    )


def _into_tree(git: Git, incoming: Edits, files: Edits, branch: str) -> tuple[Edits, Edits]:
    now = take(git)
    if now.unfinished:
        raise Refused(f"A {now.unfinished} is unfinished in {git.root}. Finish or abort it.")
    dirty = {path: file for path, file in now.by_path().items() if path in incoming}
    # A file that is already as it should be is in nobody's way, and neither is a submodule's own work.
    arrived = {path for path, file in dirty.items() if file.working == incoming[path][1] or path not in files}
    conflicts = {path for path, file in dirty.items() if path not in arrived or file.staged not in incoming[path]}
    due = {
        path: (old if objects.is_blob(old) else ABSENT, new if objects.is_blob(new) else ABSENT)
        for path, (old, new) in files.items()
        if path not in dirty
    }
    exact, lossy = exact_edits(git, due, read_exact(git, due))
    if conflicts := conflicts | lossy | in_the_way(git.root, exact):
        raise Conflict(
            f"Cannot land {branch}: it would overwrite uncommitted changes to {{files}} in {git.root}. "
            "Commit them or move them away.",
            conflicts,
        )
    return {path: (dirty[path].staged if path in dirty else old, new) for path, (old, new) in incoming.items()}, exact


def _squash(git: Git, commits: Sequence[Logged], parent: str) -> Commit:
    first = commits[0]
    name, email = git.text("log", "-1", "--format=%an%n%ae", first.id).split("\n")
    message = git.text("log", "--reverse", "--format=%B", f"{parent}..{commits[-1].id}").strip() + "\n"
    as_author = git.using(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email)
    return Commit(id=as_author.commit(f"{commits[-1].id}^{{tree}}", parent, message), subject=first.commit.subject)
