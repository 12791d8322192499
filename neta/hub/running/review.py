"""The gate before a landing: a reader of its own judges the change, and only its approval lets it through."""

from collections.abc import Sequence
from typing import Protocol

import anyio

from neta.base.errors import Refused
from neta.base.text import clip, count, one_line
from neta.hub.running.controls import Ending
from neta.hub.session import Session
from neta.team.change import Checks, Verdict
from neta.team.lifecycle import Event, State, allows
from neta.team.staffing import choose_reviewer
from neta.team.worker import NAME_LIMIT, Worker

QUOTED = 12_000
_HOW = (
    "Give your verdict with neta_verdict. Approve only if it may land as it is; otherwise say in `comments` what must "
    "change, for its writer. Words in your report decide nothing."
)


class ReviewHost(Protocol):
    """What a review needs of the supervisor."""

    def enlist(self, workers: Sequence[Worker]) -> None: ...
    def send(self, worker: Worker, message: str) -> None: ...
    async def until_ended(self, worker_id: str) -> None: ...
    def stop(self, worker_id: str, ending: Ending) -> None: ...


class ReviewGate:
    def __init__(self, session: Session, host: ReviewHost, worker_id: str) -> None:
        self._session, self._host, self._id = session, host, worker_id
        self._rounds = 0

    async def judge(self, seen: list[str], said: str) -> str | None:
        """None on approval, or else the comments for the writer. Refused when the writer is to be blocked.

        `seen` is what the host saw of the change, and `said` what its writer says.
        """
        store = self._session.store
        with store.changes.editing(self._id) as change:
            change.verdict = None
        reviewer_id = self._ask(store.workers.get(self._id), _evidence(change.checks, seen, said))
        try:
            await self._host.until_ended(reviewer_id)
        except anyio.get_cancelled_exc_class():
            self._host.stop(reviewer_id, Ending(Event.INTERRUPT, f"{self._id} was killed or steered during the review"))
            raise
        writer, reviewer = store.workers.get(self._id), store.workers.get(reviewer_id)
        with store.changes.editing(self._id) as change:
            if change.approved and reviewer.state is not State.DONE:  # it may have had more to say
                change.verdict = None
        return self._weigh(change.verdict, writer, reviewer)

    def _weigh(self, verdict: Verdict | None, writer: Worker, reviewer: Worker) -> str | None:
        assert writer.review
        if verdict is None:
            why = f"it is {reviewer.state}: {one_line(reviewer.reason, 400)}" if reviewer.reason else "it just ended"
            raise Refused(f"Its reviewer, {reviewer.id}, gave no verdict ({why}).")
        self._rounds += 1
        self._session.milestone(writer, f"is {'approved' if verdict.approve else 'sent back'} by {reviewer.id}")
        if verdict.approve:
            return None
        if self._rounds >= writer.review.rounds:
            rounds = count(self._rounds, "round")
            raise Refused(f"{reviewer.id} has not approved it after {rounds}, and says: {clip(verdict.comments, 3000)}")
        return (
            f"A reviewer read your change (round {self._rounds} of {writer.review.rounds}), and asks for this:\n\n"
            f"{verdict.comments}\n\nMend it and commit, or say in your report why it is right as it is."
        )

    def _ask(self, writer: Worker, evidence: str) -> str:
        """The same reviewer again, unless it is gone for good."""
        assert writer.review
        workers = self._session.store.workers
        reviewer = workers.get(writer.review.reviewer) if writer.review.reviewer else None
        if (
            reviewer
            and reviewer.conversation
            and not reviewer.attached
            and (reviewer.active or allows(reviewer.state, Event.SEND))
        ):
            again = f"{writer.id} has had another turn, and your folder now has its latest commit."
            self._host.send(reviewer, f"{again}\n\n{evidence}\n\nReview the change again. {_HOW}")
            return reviewer.id
        reviewer = self._new_reviewer(writer, evidence)
        with workers.editing(writer.id) as stored:
            workers.save(reviewer)
            stored.review = writer.review.model_copy(update={"reviewer": reviewer.id})
        self._host.enlist([reviewer])
        return reviewer.id

    def _new_reviewer(self, writer: Worker, evidence: str) -> Worker:
        session, wish = self._session, writer.review
        assert wish
        backends, place = session.project.backends, session.place_of(wish.tier)
        chosen = wish.backend or choose_reviewer(
            session.staffing(), backends.pool(place), wish.tier, writer.backend, session.now()
        )
        if chosen is None:
            raise Refused(f"It cannot be reviewed. {backends.nothing_installed()}")
        backend = backends.named(chosen)
        return Worker(
            number=session.store.workers.next_number(),
            name=one_line(f"review of {writer.name or writer.id}", NAME_LIMIT),
            role=wish.role,
            tier=wish.tier,
            task=f"Review {writer.id}'s change before it lands. {_HOW}\n\n"
            f"Its task was:\n{clip(writer.task, 40_000)}\n\n{evidence}",
            reviews=writer.id,
            budget=writer.budget,
            place=place,
            backend=backend.name,
            backend_named=bool(wish.backend),
            model_asked=backends.model_for(backend, wish.tier),
            created_at=session.now(),
        )


def _evidence(checks: Checks, seen: list[str], said: str) -> str:
    passed = f"checks that passed: {'; '.join(checks.passed)}" if checks.passed else "no check was run"
    return "\n".join(["What the host saw:", passed, *seen, "", "Its writer claims:", clip(said, QUOTED)])
