"""A session's workers as a graph of who waits for whom, and along the clock."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from neta.base.text import one_line
from neta.hub.operations.follow import last_words
from neta.store.store import Store
from neta.team.change import Change
from neta.team.lifecycle import ACTIVE, State
from neta.team.worker import Worker

SHOWN = 100  # of the latest, and as many of the earlier ones that have not ended
ROW = 56  # pixels, as in the style sheet
LANE, MARGIN, WIDEST = 16, 10, 96


@dataclass(frozen=True)
class Member:
    worker: Worker
    change: Change | None
    state: str  # as it is shown
    doing: str

    @property
    def awaits(self) -> list[str]:
        return [*self.worker.after, *filter(None, [self.worker.reviews])]


def member_of(store: Store, worker: Worker) -> Member:
    change = store.changes.find(worker.id) if worker.writer else None
    state: str = worker.state
    doing = worker.reason or (f"Reviews {worker.reviews}" if worker.reviews else worker.task)
    if any(question.asker == worker.id for question in store.questions()):
        state, doing = "asking", "Waits for your permission"
    elif worker.state is State.RUNNING:
        state, doing = "stalled" if worker.stalled else state, last_words(store, worker.id) or doing
    elif worker.state is State.QUEUED and worker.id in store.slot().queue:
        doing = f"Waits for the writer slot: {doing}"
    elif worker.state is State.DONE and change and not change.empty:
        state = change.state
    return Member(worker, change, state, one_line(doing))


def members_of(store: Store, everyone: bool) -> list[Member]:
    """Each after those that it waits for."""
    workers = store.workers
    latest = workers.page(0 if everyone else workers.next_number() - 1 - SHOWN)
    shown = {w.number: w for w in (*workers.in_states((State.BLOCKED, *ACTIVE))[:SHOWN], *latest)}
    left = {worker.id: member_of(store, worker) for _, worker in sorted(shown.items())}
    reviewers = {member.worker.reviews: name for name, member in left.items()}
    ordered, path = [], list(reversed(left))
    while path:
        if path[-1] not in left:
            path.pop()
        elif first := [other for other in left[path[-1]].awaits if other in left]:  # the hub refuses a circle
            path += reversed(first)
        else:
            ordered.append(left.pop(name := path.pop()))
            path += filter(None, [reviewers.get(name)])
    return ordered


class Graph(NamedTuple):
    width: float
    height: int
    dots: list[tuple[float, float]]  # one for each member
    edges: list[tuple[str, bool]]  # an SVG path, and whether it leads to a review


def draw(members: list[Member]) -> Graph:
    """A row each. A worker keeps its lane down to the last of those that wait for it, so no line crosses a dot."""
    rows = {member.worker.id: row for row, member in enumerate(members)}
    parents = [[rows[other] for other in member.awaits if other in rows] for member in members]
    last_child = {parent: row for row, its in enumerate(parents) for parent in its}
    lanes: list[int] = []
    taken_until: dict[int, int] = {}
    for row, its in enumerate(parents):
        inherited = [lanes[parent] for parent in its if last_child[parent] == row]
        free = (lane for lane in range(len(members)) if taken_until.get(lane, -1) < row)
        lanes.append(min(inherited) if inherited else next(free))
        taken_until[lanes[row]] = last_child.get(row, row)
    widest = max(lanes, default=0)
    step = min(LANE, WIDEST / max(widest, 1))
    dots = [(round(MARGIN + lane * step, 1), row * ROW + ROW / 2) for row, lane in enumerate(lanes)]
    edges = []
    for member, (x, y), its in zip(members, dots, parents, strict=True):
        for from_x, from_y in (dots[parent] for parent in its):
            edges.append((f"M{from_x} {from_y}V{y - 24}Q{from_x} {y} {x} {y}", bool(member.worker.reviews)))
    return Graph(2 * MARGIN + widest * step, len(members) * ROW, dots, edges)


class Bar(NamedTuple):
    member: Member
    start: float  # in per cent
    length: float
    seconds: float | None  # once it has ended


def timeline(members: list[Member]) -> list[Bar]:
    """Of each worker's latest stretch of work."""
    spans = []
    for member in members:
        worker = member.worker
        if worker.started_at and worker.state is not State.QUEUED:
            spans.append(
                (worker.started_at, worker.ended_at or (time.time() if worker.active else worker.started_at), member)
            )
    first, last = min((span[0] for span in spans), default=0), max((span[1] for span in spans), default=0)
    scale = 98 / max(last - first, 0.001)
    return [
        Bar(
            member,
            round((start - first) * scale, 1),
            round((end - start) * scale + 2, 1),
            member.worker.ended_at and end - start,
        )
        for start, end, member in sorted(spans, key=lambda span: span[0])
    ]
