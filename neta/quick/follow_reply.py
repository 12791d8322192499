"""The reply to `follow`, as the hub builds it and `neta watch` reads it."""

from typing import NotRequired, TypedDict


class QuestionCard(TypedDict):
    """A permission question."""

    id: str
    request: str
    text: str  # its start; the transcript has all of it


class Card(TypedDict):
    id: str
    name: str
    role: str
    tier: str
    team: str | None
    engine: str
    state: str
    active: bool
    attached: bool
    task: str
    reason: str
    startedAt: float | None
    endedAt: float | None
    cost: str
    dollars: str
    question: NotRequired[QuestionCard]  # the oldest that waits
    pending: NotRequired[int]  # messages that the leader has not had
    doing: NotRequired[str]  # in the team's view


class WriterQueue(TypedDict):
    holder: str | None
    queue: list[str]


class Facts(TypedDict):
    kind: str  # worker (the leader too), room or team
    subject: str
    workers: list[Card]
    directory: NotRequired[str]  # this and the rest are the team's
    writerSlot: NotRequired[WriterQueue]
    counts: NotRequired[dict[str, int]]
    cost: NotRequired[str]


class Update(Facts):
    live: bool
    entries: list[tuple[str, str, str, bool]]  # kind, text, author, and whether the next entry is the rest of it
    skipped: bool
    more: bool
    after: int
    stamp: int
