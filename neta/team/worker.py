"""What is known of one worker. These models are stored, so a field is never renamed or given a new meaning."""

from itertools import pairwise

from pydantic import BaseModel, ConfigDict, Field

from neta.team.attempts import Attempt, Stage
from neta.team.budget import Budget, Usage
from neta.team.delivery import Delivery, News
from neta.team.lifecycle import ACTIVE, NEXT, Event, State

NAME_LIMIT = 60  # of a worker or a room; a longer one is shortened


class Review(BaseModel):
    """Who is to read a writer's change before it lands."""

    role: str = "reviewer"
    tier: str
    backend: str = ""
    rounds: int = 3
    reviewer: str | None = None  # once there is one


class EarlierTier(BaseModel):
    """What a worker ran on before it was escalated. Its figures are the worker's totals at that moment."""

    tier: str
    backend: str
    model: str | None
    usage: Usage
    seconds: float
    failure: str = ""  # of its last check
    last_entry: int = 0  # of the transcript


class Levelled(BaseModel):
    """A far writer's two worktrees when they last agreed. Each is its commit, and its tree if that differs."""

    place: str
    folder_id: str | None = None  # a place's nodes may each have a folder of the same name
    here: tuple[str, str | None]
    there: tuple[str, str | None]
    arriving: str | None = None  # the commit that the worktree here is being moved to
    pending: bool = False  # a turn has begun since, or something could not be fetched
    news: str = ""  # for its writer's next prompt


class Worker(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    number: int
    name: str = ""
    role: str
    tier: str
    task: str
    writer: bool = False
    isolated: bool = False
    room: str | None = None
    note: str | None = None
    after: list[str] = []
    verify: list[str] = []
    verify_attempts: int = 3
    budget: Budget | None = None
    hold: bool = False  # its change waits until somebody lands it
    person_lands: bool = False  # and only the user may
    review: Review | None = None
    attempt: Attempt | None = None
    escalate: list[str] = []  # the tiers that are still to come
    earlier_tiers: list[EarlierTier] = []
    skipped_checks: list[str] = []  # configured ones that the leader replaced
    reviews: str | None = None  # the writer whose change this reader is to give a verdict on
    reads: str | None = None  # the writer whose held change this reader works on
    place: str | None = None  # None for this machine
    place_named: bool = False  # the leader chose it, so an escalation does not move the work
    levelled: Levelled | None = None

    backend: str
    backend_named: bool = False  # the leader chose it, so the work never moves
    model_asked: str | None = None
    model: str | None = None  # what the agent said it runs
    model_refusal: str = ""  # why that is not what was asked
    left_out: str = ""  # what its agent ran without, of the project's own files
    conversation: str | None = None  # the agent's own session id, once it has been prompted
    attached: bool = False  # a person has taken the conversation over

    state: State = State.QUEUED
    reason: str = ""  # why it is blocked, failed or was stopped
    out_of_budget: bool = False  # that is why it is blocked
    stalled: bool = False
    progress: str = ""
    findings: list[str] = []  # what the host itself saw: commits, leftovers, checks
    left: list[str] = []  # uncommitted paths that are its own, should it be revived
    generated_paths: list[str] = Field([], alias="litter")  # those in its worktree that the set-up and the checks made
    verified: bool | None = None
    usage: Usage = Usage()
    worktree: dict[str, object] | None = None  # an isolated writer's, while it has one

    delivery: Delivery = Delivery()
    created_at: float = 0
    started_at: float | None = None
    ended_at: float | None = None
    seconds_before: float = 0  # at work, before it was last revived

    @property
    def id(self) -> str:
        return f"{'rw' if self.writer else 'ro'}{self.number}"

    @property
    def title(self) -> str:
        """Of its conversation, in its agent's own list."""
        return f"neta {self.id}: {self.name or self.role}"

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def takes_slot(self) -> bool:
        return self.writer and not self.isolated

    @property
    def undecided(self) -> bool:
        """An attempt, while the choice is still to come."""
        return self.attempt is not None and self.attempt.stage is not Stage.CLOSED

    @property
    def awaits_choice(self) -> bool:
        """Its outcome is no news until the choice is made, unless only the leader can get it going again."""
        asks = self.state is State.BLOCKED and not self.out_of_budget
        return self.attempt is not None and self.attempt.stage is Stage.OPEN and not (self.active or asks)

    @property
    def needs_answer(self) -> bool:
        """Nobody need attend to an attempt that ran out of budget: the choice is made without it."""
        passed_over = self.attempt is not None and self.out_of_budget and not self.attempt.chosen
        return self.state is State.BLOCKED and not passed_over

    def seconds_worked(self, now: float) -> float:
        until = self.ended_at or (now if self.active else self.started_at)
        return self.seconds_before + (until - self.started_at if until and self.started_at else 0)

    def by_tier(self, now: float) -> list[EarlierTier]:
        """Each tier that it has run on, the present one last, with that tier's own cost and time."""
        own = self.model_dump(include={"tier", "backend", "model", "usage"})
        totals = [*self.earlier_tiers, EarlierTier(**own, seconds=self.seconds_worked(now))]
        return totals[:1] + [
            later.model_copy(update={"usage": later.usage.since(first.usage), "seconds": later.seconds - first.seconds})
            for first, later in pairwise(totals)
        ]

    def move(self, event: Event) -> None:
        self.state = NEXT[self.state][event]

    def obey(self, required_checks: list[str], person_lands: bool) -> None:
        """The user's settings may be newer than a writer. They only ever tighten."""
        self.verify = list(dict.fromkeys([*self.verify, *required_checks]))
        self.person_lands |= person_lands
        self.hold |= person_lands and self.isolated

    def mark(self, news: News) -> None:
        self.delivery = self.delivery.marked(news)
