"""What one writer did to a working tree in one stretch: the part of a change's record that diff and undo read."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from neta.repo.objects import UNSAVED, Edits


class Commit(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    subject: str

    def __str__(self) -> str:
        return f"{self.id[:10]} {self.subject}"


class Edit(NamedTuple):
    """One file going from one entry to another; on disk, also between exact entries, where those are known."""

    old: str
    new: str
    old_exact: str | None = None
    new_exact: str | None = None

    @property
    def saved(self) -> bool:
        return not (self.old.startswith(UNSAVED) or self.new.startswith(UNSAVED))

    @property
    def exact(self) -> bool:
        return self.old_exact is not None and self.new_exact is not None

    def reversed(self) -> "Edit":
        return Edit(self.new, self.old, self.new_exact, self.old_exact)


# The edits of each path, oldest first. There are several where somebody else changed the file in between.
Chains = dict[str, list[Edit]]


class Work(BaseModel):
    """A stored format. Its paths are real ones, which only `json` can carry."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    branch: str | None = None  # that has its commits
    commits: list[Commit] = []  # its own, oldest first
    dropped: list[Commit] = []  # taken off the branch, by a reset, a rebase or an amendment
    committed: Chains = {}
    staged: Chains = {}
    working: Chains = {}
    unstaged: list[str] = []  # those of its files that it left so
    unsure: list[str] = []  # counted as its own, though nothing shows that they are
    spared: list[str] = []  # whose earlier state is unknown, so that undo leaves them

    @classmethod
    def of_commits(cls, branch: str | None, commits: list[Commit], edits: Chains) -> "Work":
        return cls(branch=branch, commits=commits, committed=edits, staged=edits, working=edits)

    def reversed(self) -> "Work":
        layers = ({p: [e.reversed() for e in chain[::-1]] for p, chain in layer.items()} for layer in self.layers)
        committed, staged, working = layers
        return Work(branch=self.branch, committed=committed, staged=staged, working=working, spared=self.spared)

    @property
    def layers(self) -> tuple[Chains, Chains, Chains]:
        return self.committed, self.staged, self.working


def chains_of(edits: Mapping[str, tuple[str, str] | Edit]) -> Chains:
    return {path: [Edit(*edit)] for path, edit in edits.items()}


def joined(parts: Iterable[Chains]) -> Chains:
    """One after the other. Two edits with nothing between them become one, and one that changes nothing goes."""
    chains: Chains = {}
    for part in parts:
        for path, edits in part.items():
            chain = chains.setdefault(path, [])
            for edit in edits:
                if chain and _continues(chain[-1], edit):
                    first = chain.pop()
                    edit = Edit(first.old, edit.new, first.old_exact, edit.new_exact)
                if edit.old_exact != edit.new_exact if edit.exact else edit.old != edit.new:
                    chain.append(edit)
    return {path: chain for path, chain in chains.items() if chain}


def ends(chains: Chains) -> Edits:
    """The first and the last entry of each path."""
    return {path: (chain[0].old, chain[-1].new) for path, chain in chains.items()}


def own_commits(works: Iterable[Work]) -> list[Commit]:
    """Without those that later work replaced."""
    commits: list[Commit] = []
    for work in works:
        commits = [commit for commit in commits if commit not in work.dropped] + work.commits
    return commits


def _continues(first: Edit, second: Edit) -> bool:
    if first.new_exact is not None and second.old_exact is not None:
        return first.new_exact == second.old_exact
    return first.new == second.old
