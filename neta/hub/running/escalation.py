"""Hands a worker whose checks keep failing to its next tier."""

from neta.base.errors import Refused
from neta.base.tiers import TIERS
from neta.confine.checks import Check
from neta.hub.session import Session
from neta.store.records import Kind
from neta.team.staffing import assign
from neta.team.worker import EarlierTier


def escalate(session: Session, worker_id: str, failed: Check) -> None:
    """It keeps its id, its files and its budget, and gets a new conversation."""
    store, backends, staffing = session.store, session.project.backends, session.staffing()
    session.journal.flush()
    with session.editing(worker_id) as worker:
        tier, *worker.escalate = worker.escalate
        place = worker.place if worker.place_named or worker.takes_slot else session.place_of(tier)
        named = worker.backend if worker.backend_named else None
        if not (chosen := named or assign(staffing, backends.pool(place), tier, worker.role, (), session.now())):
            raise Refused(f"{tier} cannot take over. {backends.nothing_installed()}")
        store.transcripts.append(worker_id, Kind.HOST, f"{tier} takes over, on {chosen}: {failed}")
        worker.earlier_tiers.append(
            EarlierTier(
                **worker.model_dump(include={"tier", "backend", "model", "usage"}),
                seconds=worker.seconds_worked(session.now()),
                failure=str(failed),
                last_entry=store.transcripts.last(worker_id, 1)[0].number,
            )
        )
        worker.tier, worker.backend, worker.conversation, worker.model = tier, chosen, None, None
        worker.model_asked, worker.model_refusal = backends.model_for(backends.named(chosen), tier), ""
        worker.place, worker.usage = place, worker.usage.in_new_conversation()
        if worker.review and worker.review.tier == worker.earlier_tiers[-1].tier:  # a reviewer is of no lower tier
            worker.review.tier = max(worker.review.tier, tier, key=list(TIERS).index)
        staffing.last_writer = chosen if worker.writer else staffing.last_writer
        store.set_fact(staffing)
    session.journal.written.fire()
    session.milestone(worker, f"is handed up to {tier}, on {chosen}")
