"""An isolated writer's way from its last turn to a held or landed change."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from neta.base.errors import Refused
from neta.hub.changes.held import HeldChange
from neta.hub.changes.rewriting import finish_pending
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.conversation import WorkerConversation
from neta.hub.running.review import ReviewGate, ReviewHost
from neta.hub.session import Session
from neta.places.link import LinkLost
from neta.repo.landing import Unfit
from neta.team.change import ChangeState
from neta.team.lifecycle import Event
from neta.team.worker import Worker

_FINISHED = Ending(Event.FINISH)


class LandingHost(ReviewHost, Protocol):
    async def claim(self, worker: Worker, slot: bool, seat: bool) -> None: ...


class Homecoming:
    def __init__(
        self, session: Session, host: LandingHost, worker: Worker, conversation: WorkerConversation, controls: Controls
    ) -> None:
        self._session, self._host, self._worker = session, host, worker
        self._conversation, self._controls = conversation, controls
        self._change, self._gate = HeldChange(session, worker.id), ReviewGate(session, host, worker.id)
        self._checked: Ending | None = None

    async def run(self, ending: Ending, more_turns: Callable[[], Awaitable[Ending]]) -> Ending:
        sent_back = False
        while ending.event is Event.FINISH:
            try:
                if settled := await self._settle():
                    return settled
            except Unfit as obstacle:
                if sent_back:
                    return self._blocked(f"Its commits did not land, after a second try. {obstacle}")
                self._conversation.feedback, sent_back = f"Your commits cannot land. {obstacle}", True
            except LinkLost:
                raise
            except Refused as obstacle:
                return self._blocked(str(obstacle))
            await self._host.claim(self._worker, slot=False, seat=True)
            ending = await more_turns()
        return ending

    async def _settle(self) -> Ending | None:
        """None if another turn is due."""
        held, worker, controls = self._change, self._worker, self._controls
        await self._conversation.workspace.ready()
        summary, change = await held.take_stock(), held.record.change
        if change.state is not ChangeState.HELD:  # a follow-up that added nothing
            return _FINISHED
        if worker.attempt and not change.chosen:  # the choice comes before a review, and before any landing
            return None if controls.steered else _FINISHED
        if worker.review and not change.approved and not change.empty:
            await self._conversation.workspace.rest()
            await self._host.claim(worker, slot=False, seat=False)  # its reviewer may need the seat
            async with controls.unless_steered():
                said = "\n\n".join(self._conversation.reports)
                self._conversation.feedback = await self._gate.judge(summary.lines(), said) or ""
            if self._conversation.feedback:
                self._conversation.reports.clear()
        if controls.steered or self._conversation.feedback:
            return None
        below = change.builds_on and self._session.store.changes.find(change.builds_on)
        if worker.hold or (below and below.state is not ChangeState.LANDED):
            return _FINISHED
        async with controls.unless_steered():
            await self._host.claim(worker, slot=True, seat=False)
        if controls.steered:
            return None
        await finish_pending(self._session)
        return _FINISHED if await held.land("host", self._passes) else self._checked

    async def _passes(self) -> bool:
        self._checked = await self._conversation.verify()
        return self._checked == _FINISHED

    def _blocked(self, obstacle: str) -> Ending:
        with self._session.store.changes.editing(self._worker.id) as change:
            if self._worker.attempt and not change.chosen:  # the others need not wait for it
                return Ending(Event.FAIL, obstacle)
            change.obstacle = obstacle
        cure = f"neta_send makes it try again, and the user can run `neta land {self._worker.id} [--onto BRANCH]`."
        return Ending(Event.ASK, f"{obstacle} Its change is held: {cure}")
