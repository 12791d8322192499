"""What in a session waits for the person."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from neta.base.text import clip
from neta.confine.ancestry import LEADER
from neta.hub.changes.choice import chosen_among
from neta.store.records import OpenQuestion
from neta.store.store import Store
from neta.team.change import Change, ChangeState
from neta.team.lifecycle import State
from neta.team.worker import Worker
from neta.web.saved import PageFile

NeedKind = Literal["question", "blocked", "held", "failed"]
ORDER: tuple[NeedKind, ...] = ("question", "blocked", "held", "failed")
TEXT_SHOWN = 2000
DISMISSALS_KEPT = 5000


@dataclass(frozen=True)
class Need:
    kind: NeedKind
    session: str
    who: str  # a worker's id, or the leader
    since: float
    text: str = ""
    worker: Worker | None = None
    change: Change | None = None  # if one is held
    question: OpenQuestion | None = None

    @property
    def key(self) -> str:
        """The same worker's next trouble has another."""
        return f"{self.session}-{self.question.id if self.question else self.who}-{self.kind}-{self.since * 1000:.0f}"


class Dismissals(PageFile):
    name = "dismissed.json"
    if_deleted = "what you dismissed shows again"

    keys: list[str] = Field(default_factory=list)


def dismiss(key: str) -> None:
    with Dismissals.editing() as dismissals:
        dismissals.keys = [*dismissals.keys, key][-DISMISSALS_KEPT:]


def needs_of(store: Store) -> list[Need]:
    about, workers = store.about(), store.workers
    needs = [
        Need("question", about.id, asked.asker, asked.asked_at, worker=workers.find(asked.asker), question=asked)
        for asked in store.questions()
    ]
    held = {
        i: change for i, change in store.changes.in_state(ChangeState.HELD) if change.waiting or not change.summarized
    }

    def of(kind: NeedKind, worker: Worker) -> Need:
        reason = clip(worker.reason, TEXT_SHOWN) or "The session ended while it was at work."
        since = worker.ended_at or worker.created_at
        return Need(kind, about.id, worker.id, since, reason, worker, held.get(worker.id))

    for worker in workers.in_states((State.BLOCKED, State.FAILED, State.INTERRUPTED)):
        if worker.state is not State.INTERRUPTED or (worker.writer and worker.started_at):
            needs.append(of("blocked" if worker.state is State.BLOCKED else "failed", worker))
    needs += [of("held", worker) for worker in map(workers.get, held) if not worker.active]
    needs = [need for need in needs if need.question or not (need.worker and _left_to_the_choice(store, need.worker))]
    if about.driven and about.driven.problem:
        since = next((entry.time for entry in store.transcripts.last(LEADER, 1)), about.opened_at)
        needs.append(Need("failed", about.id, LEADER, since, about.driven.problem))
    return needs


def _left_to_the_choice(store: Store, worker: Worker) -> bool:
    """An attempt that has lost, or that the host is about to judge."""
    return (store.live and worker.awaits_choice) or chosen_among(store, worker) not in (None, worker.id)


def in_order(needs: list[Need], dismissed: set[str]) -> list[Need]:
    """A worker's trouble stands for its held change too. New ones come last, so that no button moves under a finger."""
    needs = [need for need in needs if need.kind in ("question", "held") or need.key not in dismissed]
    troubled = {(need.session, need.who) for need in needs if need.kind in ("blocked", "failed")}
    needs = [need for need in needs if need.kind != "held" or (need.session, need.who) not in troubled]
    return sorted(needs, key=lambda need: (ORDER.index(need.kind), need.since))
