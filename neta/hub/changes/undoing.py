"""Undo and redo of what is in the checkout."""

from collections.abc import Callable

import anyio

from neta.base.errors import Refused
from neta.hub.changes.record import Record, from_text, works_of
from neta.hub.changes.rewriting import Intent, carry_out
from neta.hub.session import Session
from neta.repo.undo import Undoing, plan_undo, tree_with
from neta.repo.work import Work
from neta.store.store import Store
from neta.team.change import Actor, ChangeState, Move

_DONE = {Move.UNDO: "undone", Move.REDO: "redone"}


def planner(store: Store, record: Record, move: Move, spare_unsure: bool = False) -> Callable[[], Undoing]:
    """Reads the store now; what it returns only runs git."""
    worker_id, way_back = record.worker.id, store.changes.note(record.worker.id, "way_back")
    if not record.spans:
        raise Refused(f"Nothing of {worker_id}'s has reached the checkout, so there is nothing to {move}.")

    def plan() -> Undoing:
        if move is Move.UNDO:
            works = works_of(record.in_checkout())
        elif way_back:
            works = [from_text(Work, way_back)]
        else:  # format 1 kept nothing of an undo
            works = [work.reversed() for work in works_of(record.in_checkout())[::-1]]
        spare = {path for work in works for path in work.unsure} if spare_unsure else ()
        return plan_undo(tree_with(record.git, works), works, f"{move} {worker_id}", spare)

    return plan


async def reverse(session: Session, record: Record, move: Move, by: Actor, spare_unsure: bool = False) -> Undoing:
    """With the writer slot held."""
    worker_id, change = record.worker.id, record.change
    undoing = await anyio.to_thread.run_sync(planner(session.store, record, move, spare_unsure))
    rewrite, work = await anyio.to_thread.run_sync(undoing.prepare, f"{move.capitalize()} {worker_id}")
    account = f"{_DONE[move]} by the {by}: {'; '.join(undoing.account(done=True)) or 'nothing was left to change'}"
    intent = Intent(move=move, by=by, root=undoing.git.root, rewrite=rewrite, work=work, account=account)
    if move is Move.UNDO:
        left = [work.branch for work in undoing.elsewhere if work.branch]
        again = change.state is ChangeState.UNDONE
        intent.remains_on = [branch for branch in dict.fromkeys(left) if not again or branch in change.remains_on]
    await carry_out(session, worker_id, undoing.git, intent)
    return undoing
