"""neta_change, and `neta land`, `discard`, `undo` and `redo`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import anyio

from neta.base.errors import Refused
from neta.base.text import one_line, plain
from neta.hub import render
from neta.hub.changes.choice import chosen_among, mark_chosen
from neta.hub.changes.held import HeldChange
from neta.hub.changes.record import Record
from neta.hub.changes.rewriting import finish_pending
from neta.hub.changes.spans import close_leftover_spans
from neta.hub.changes.undoing import planner, reverse
from neta.hub.operations.diff import record_of
from neta.hub.operations.kinds import Call, CommitId, OneWorker, Operation, Reply, Word, asking_git
from neta.hub.running.workspaces import worktree_for
from neta.hub.session import Session
from neta.repo.names import shown
from neta.store.store import Store
from neta.team.change import Actor, ChangeState, Move, leader_may_not
from neta.team.lifecycle import Event, State
from neta.team.worker import Worker


class Moving(OneWorker):
    op: Literal["land", "discard", "undo", "redo"]


class MovingByHand(Moving):
    onto: Word = ""
    squash: bool = False
    expect: CommitId | None = None  # it lands only if this is still its latest commit
    instead: bool = False  # of the attempt that has landed
    spare_unsure: bool = False


class UndoWish(OneWorker):
    spare_unsure: bool = False


def movable(store: Store, word: str, move: Move, by: Actor) -> Record:
    record = record_of(store, word)
    worker = record.worker
    if worker.active:
        raise Refused(f"{worker.id} is still at work. Wait for it, or `neta kill {worker.id}`, first.")
    record.change.require(move, worker.id)
    below = store.changes.find(record.change.builds_on or "")
    if by == "leader" and (why := leader_may_not(move, record.change, worker.person_lands, bool(worker.review), below)):
        raise Refused(f"Cannot {move} {worker.id}: {why}")
    return record


@dataclass
class ChangeMove:
    """For a live session or a closed one."""

    session: Session
    given: MovingByHand
    by: Actor

    @property
    def move(self) -> Move:
        return Move(self.given.op)

    def check(self) -> Record:
        store = self.session.store
        worker = store.workers.get(self.given.worker_id)
        if worker.writer and not worker.active:
            with store.workers.editing(worker.id) as stored:
                stored.obey(self.session.settings.writers.required_checks, self.session.settings.writers.land == "hold")
        record = movable(store, worker.id, self.move, self.by)
        if (
            self.move is Move.LAND
            and not self.given.instead
            and not self.given.onto
            and (rival := self._landed_rival(worker))
        ):
            cure = f"`neta land {worker.id} --instead` swaps them" if self.by == "user" else "Undo that first"
            raise Refused(f"Cannot land {worker.id}: {rival} did the same task, and has landed. {cure}.")
        return record

    def _landed_rival(self, worker: Worker) -> str | None:
        chosen = chosen_among(self.session.store, worker)
        change = self.session.store.changes.find(chosen) if chosen and chosen != worker.id else None
        return chosen if change and change.state is ChangeState.LANDED else None

    def needs_slot(self, record: Record) -> bool:
        return self.move in (Move.LAND, Move.UNDO) or record.change.state is ChangeState.UNDONE

    async def perform(self) -> Reply:
        """With the writer slot held, if it needs that."""
        session, record = self.session, self.check()
        worker_id, held = record.worker.id, HeldChange(session, record.worker.id)
        named = worker_id if session.socket else f"{worker_id} --session {session.id}"
        if self.needs_slot(record):
            await finish_pending(session)
            await close_leftover_spans(session)
            record = self.check()
        if self.move is Move.LAND:
            text = await (self._swap(held, record) if self.given.instead else self._land(held, record))
            mark_chosen(session.store, record.worker, self.by)
        elif self.move is Move.DISCARD:
            text = f"Discarded {worker_id}. `neta redo {named}` brings it back.\n{await held.discard(self.by)}"
        elif record.change.state is ChangeState.DISCARDED and self.move is Move.REDO:
            await held.bring_back(self.by)
            text = f"{worker_id} is held again."
        else:
            done = await reverse(session, record, self.move, self.by, self.given.spare_unsure)
            way_back = f"`neta {'redo' if self.move is Move.UNDO else 'undo'} {named}` reverses this."
            head = f"{'Undid' if self.move is Move.UNDO else 'Redid'} {worker_id}"
            text = "\n".join([f"{head}:", *(f"- {line}" for line in done.account(done=True)), way_back])
            text = text if done.account() else f"{head}: nothing was left to change."
        self._release_writer(record)
        text = plain(text).strip()
        data = {"worker": worker_id, "summary": text, "change": render.change_json(held.record.change)}
        return Reply(text, data | ({"undone": True} if self.move is Move.UNDO else {}))

    async def _swap(self, held: HeldChange, record: Record) -> str:
        """If this one cannot land, the other comes back."""
        session = self.session
        if not (rival := self._landed_rival(record.worker)):
            return await self._land(held, record)
        await reverse(session, movable(session.store, rival, Move.UNDO, self.by), Move.UNDO, self.by, False)
        try:
            return f"Undid {rival}.\n{await self._land(held, record)}"
        finally:
            if held.record.change.state is not ChangeState.LANDED:
                with anyio.CancelScope(shield=True):
                    await reverse(session, record_of(session.store, rival), Move.REDO, self.by, False)

    async def _land(self, held: HeldChange, record: Record) -> str:
        session, worker, change = self.session, record.worker, record.change
        below = change.builds_on and session.store.changes.find(change.builds_on)
        if below and below.waiting:
            raise Refused(f"Cannot land {worker.id}: it builds on {change.builds_on}, which is held. Land that first.")
        if worker.worktree is None:
            with session.store.changes.editing(worker.id) as stored:
                stored.move(Move.LAND, self.by)
            return f"{worker.id} has nothing to land."
        workspace = worktree_for(session, worker)

        async def passes() -> bool:
            if failed := await workspace.run_checks():
                raise Refused(f"On top of its target, {failed}")
            return True

        async with workspace.in_use():
            try:
                await workspace.prepare()
                await workspace.ready()
                async with held.aimed_at(self.given.onto):
                    if held.record.change.state is ChangeState.HELD:  # or the user has merged it with git
                        self.check()  # it may have grown since its review
                        held.record.change.require_at(self.given.expect or "")
                        await held.land(self.by, passes, self.given.squash)
            except Refused as obstacle:
                raise Refused(f"{worker.id} is still held. {obstacle}") from obstacle
            finally:
                with anyio.CancelScope(shield=True):
                    await workspace.close()
        landed = next((line for line in reversed(held.worker.findings) if line.startswith("landed by")), "landed")
        return "\n".join(
            [f"{worker.id} {landed}", *render.check_lines(held.worker, held.record.change), workspace.remark]
        )

    def _release_writer(self, before: Record) -> None:
        """One that was blocked on its change has nothing more to wait for."""
        landed = self.move is Move.LAND and before.change.obstacle
        if before.worker.state is State.BLOCKED and (landed or self.move is Move.DISCARD):
            with self.session.editing(before.worker.id) as worker:
                worker.move(Event.LAND if landed else Event.FAIL)
                worker.reason = "" if landed else f"its change was discarded by the {self.by}"


async def move_by_hand(call: Call, given: MovingByHand) -> Reply:
    supervisor = call.hub.supervisor
    action = ChangeMove(call.hub.session, given, call.actor)
    record = action.check()
    async with supervisor.changing(record.worker.id, given.op, slot=action.needs_slot(record)):
        reply = await action.perform()
    call.hub.session.moved_by_hand(call.hub.store.workers.get(record.worker.id))
    supervisor.notify(f"The {action.by} changed {record.worker.id}'s change: {one_line(reply.text, 400)}")
    return reply


async def move_for_leader(call: Call, given: Moving) -> Reply:
    return await move_by_hand(call, MovingByHand(workerId=given.worker_id, op=given.op))


async def undo(call: Call, given: UndoWish) -> Reply:
    return await move_by_hand(call, MovingByHand(workerId=given.worker_id, op="undo", spareUnsure=given.spare_unsure))


def undo_plan(store: Store, given: UndoWish) -> Callable[[], Reply]:
    record = movable(store, given.worker_id, Move.UNDO, "user")
    plan, worker_id = planner(store, record, Move.UNDO, given.spare_unsure), record.worker.id

    def look() -> Reply:
        undoing = plan()
        lines = [f"- {line}" for line in undoing.account()] or ["- nothing: no change of its remains"]
        text = plain("\n".join([f"Undoing {worker_id} would:", *lines]))
        files = {"files": list(map(shown, undoing.paths)), "unsure": list(map(shown, undoing.unsure))}
        commits = [commit.id for commit in undoing.commits]
        return Reply(text, {"worker": worker_id, "undone": False, "summary": text, "commits": commits, **files})

    return look


CHANGE = Operation(
    Moving,
    move_for_leader,
    "Land or discard a held change; undo a landed one; redo reverses an undo or a discard.",
)
MOVE = Operation(MovingByHand, move_by_hand)
UNDO = Operation(UndoWish, undo)  # under its own name, which a hub of format 1 knows too
UNDO_PLAN = asking_git(UndoWish, undo_plan)
