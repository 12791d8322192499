"""Takes one writer's work back out. HEAD, the index and the files are each merged on their own, so that others'
changes stay just where they are. A redo is the undo of an undo."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import count
from neta.repo import objects
from neta.repo.conversion import exact_edits
from neta.repo.disk import read_exact
from neta.repo.git import Git, git_at
from neta.repo.merge import file_and_folder_at_once, take_back
from neta.repo.names import listing, real, shown
from neta.repo.objects import ABSENT, Edits
from neta.repo.rewrite import Conflict, Rewrite, in_the_way
from neta.repo.snapshot import Snapshot, take
from neta.repo.work import Chains, Commit, Edit, Work, chains_of, joined, own_commits

PATHS_SHOWN = 50
_VERBS = (
    ("revert", "delete", "bring back", "change", "leave"),
    ("reverted", "deleted", "brought back", "changed", "left"),
)


@dataclass(frozen=True)
class Undoing:
    """What would be done. Nothing has been yet."""

    git: Git
    now: Snapshot
    committed: Edits
    staged: Edits
    files: Edits  # exact entries
    commits: list[Commit]
    unsure: list[str]  # of the files
    spared: list[str]
    elsewhere: list[Work]  # on other branches, where it stays

    @property
    def paths(self) -> list[str]:
        return sorted({*self.committed, *self.staged, *self.files})

    def prepare(self, title: str) -> tuple[Rewrite, Work]:
        """The rewrite that does it, and the work whose undoing would reverse it."""
        git = self.git
        head, branch, commits = self.now.head, self.now.branch and real(self.now.branch), []
        if self.committed:
            tree = objects.write_tree(git, {path: new for path, (_, new) in self.committed.items()}, base=head)
            lines = [f"This reverts commit {commit.id}." for commit in self.commits]
            head = git.commit(tree, head, "\n".join([title, "", *lines]).strip() + "\n")
            commits = [Commit(id=head, subject=title)]
        reason = f"neta: {title}"
        rewrite = Rewrite(
            branch=branch, old_head=self.now.head, new_head=head, reason=reason, staged=self.staged, files=self.files
        )
        working = {
            path: [Edit(as_git_would(old), as_git_would(new), old, new)] for path, (old, new) in self.files.items()
        }
        committed, staged = chains_of(self.committed), chains_of(self.staged)
        return rewrite, Work(branch=branch, commits=commits, committed=committed, staged=staged, working=working)

    def account(self, done: bool = False) -> list[str]:
        """A line for each thing that it would do or leave, or has."""
        revert, delete, restore, change, leave = _VERBS[done]
        kinds = {
            delete: [path for path, (_, new) in self.files.items() if not new],
            restore: [path for path, (old, _) in self.files.items() if not old],
            change: [path for path, edit in self.files.items() if all(edit)],
            f"{change} only in git": [path for path in self.paths if path not in self.files],
            "unsure, as somebody else may have made or changed them meanwhile": self.unsure,
            f"{leave} as they are, since their earlier state is unknown": self.spared,
        }
        commits = f"{revert} {count(len(self.commits), 'commit')} with a new one: {listing(self.commits)}"
        lines = [commits] if self.committed and self.commits else []
        lines += [
            f"{kind}: {listing(map(shown, sorted(paths)), PATHS_SHOWN)}" for kind, paths in kinds.items() if paths
        ]
        return lines + [f"{leave} on the branch {work.branch}: {listing(work.commits)}" for work in self.elsewhere]


def plan_undo(git: Git, works: Sequence[Work], action: str, spare: Collection[str] = ()) -> Undoing:
    """The works are oldest first. `action` names this in refusals, such as "undo rw1"."""
    now = take(git)
    if unfinished := now.unfinished:
        raise Refused(f"Cannot {action}: a {unfinished} is unfinished in {git.root}. Finish or abort it first.")
    elsewhere = [work for work in works if _is_elsewhere(git, work, now)]
    works = [work for work in works if work not in elsewhere]
    if elsewhere and not any(work.commits for work in works):
        place = f"branch {elsewhere[-1].branch}" if elsewhere[-1].branch else f"commit {elsewhere[-1].commits[-1].id}"
        raise Refused(f"Cannot {action}: its commits are not on this branch. Switch to {place} first.")

    spared = {path for work in works for path in work.spared}
    committed, staged, working = (joined(work.layers[layer] for work in works) for layer in range(3))
    working = {path: chain for path, chain in working.items() if path not in spared and path not in spare}
    staged = {path: chain for path, chain in staged.items() if all(edit.saved for edit in chain)}
    staged = {path: chain for path, chain in staged.items() if path in committed or path not in spare}
    last_touched = {path: work for work in works for path in (*work.working, *work.staged)}
    unstaged = {path for work in works for path in work.unstaged if last_touched[path] is work}
    in_head = objects.tree_entries(git, now.head)
    reverted = dict(in_head)
    conflicts = take_back(git, committed, reverted) | file_and_folder_at_once(reverted, committed)
    index, files, clashes = reverse_in_tree(git, now, in_head, staged, working, unstaged)
    if conflicts | clashes:
        raise Conflict(
            f"Cannot {action}: later changes to {{files}} conflict with it. Nothing was changed. "
            "Take back those later changes first, or have a writer do it by hand.",
            conflicts | clashes,
        )
    unsure = sorted({path for work in works for path in work.unsure} & files.keys())
    edits = _differences(in_head, reverted, committed)
    # This branch may have been made from the one that the work went to.
    moved_on = [work for work in works if work.commits and work.branch and shown(work.branch) != now.branch]
    elsewhere += [work for work in moved_on if git.is_ancestor(work.commits[-1].id, f"refs/heads/{work.branch}")]
    return Undoing(git, now, edits, index, files, own_commits(works), unsure, sorted(spared), elsewhere)


def tree_with(git: Git, works: Sequence[Work]) -> Git:
    """This working tree, unless the work went to a branch that is checked out in another."""
    branches = {work.branch for work in works if work.commits}
    if len(branches) != 1 or not (branch := branches.pop()) or branch == git.branch():
        return git
    top = git.text("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    return (git_at(Path(top)) if top else None) or git


def reverse_in_tree(
    git: Git, now: Snapshot, in_head: Mapping[str, str], staged: Chains, working: Chains, unstaged: Collection[str] = ()
) -> tuple[Edits, Edits, set[str]]:
    """The edits to the index and the exact ones to the files that reverse these, and the paths in conflict."""
    dirty = now.by_path()
    index_now = {**in_head, **{path: file.staged for path, file in dirty.items()}}
    disk_now = {**in_head, **{path: file.working for path, file in dirty.items()}}
    # Its leftovers that somebody has staged since.
    since = {p: working[p] for p in unstaged if p in working and index_now.get(p, ABSENT) == working[p][-1].new}
    index = dict(index_now)
    conflicts = take_back(git, staged | since, index) | file_and_folder_at_once(index, staged | since)
    files, clashes = _reverse_on_disk(git, working, disk_now)
    # What `git add --intent-to-add` left of files that are about to go.
    announced = [path for path, (_, new) in files.items() if not new and path in dirty and not dirty[path].staged]
    edits = dict.fromkeys(announced, (ABSENT, ABSENT)) | _differences(index_now, index, staged | since)
    return edits, files, conflicts | clashes | in_the_way(git.root, files)


def _reverse_on_disk(git: Git, working: Chains, seen_by_git: Mapping[str, str]) -> tuple[Edits, set[str]]:
    """By the very bytes where those are known, and else by what git stores of them."""
    on_disk = read_exact(git, working)
    known = {
        path: [Edit(edit.old_exact or ABSENT, edit.new_exact or ABSENT) for edit in chain]
        for path, chain in working.items()
        if all(edit.exact for edit in chain)
    }
    exact = dict(on_disk)
    failed = take_back(git, known, exact)
    conflicts = {path for path in failed if any(edit.old == edit.new for edit in working[path])}
    rest = {path: chain for path, chain in working.items() if (path not in known or path in failed)}
    stored = dict(seen_by_git)
    conflicts |= take_back(git, rest, stored)
    files, lossy = exact_edits(git, _differences(seen_by_git, stored, rest.keys() - conflicts), on_disk)
    for path, (first, *later) in rest.items():
        if path in files and first.old_exact and not later and stored[path] == first.old:
            files[path] = (on_disk[path], first.old_exact)
    files |= _differences(on_disk, exact, known.keys() - failed)
    return files, conflicts | lossy


def _is_elsewhere(git: Git, work: Work, now: Snapshot) -> bool:
    """On its own branch, content decides: its commits may have been rebased or squashed since."""
    if not work.commits or (work.branch and shown(work.branch) == now.branch):
        return False
    return not (now.head and git.is_ancestor(work.commits[-1].id, now.head))


def as_git_would(exact: str) -> str:
    """The entry of a file that no filter changes."""
    if not objects.is_file(exact):
        return exact
    return objects.entry("100755" if int(exact[3], 8) & 1 else "100644", objects.id_of(exact))


def _differences(old: Mapping[str, str], new: Mapping[str, str], paths: Collection[str]) -> Edits:
    edits = {path: (old.get(path, ABSENT), new.get(path, ABSENT)) for path in paths}
    return {path: edit for path, edit in edits.items() if edit[0] != edit[1]}
