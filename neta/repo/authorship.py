"""Whose commits a branch gained or lost. One is a writer's only if its own processes made it, and it is no copy."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from neta.base.text import one_line
from neta.repo.activity import COMMITTING, GitCommand
from neta.repo.disk import lstat
from neta.repo.git import Git
from neta.repo.work import Commit

COMMITS_READ = 2_000
OWN_BRANCHES = ("neta/", "neo/")  # of isolated writers and of Neo's agents
_REWINDING = ("reset", "rebase", "update-ref")
_FOLDING = ("fixup!", "squash!", "amend!")
_TICK = 0.01  # a file's time can lag this far behind the clock


class Logged(NamedTuple):
    id: str
    parents: list[str]
    author: str
    authored: int
    committed: int
    subject: str

    @property
    def commit(self) -> Commit:
        return Commit(id=self.id, subject=one_line(self.subject))

    def is_copy_of(self, other: "Logged") -> bool:
        """Either way round. A rebase or a cherry-pick keeps the subject and the author's stamp."""
        return self.id != other.id and self.stamp == other.stamp and self.subject == other.subject

    def may_amend(self, other: "Logged") -> bool:
        return self.id != other.id and self.stamp == other.stamp and self.parents == other.parents

    @property
    def stamp(self) -> tuple[str, int]:
        return self.author, self.authored


@dataclass
class Authorship:
    own: list[tuple[Logged, Logged]] = field(default_factory=list)  # oldest first: as it is now, and as it was made
    others: list[Logged] = field(default_factory=list)
    dropped: list[Logged] = field(default_factory=list)  # by the writer, newest first
    elsewhere: dict[str, list[Logged]] = field(default_factory=dict)  # its own on other branches
    plain: bool = True  # all that happened to HEAD is that it gained commits of the writer's
    lost_by_others: bool = False


def log(git: Git, *revisions: str) -> list[Logged]:
    """Newest first."""
    options = ("-z", "--date-order", f"--max-count={COMMITS_READ}", "--format=%H%n%P%n%ae%n%at%n%ct%n%s")
    rows = (record.split("\n", 5) for record in git.records("log", *options, *revisions, "--"))
    return [Logged(row[0], row[1].split(), row[2], int(row[3] or 0), int(row[4] or 0), row[5]) for row in rows]


def between(git: Git, old: str | None, new: str | None) -> list[Logged]:
    return log(git, new, *([f"^{old}"] if old else [])) if new and new != old else []


def makers(git: Git, commits: Sequence[Logged], activity: Sequence[GitCommand]) -> dict[str, GitCommand]:
    """The command that wrote each commit, where it is one of these."""
    found: dict[str, GitCommand] = {}
    committing = [c for c in activity if c.name in COMMITTING and not (c.failed and c.name.startswith("commit"))]
    written = {commit.id: _written_at(git, commit.id) for commit in commits} if committing else {}
    for command in sorted(committing, key=lambda command: "commit" in command.name):
        fitting = {c.id: (fit, c) for c in commits if (fit := _fit(c, written[c.id], command))}
        if "commit" in command.name and fitting:  # it makes only one
            fitting = dict([max(fitting.items(), key=lambda item: item[1][0])])
        found |= dict.fromkeys(fitting, command)
    return found


def authorship(
    git: Git, heads: Sequence[str | None], same_branch: bool, activity: Sequence[GitCommand], earlier: Collection[str]
) -> Authorship:
    """HEAD was seen at each of `heads` in turn. `earlier` has the ids of the writer's commits from before the first."""
    old, new = heads[0], heads[-1]
    gained = between(git, old, new)
    passed = {new, *(commit.id for commit in gained), *(parent for commit in gained for parent in commit.parents)}
    left_behind = [head for head in dict.fromkeys(heads) if head and head not in passed]
    lost = log(git, *left_behind, *([f"^{new}"] if new else [])) if left_behind else []
    made = makers(git, gained, activity)
    times = sum(command.name == "commit" and not command.failed for command in activity)
    if not lost and times <= len(gained) and all(is_new(c, made.get(c.id)) and len(c.parents) < 2 for c in gained):
        return Authorship(own=[(commit, commit) for commit in reversed(gained)])
    if not any(command.name in (*COMMITTING, *_REWINDING) for command in activity):
        return Authorship(others=gained[::-1], plain=False, lost_by_others=same_branch and bool(lost))
    return _History(git, old, gained, lost, activity, earlier).sort_out(same_branch)


class _History:
    """For when more has happened than plain commits of the writer's."""

    def __init__(
        self,
        git: Git,
        old: str | None,
        gained: list[Logged],
        lost: list[Logged],
        activity: Sequence[GitCommand],
        earlier: Collection[str],
    ) -> None:
        self._git, self._gained, self._lost, self._activity = git, gained, lost, activity
        since = [f"^{old}"] if old else []
        self._current = {commit.id for commit in (*gained, *log(git, "--branches", "--remotes", *since))}
        known = {
            commit.id: commit for commit in (*gained, *log(git, "--branches", "--remotes", "--reflog", *since), *lost)
        }
        self._made = makers(git, list(known.values()), activity)
        self._fresh = {c.id: c for c in known.values() if c.id in earlier or self._is_fresh(c)}
        self._by_stamp: defaultdict[tuple[str, int], list[Logged]] = defaultdict(list)
        for commit in known.values():
            self._by_stamp[commit.stamp].append(commit)

    def _is_fresh(self, commit: Logged) -> bool:
        """Or replayed within the second that it was made in, which gives the very same commit."""
        worded = (c for c in self._activity if c.name == "commit" and _names(c, commit))
        again = commit.id in self._made and any(is_new(commit, command) for command in worded)
        return again or is_new(commit, self._made.get(commit.id))

    def _versions(self, commit: Logged) -> list[Logged]:
        """Its copies, and what it may be an amendment of: a commit that is on no branch, and has no copy on one."""
        alike = self._by_stamp[commit.stamp]
        replaced = [c for c in alike if not any(o.id in self._current and (o == c or o.is_copy_of(c)) for o in alike)]
        return [other for other in alike if other.is_copy_of(commit) or (other in replaced and commit.may_amend(other))]

    def _rewound(self) -> bool:
        """Whether one of the writer's commands could take commits off a branch. Most resets only unstage."""
        resets = (c for c in self._activity if c.name == "reset" and "stash" not in c.hierarchy)
        aims = {word for command in resets for word in command.operands[:1]} - {"HEAD", "@"}
        rewrote = any(
            c.name == "rebase" and c.has_option("i", "--interactive", "--onto", "--skip") for c in self._activity
        )
        moved = any(command.hierarchy == "update-ref" for command in self._activity)
        return rewrote or moved or any(re.search(r"[~^@]", aim) or self._git.commit_of(aim) for aim in aims)

    def sort_out(self, same_branch: bool) -> Authorship:
        found, carried_on, replaced = Authorship(plain=False), set[str](), set[str]()
        for commit in reversed(self._gained):
            maker = self._made.get(commit.id)
            versions = [] if commit.id in self._fresh else self._versions(commit)
            own_versions = [version for version in versions if version.id in self._fresh]
            if commit.id in self._fresh or (maker and own_versions):
                found.own.append((commit, commit))
                replaced.update(version.id for version in own_versions)
            elif maker and not maker.replays and (maker.amends or not versions):
                found.own.append((commit, commit))
                replaced.update(version.id for version in versions)
                amended = [v for v in versions if v.id not in (*self._made, *self._current) and v not in self._lost]
                found.dropped += amended[:1]
            elif not maker and any(version.id in self._made for version in own_versions):  # somebody else copied it
                found.own.append((commit, next(version for version in versions if version.id in self._made)))
                carried_on.update(version.id for version in versions)
            else:
                found.others.append(commit)
                carried_on.update(version.id for version in versions)
        if same_branch:
            gone = [commit for commit in self._lost if commit.id not in (*carried_on, *self._made)]
            found.dropped += gone if self._rewound() else [commit for commit in gone if commit.id in replaced]
            found.lost_by_others = any(commit not in found.dropped for commit in gone)
        if any(command.name == "rebase" for command in self._activity):
            folded = [c for c in reversed(self._fresh.values()) if c.subject.startswith(_FOLDING)]
            targets = {commit.subject for commit in found.others}
            found.own += [
                (c, c) for c in folded if c.id not in self._current and c.subject.partition("! ")[2] in targets
            ]
        for commit in reversed(self._fresh.values()):
            here = any(commit == now or commit.is_copy_of(now) for now in self._gained)
            if commit.id in self._made and commit.id in self._current and not here:
                branches = [name for name in self._git.branches_with(commit.id) if not name.startswith(OWN_BRANCHES)]
                if branches:
                    found.elsewhere.setdefault(branches[0], []).append(commit)
        return found


def is_new(commit: Logged, maker: GitCommand | None) -> bool:
    if maker is None or maker.amends or maker.replays:
        return False
    return commit.authored >= min(int(maker.stretches[0][0]), commit.committed)


def _written_at(git: Git, commit: str) -> float | None:
    """Known to a few milliseconds, until git packs the commit."""
    found = lstat(f"{git.common_dir}/objects/{commit[:2]}/{commit[2:]}")
    return found.st_mtime if found and found.st_mtime_ns % 1_000_000_000 else None


def _names(command: GitCommand, commit: Logged) -> bool:
    """Whether its arguments give the commit's subject."""
    folds = commit.subject.startswith(_FOLDING) and command.has_option("", "--fixup", "--squash")
    return folds or (bool(commit.subject) and any(commit.subject in word for word in command.argv))


def _subject_in(argument: str) -> str:
    return re.sub(r"^(--message=|-[a-z]*?m)", "", argument).partition("\n")[0].strip()


def _fit(commit: Logged, written: float | None, command: GitCommand) -> tuple[bool, bool, float] | None:
    """How well the command explains the commit, for comparing; None if it does not."""
    if command.name == "merge" and len(commit.parents) < 2:
        return None
    named = _names(command, commit)
    if written and any(start - _TICK <= written <= end for start, end in command.stretches):
        return True, named, written
    if not any(int(start) <= commit.committed <= end for start, end in command.stretches):
        return None
    clocks_agree = written is not None and -_TICK <= written - commit.committed < 2
    # Two attempts can make the very same commit in one second, and its file then has the time of only one.
    may_be_twice = command.name == "commit" and commit.subject in map(_subject_in, command.argv)
    if may_be_twice or not clocks_agree:
        return False, named, 0
    return None
