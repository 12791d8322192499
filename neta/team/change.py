"""A writer's change over all of its turns: its states, the only ways between them, and who may take those."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from neta.base.errors import Refused

Actor = Literal["host", "leader", "user"]


class ChangeState(StrEnum):
    HELD = "held"  # on a branch of its own
    LANDED = "landed"
    DISCARDED = "discarded"
    UNDONE = "undone"


class Move(StrEnum):
    LAND = "land"
    DISCARD = "discard"
    UNDO = "undo"
    REDO = "redo"
    WRITE = "write"  # its writer adds to it in the checkout
    HOLD = "hold"  # or in a worktree


_MORE_WORK = {Move.WRITE: ChangeState.LANDED, Move.HOLD: ChangeState.HELD}

NEXT: dict[ChangeState, dict[Move, ChangeState]] = {
    ChangeState.HELD: {Move.LAND: ChangeState.LANDED, Move.DISCARD: ChangeState.DISCARDED, Move.HOLD: ChangeState.HELD},
    ChangeState.LANDED: {Move.UNDO: ChangeState.UNDONE, **_MORE_WORK},
    # What landed before a follow-up was discarded can still be undone.
    ChangeState.DISCARDED: {Move.REDO: ChangeState.HELD, Move.UNDO: ChangeState.UNDONE, Move.HOLD: ChangeState.HELD},
    # It is undone again on each other branch that has it.
    ChangeState.UNDONE: {Move.REDO: ChangeState.LANDED, Move.UNDO: ChangeState.UNDONE, **_MORE_WORK},
}

_AIMS = {Move.LAND: ChangeState.LANDED, Move.DISCARD: ChangeState.DISCARDED, Move.UNDO: ChangeState.UNDONE}
_CURES = {
    ChangeState.HELD: "It has not reached the checkout: land it, or discard it.",
    ChangeState.LANDED: "Undo takes it back.",
    ChangeState.DISCARDED: "Redo brings it back.",
    ChangeState.UNDONE: "Redo brings it back.",
}


class CheckRun(BaseModel):
    command: str
    passed: bool
    seconds: float
    output: str  # its two ends, if it is long


class Checks(BaseModel):
    """The latest run of a writer's checks."""

    commit: str | None = None  # that they ran on; None if the tree held more than that commit
    passed: list[str] = []
    failed: str | None = None
    uncommitted_code: list[str] = []  # that its writer made, and git ignores
    ended_at: float = 0
    doubt: str = ""  # why they may have run other code than the change's
    runs: list[CheckRun] = []

    def passed_on(self, commit: str | None, commands: Sequence[str]) -> bool:
        return not commands or (commit is not None and self.commit == commit and set(commands) <= set(self.passed))

    def not_run(self, commands: Sequence[str]) -> list[str]:
        return [command for command in commands if command not in (*self.passed, self.failed)]


class Verdict(BaseModel):
    reviewer: str
    commit: str  # that it read
    approve: bool
    comments: str = ""


class Change(BaseModel):
    """Stored, so a field is never renamed or given a new meaning. Paths are safe to show."""

    state: ChangeState
    by: Actor = "host"  # who put it in that state
    target: str | None = None
    base: str | None = None
    branch: str | None = None  # that has its commits
    tip: str | None = None
    commits: list[str] = []
    files: list[str] = []
    unsure: list[str] = []
    own: list[str] = []  # commits that the host itself made of the writer's, by a rebase
    checks: Checks = Checks()
    verdict: Verdict | None = None
    commented_on: str | None = None  # the commit that the user last sent comments on
    remains_on: list[str] = []  # branches that still have it, after an undo on another
    builds_on: str | None = None  # the writer on whose held change it began
    chosen: bool | None = None  # among attempts, once one of them is
    obstacle: str = ""  # why the host did not land it
    port: int | None = None
    needs_set_up: bool = False  # its worktree has been made anew since copies.setup ran
    first_span: int = 0  # the spans before it were undone, and then written over
    summarized: bool = True  # false until git has been asked about a change from format 1

    @property
    def empty(self) -> bool:
        return not (self.commits or self.files)

    @property
    def waiting(self) -> bool:
        return self.state is ChangeState.HELD and not self.empty

    @property
    def approved(self) -> bool:
        return bool(self.verdict and self.verdict.approve and self.verdict.commit == self.tip)

    def require(self, move: Move, worker_id: str) -> None:
        if move not in NEXT[self.state] or (_AIMS.get(move) is self.state and not self.remains_on):
            already = " already" if _AIMS.get(move) is self.state else ""
            raise Refused(f"Cannot {move} {worker_id}: its change is {self.state}{already}. {_CURES[self.state]}")

    def require_at(self, commit: str) -> None:
        """`commit` is what somebody was shown, or the start of its id."""
        if not (self.tip or "").startswith(commit):
            now = (self.tip or "no commit")[:10]
            raise Refused(
                f"It has moved since you saw it, from {commit[:10]} to {now}. Read what changed, then try again."
            )

    def move(self, move: Move, by: Actor) -> None:
        self.state, self.by, self.obstacle = NEXT[self.state][move], by, ""


def leader_may_not(
    move: Move, change: Change, person_lands: bool, reviewed: bool, below: Change | None = None
) -> str | None:
    """Why not, if so. `below` is the change that it builds on. The user may do whatever the table allows."""
    lands = move is Move.LAND or (move is Move.REDO and change.state is ChangeState.UNDONE)
    if lands and person_lands:
        return "only the user lands a change here (writers.land is `hold`). Ask them to, in a terminal of their own."
    if move is Move.LAND and below and below.state is not ChangeState.LANDED:
        return f"it builds on {change.builds_on}'s change, which is {below.state}. Land that first."
    if move is Move.LAND and reviewed and not change.approved:
        return "its reviewer has not approved it. Send the writer a message, which leads to a new review."
    return None


def still_failing(changes: Sequence[tuple[str, Change]], passed_since: Sequence[str] = ()) -> list[str]:
    """The writers whose work is in the tree though it failed a check that nothing later passed. Oldest first."""
    failing: dict[str, str] = {}
    for worker_id, change in changes:
        if change.state is ChangeState.LANDED:
            failing = {writer: check for writer, check in failing.items() if check not in change.checks.passed}
            failing |= {worker_id: change.checks.failed} if change.checks.failed and not change.empty else {}
    return [writer for writer, check in failing.items() if check not in passed_since]
