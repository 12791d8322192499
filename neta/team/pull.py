"""A pull request that a session opened: its record, and what to do about what the forge shows."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from neta.base.text import one_line
from neta.team.budget import Usage

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 300.0
LONGEST_PAUSE_FOR_CHECKS = 60.0
SETTLE_SECONDS = 3  # a forge lists the checks of a new commit one by one
NO_CHECKS_SECONDS = {True: 120, False: 20}  # by whether the commit has workflows
MERGEABILITY_SECONDS = 60  # a forge works that out in the background
STRAGGLER_SECONDS = 600  # a failure waits this long for the other checks, whose run withholds its log
CHECKS_SECONDS = 6 * 3600


class PullState(StrEnum):
    OPEN = "open"  # and not followed
    WAITING = "waiting"
    MENDING = "mending"
    GREEN = "green"
    STUCK = "stuck"
    MERGED = "merged"
    CLOSED = "closed"


class Pull(BaseModel):
    """Stored, so a field is never renamed or given a new meaning."""

    url: str
    number: int
    branch: str
    base: str
    writer: str | None = None  # who is to mend it
    writers: list[str] = []  # whose changes it has
    held: bool = True  # or else it is a branch of the user's
    issue: int | None = None
    pushed: str = ""  # the latest commit that the host offered
    head: str = ""  # the latest that the branch is known to have there
    head_at: float = 0
    has_workflows: bool = False
    had_checks: bool = False

    state: PullState = PullState.OPEN
    detail: str = ""
    following: bool = False
    rounds: int = 0
    in_round: bool = False  # its writer has been sent something, and the outcome is not pushed yet
    handled: list[str] = []  # the keys of the events that were sent
    granted_usage: Usage = Usage()  # all rounds share what is left of the writer's budget, counted from here
    granted_seconds: float = 0

    @property
    def standing(self) -> str:
        return f"#{self.number} {self.state}" + (f": {self.detail}" if self.detail else "")

    @property
    def settled(self) -> bool:
        """Whether somebody who waits for it has their answer."""
        return not self.following or self.state in (PullState.GREEN, PullState.STUCK)


class Pulls(BaseModel):
    by_branch: dict[str, Pull] = {}
    own: dict[str, list[str]] = {}  # by branch: the writers' commits that were pushed, which alone may be replaced

    def of_writer(self, worker_id: str) -> Pull | None:
        pulls = [pull for pull in self.by_branch.values() if worker_id in pull.writers]
        return next((pull for pull in pulls if pull.writer == worker_id), pulls[-1] if pulls else None)


@dataclass(frozen=True)
class ForgeCheck:
    name: str
    outcome: Literal["passed", "failed", "pending", "halted"]  # halted: cancelled, or in need of approval
    link: str = ""


@dataclass(frozen=True)
class ForgeComment:
    id: str
    author: str
    association: str
    text: str
    place: str = ""  # a file and a line
    hunk: str = ""


@dataclass(frozen=True)
class Sighting:
    """What the forge shows of a pull request."""

    state: str
    head: str
    base: str
    conflicts: bool | None  # None until the forge has worked it out
    checks: tuple[ForgeCheck, ...] = ()
    comments: tuple[ForgeComment, ...] = ()

    def named(self, outcome: str) -> list[ForgeCheck]:
        return [check for check in self.checks if check.outcome == outcome]


@dataclass(frozen=True)
class Errands:
    """What the writer has not been sent yet."""

    head: str
    failures: tuple[ForgeCheck, ...] = ()
    comments: tuple[ForgeComment, ...] = ()
    conflict: bool = False

    @property
    def keys(self) -> list[str]:
        keys = [_check_key(self.head, check) for check in self.failures]
        return [*keys, *map(comment_key, self.comments), *([_conflict_key(self.head)] if self.conflict else [])]

    def __str__(self) -> str:
        parts = [f"{_names(self.failures)} failed"] if self.failures else []
        authors = ", ".join(dict.fromkeys(comment.author for comment in self.comments))
        parts += [f"{one_line(authors)} commented"] if authors else []
        return "; ".join([*parts, *(["it conflicts with its base"] if self.conflict else [])])


def comment_key(comment: ForgeComment) -> str:
    return f"comment {comment.id}"


def _check_key(head: str, check: ForgeCheck) -> str:
    return f"check {head} {check.name}"


def _conflict_key(head: str) -> str:
    return f"conflict {head}"


def _names(checks: Collection[ForgeCheck]) -> str:
    return one_line(", ".join(check.name for check in checks))


def errands(pull: Pull, seen: Sighting, may_write: Collection[str], now: float) -> Errands:
    """`may_write` has the authors whose comments count."""
    ripe = not seen.named("pending") or now - pull.head_at > STRAGGLER_SECONDS
    return Errands(
        seen.head,
        tuple(check for check in seen.named("failed") if ripe and _check_key(seen.head, check) not in pull.handled),
        tuple(c for c in seen.comments if c.author in may_write and comment_key(c) not in pull.handled),
        bool(seen.conflicts) and _conflict_key(seen.head) not in pull.handled,
    )


def standing_of(pull: Pull, seen: Sighting, now: float) -> tuple[PullState, str]:
    """Of an open one, when there is no errand."""
    age, pending = now - pull.head_at, seen.named("pending")
    unmended = [check for check in seen.named("failed") if _check_key(seen.head, check) in pull.handled]
    if unmended or seen.conflicts:
        what = f"{_names(unmended)} still fails" if unmended else "it still conflicts with its base"
        return PullState.STUCK, f"{what}, and {pull.writer} made no commit for that"
    if pending and age > CHECKS_SECONDS:
        return PullState.STUCK, f"{_names(pending)} has not ended in {CHECKS_SECONDS // 3600} hours"
    if pending:
        return PullState.WAITING, f"for {_names(pending)}"
    if halted := seen.named("halted"):
        return PullState.STUCK, f"{_names(halted)} was cancelled or needs approval; start it on the forge"
    if not seen.checks and age < NO_CHECKS_SECONDS[pull.has_workflows or pull.had_checks]:
        return PullState.WAITING, "for checks to start"
    if not seen.checks and pull.had_checks:
        return PullState.STUCK, "no check has started on its latest commit, though earlier ones had some"
    if age < SETTLE_SECONDS or (seen.conflicts is None and age < MERGEABILITY_SECONDS):
        return PullState.WAITING, "for the forge to take in its latest commit"
    return PullState.GREEN, "its checks passed" if seen.checks else "the forge runs no check on it"


def next_pause(last: float, state: PullState) -> float:
    """While nothing changes, each look comes later."""
    longest = LONGEST_PAUSE_FOR_CHECKS if state is PullState.WAITING else LONGEST_PAUSE
    return min(max(last * 1.5, FIRST_PAUSE), longest)
