"""Once a group of attempts has ended, chooses one and lands it. Every step can be taken again after a crash."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import anyio

from neta.base.errors import Refused
from neta.base.text import clip, one_line
from neta.hub import render
from neta.hub.changes.choice import chosen_among, mark_chosen
from neta.hub.changes.held import HeldChange
from neta.hub.choosing.evidence import examine
from neta.hub.operations.changes import ChangeMove, MovingByHand
from neta.hub.operations.kinds import Hub
from neta.hub.running.review import ReviewGate
from neta.repo.landing import Unfit
from neta.store.database import StoreFault
from neta.store.records import Kind
from neta.store.transcripts import HAPPENINGS
from neta.team.attempts import Candidate, Stage, finalists, standing
from neta.team.change import ChangeState
from neta.team.delivery import News
from neta.team.lifecycle import State
from neta.team.worker import Worker


class Chooser:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._session, self._store, self._supervisor = hub, hub.session, hub.store, hub.supervisor
        self._under_way: dict[str, anyio.CancelScope] = {}  # by the group's first id
        self._one_at_a_time: dict[str, anyio.Lock] = defaultdict(anyio.Lock)  # a cancelled choice tidies up first
        hub.session.observers.append(self._observe)
        hub.session.moved_by_hand = self._reconsider
        for worker in hub.store.workers.undecided_attempts():
            self._observe(worker)

    def _members(self, ids: Sequence[str]) -> list[Worker]:
        return list(map(self._store.workers.get, ids))

    def _reconsider(self, worker: Worker) -> None:
        """Somebody has landed or discarded an attempt, so what was weighed until now no longer holds."""
        if not (worker.attempt and worker.undecided):
            return
        if chosen_among(self._store, worker) in (None, worker.id):
            self._abandon(worker.attempt.group)
        self._observe(worker)

    def _abandon(self, ids: list[str]) -> None:
        if scope := self._under_way.pop(ids[0], None):
            scope.cancel()

    def _observe(self, worker: Worker) -> None:
        if not worker.attempt or self._supervisor.closing:
            return
        ids, chosen = worker.attempt.group, chosen_among(self._store, worker)
        if chosen and worker.attempt.stage is Stage.CLOSED:
            return
        group = self._members(ids)
        if not chosen and any(member.active for member in group):
            self._abandon(ids)
            self._enter(ids, Stage.OPEN)
        elif not chosen and (awaited := [member.id for member in group if self._needs_leader(member)]):
            cure = "neta_send lets it go on, and neta_kill leaves it out"
            self._enter(ids, Stage.HELD_UP, dict.fromkeys(ids, f"the choice waits for {', '.join(awaited)}: {cure}"))
        elif ids[0] not in self._under_way:
            self._enter(ids, Stage.OPEN)
            scope = self._under_way[ids[0]] = anyio.CancelScope()
            self._supervisor.choosing.add(scope)
            self._hub.tasks.start_soon(self._decide, ids, scope)

    def _needs_leader(self, member: Worker) -> bool:
        change = self._store.changes.find(member.id)
        discarded = change and change.state is ChangeState.DISCARDED
        return not discarded and (member.needs_answer or member.state is State.INTERRUPTED)

    def _enter(self, ids: Sequence[str], stage: Stage, standings: dict[str, str] | None = None) -> None:
        with self._store.transaction():
            for member in self._members(ids):
                assert member.attempt
                if member.attempt.stage is not stage or standings:
                    kept = member.attempt.standing if chosen_among(self._store, member) else ""
                    member.attempt.stage, member.attempt.standing = stage, (standings or {}).get(member.id, kept)
                    if stage is Stage.CLOSED:
                        member.mark(News.FRESH)
                    self._store.workers.save(member)
        self._session.changed.fire()

    async def _decide(self, ids: list[str], scope: anyio.CancelScope) -> None:
        feedback, went_well = "", False
        with scope:
            try:
                async with self._one_at_a_time[ids[0]]:
                    reviewers = [m.review.reviewer for m in self._members(ids) if m.review and m.review.reviewer]
                    for worker_id in (*ids, *reviewers):
                        await self._supervisor.until_ended(worker_id)
                    feedback, went_well = await self._choose_and_land(ids), True
            except Exception as error:
                if not isinstance(error, Refused | OSError):
                    logging.error("the choice among %s failed", ids, exc_info=error)
                self._note_failure(ids, one_line(str(error), 1000))
        try:
            if not scope.cancel_called and not self._supervisor.closing:
                del self._under_way[ids[0]]
                self._close(ids, feedback, went_well)
        except StoreFault as fault:  # the next hub takes the choice up again
            self._session.trouble = str(fault)
        finally:
            self._supervisor.choosing.remove(scope)
            self._session.changed.fire()

    async def _choose_and_land(self, ids: list[str]) -> str:
        """Returns what the chosen one has to mend first, if anything."""
        await self._catch_up(ids)
        group = self._members(ids)
        if not (chosen := chosen_among(self._store, group[0])):
            candidates = await examine(self._session, group)
            last = finalists(candidates)
            reviewer, comments = await self._review(last) if last and group[0].review else ("", "")
            approved = (c.id for c in last if (change := self._store.changes.find(c.id)) and change.approved)
            chosen = next(approved, None) if reviewer else next((candidate.id for candidate in last), None)
            await self._catch_up(ids)
            if chosen_among(self._store, group[0]):  # the person was quicker
                return ""
            mendable = last[0].id if comments and not chosen else None
            standings = {c.id: standing(c, candidates, chosen, reviewer) for c in candidates}
            if mendable:
                standings[mendable] = f"chosen to be mended, as {reviewer} approved none"
            with self._store.transaction():
                self._enter(ids, Stage.OPEN, standings)
                if winner := chosen or mendable:
                    mark_chosen(self._store, self._store.workers.get(winner))
            if mendable:
                return f"A reviewer read your change, and asks for this:\n\n{comments}\n\nMend it and commit."
        return await self._land(self._store.workers.get(chosen)) if chosen else ""

    async def _catch_up(self, ids: list[str]) -> None:
        """With the person, who may be landing one, or have merged one with git."""
        await self._supervisor.until_left_alone(ids)
        for member in self._members(ids):
            if member.worktree and (change := self._store.changes.find(member.id)) and change.waiting:
                with suppress(Refused):  # its standing says why it cannot be read
                    await HeldChange(self._session, member.id).take_stock()
        await self._supervisor.until_left_alone(ids)

    async def _review(self, last: list[Candidate]) -> tuple[str, str]:
        """Each in turn, until one is approved. Returns the last reviewer, and the comments on the first."""
        changes, reviewer, comments = self._store.changes, "", ""
        for candidate in last:  # a verdict of an earlier choice decides nothing
            with changes.editing(candidate.id) as earlier:
                earlier.verdict = None
        for place, candidate in enumerate(last):
            others = [(other.id, changes.find(other.id)) for other in last[place + 1 :]]
            with self._store.workers.editing(candidate.id) as stored:
                assert stored.attempt
                stored.attempt.offered = [name for name, _ in others]
            seen = (await HeldChange(self._session, candidate.id).take_stock()).lines()
            seen += [f"{name} did the same task: `git diff {its.base} {its.tip}`" for name, its in others if its]
            seen += ["Only one can land. To approve another instead, give its id as `choose`."] if others else []
            said = self._store.workers.result(candidate.id) or ""
            with suppress(Refused):  # the verdicts are read from the store
                await ReviewGate(self._session, self._supervisor, candidate.id).judge(seen, said)
            review = self._store.workers.get(candidate.id).review
            reviewer = review.reviewer if review and review.reviewer else "its reviewer"
            done = (found := self._store.workers.find(reviewer)) and found.state is State.DONE
            if done and any((change := changes.find(c.id)) and change.approved for c in last):
                break
            if not (done and (change := changes.find(candidate.id)) and change.verdict):
                raise Refused(f"{reviewer} gave no verdict on {candidate.id}.")
            comments = comments or (change.verdict.comments if review and review.rounds > 1 else "")
        return reviewer, comments

    async def _land(self, winner: Worker) -> str:
        change = self._store.changes.find(winner.id)
        assert change
        below = change.builds_on and self._store.changes.find(change.builds_on)
        if winner.hold or change.state is not ChangeState.HELD or (below and below.state is not ChangeState.LANDED):
            return ""
        if winner.review and not change.approved:  # a crash came between the review and its comments
            return "Your change was chosen, and is to be reviewed again. Check it, then give your report."
        try:
            async with self._supervisor.changing(winner.id, "land", slot=True):
                await ChangeMove(self._session, MovingByHand(workerId=winner.id, op="land"), "host").perform()
        except Refused as obstacle:
            if isinstance(obstacle.__cause__, Unfit) or self._store.workers.get(winner.id).verified is False:
                return f"Your change was chosen, but it cannot land. {obstacle.__cause__}"
            raise
        return ""

    def _note_failure(self, ids: list[str], why: str) -> None:
        with suppress(StoreFault):
            group = self._members(ids)
            standings = dict.fromkeys(ids, f"no choice was made: {why} Look at their diffs, and land one")
            if chosen := chosen_among(self._store, group[0]):
                standings = {member.id: member.attempt.standing for member in group if member.attempt}
                standings[chosen] += f"; but {clip(why, 1000)}"
            self._enter(ids, Stage.OPEN, standings)
            for worker_id in [chosen] if chosen else ids:
                if (change := self._store.changes.find(worker_id)) and change.waiting:
                    self._store.changes.save(worker_id, change.model_copy(update={"obstacle": why}))

    def _close(self, ids: list[str], feedback: str, went_well: bool) -> None:
        group = self._members(ids)
        self._enter(ids, Stage.CLOSED, {member.id: member.attempt.standing for member in group if member.attempt})
        chosen = chosen_among(self._store, group[0])
        news = f"{chosen or 'none'} is chosen among {', '.join(ids)}"
        self._session.journal.add(HAPPENINGS, Kind.HOST, news)
        for member in self._members(ids):
            self._session.journal.add(member.id, Kind.HOST, render.attempt_line(member))
        if chosen and feedback:
            with suppress(Refused):  # a person has taken it over; its report says that it is held
                self._supervisor.send(self._store.workers.get(chosen), feedback)
        change = self._store.changes.find(chosen or "")
        stands = change and change.state in (ChangeState.HELD, ChangeState.LANDED)
        self._supervisor.follow_choice(ids, chosen if went_well and stands else None)
