"""One prompt to a worker, watched over until its reply: steering, budgets, stalls and notices."""

import math
import time
from dataclasses import dataclass
from functools import partial

import anyio

from neta.acp.peer import Json
from neta.backends.agent import Agent
from neta.backends.failures import AgentFailure
from neta.base.tasks import alongside
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.gate import Gate
from neta.hub.running.recorder import TURN_LIMIT, OnCall, Recorder
from neta.hub.session import Session
from neta.store.records import Kind
from neta.team.budget import Usage
from neta.team.delivery import News
from neta.team.lifecycle import Event
from neta.team.worker import Worker

SETTLE_SECONDS = 1.0  # an agent that is cancelled before it has taken a prompt in may forget that prompt
LAST_WORD_SECONDS = 0.5  # a cost that passes a budget may be the last thing that a finished turn reports
CANCEL_SECONDS = 2.0
CANCEL_TRIES = 2
STEERED = Ending(Event.SEND)
UNPRICED = "warning: its cost is unknown, with no price or no usage for its model, so no usd cap can stop it"
_CUT_SHORT = {
    "max_tokens": "its turn was cut short at the model's token limit",
    "max_turn_requests": "its turn was cut short at the agent's limit of model requests",
    "refusal": "the model refused the task",
    "cancelled": "the agent cancelled its own turn",
}


@dataclass(frozen=True)
class TurnEnd:
    ending: Ending
    refusal: str = ""  # the turn stopped short right after we refused a call, for this reason
    spent: bool = False  # the process must not be prompted again


class WorkerTurn:
    def __init__(self, session: Session, worker: Worker, agent: Agent, controls: Controls, on_call: OnCall) -> None:
        self._session, self._worker, self._agent, self._controls = session, worker, agent, controls
        scratch = session.scratch(worker.id) if worker.writer else None
        self._recorder = Recorder(partial(session.journal.add, worker.id), agent.backend, controls, on_call, scratch)
        self._gate = Gate(session, worker.id, agent, controls, self._recorder, on_call)
        self._stop: Ending | None = None
        self._saved_cost: float | None = None
        self._commands_cut = False

    @property
    def text(self) -> str:
        return self._recorder.text

    async def take(self, prompt: str) -> TurnEnd:
        reply: Json | None = None
        self._controls.heard()
        self._controls.gate = self._gate.by_hook
        try:
            async with alongside(self._pass_on_notices, self._mind_the_others_costs) as tasks:
                tasks.start_soon(self._supervise, tasks.cancel_scope)
                reply = await self._agent.prompt(prompt, self._recorder, self._gate.over_acp)
        except AgentFailure:
            await self._count_tokens(self._agent.reply)
            raise
        finally:
            self._controls.gate = None
            self._session.questions.withdraw(self._worker.id)
            self._save_cost()
            self._set_stalled(False)
        await self._count_tokens(reply or {})
        self._warn_of_a_blind_cap()
        return self._outcome(reply)

    def _warn_of_a_blind_cap(self) -> None:
        worker = self._worker
        if self._session.caps_cost(worker) and worker.usage.usd is None and UNPRICED not in worker.findings:
            with self._session.editing(worker.id) as stored:
                stored.findings.append(UNPRICED)
            self._session.milestone(worker, UNPRICED)

    def _outcome(self, reply: Json | None) -> TurnEnd:
        recorder, backend = self._recorder, self._agent.backend
        reason = str(reply.get("stopReason")) if reply else "cancelled"
        spent = reply is None or (self._commands_cut and not backend.profile.cancel_stops_commands)
        if recorder.flooded:
            return TurnEnd(self._reason_to_stop() or STEERED)
        if self._controls.question is not None:
            return TurnEnd(Ending(Event.ASK, self._controls.question), spent=spent)
        completed = reason == "end_turn" and (self.text or recorder.used_tools)
        # Some agents answer a cancel with end_turn, so that proves nothing. Before a message, it keeps the text.
        if self._stop and not (self._stop is STEERED and completed and self.text):
            return TurnEnd(STEERED if self._controls.steered else self._stop, spent=spent)
        refusal = recorder.refusal if reason == "cancelled" or not recorder.spoke_since_refusal else ""
        if completed:
            return TurnEnd(Ending(Event.FINISH), refusal, spent)
        why = "it ended its turn with no output" if reason == "end_turn" else _CUT_SHORT.get(reason)
        if refusal and reason in ("cancelled", "end_turn"):
            why = ended_by(refusal)
        return TurnEnd(Ending(Event.FAIL, why or f"its turn ended for an unknown reason ({reason[:60]})"), refusal)

    async def _supervise(self, turn: anyio.CancelScope) -> None:
        controls = self._controls
        stall_seconds = self._session.settings.limits.stall_seconds
        began = time.monotonic()
        while True:
            self._save_cost()
            now = time.monotonic()
            stop = self._reason_to_stop()
            settled = self._recorder.active or now >= began + SETTLE_SECONDS
            if stop and (settled or stop is not STEERED):
                break
            self._set_stalled(now >= controls.heard_at + stall_seconds and not controls.waiting)
            deadlines = [began + SETTLE_SECONDS if stop else math.inf]
            deadlines.append(math.inf if controls.stalled or controls.waiting else controls.heard_at + stall_seconds)
            if self._worker.budget and self._worker.budget.seconds and controls.granted_at and not controls.waiting:
                deadlines.append(controls.granted_at + self._worker.budget.seconds)
            with anyio.move_on_after(min(deadlines) - now):
                await controls.poked.wait()

        if stop.event is Event.ASK and controls.question is None:
            await anyio.sleep(LAST_WORD_SECONDS)
        self._stop, self._commands_cut = stop, self._recorder.used_tools
        for _ in range(CANCEL_TRIES):
            with anyio.move_on_after(CANCEL_SECONDS):
                await self._agent.cancel()
                self._session.questions.withdraw(self._worker.id)
                await anyio.sleep_forever()
        self._session.journal.add(self._worker.id, Kind.HOST, "it ignored the cancel, so its process is ended")
        turn.cancel()

    def _reason_to_stop(self) -> Ending | None:
        if self._recorder.flooded:
            return Ending(Event.FAIL, f"it wrote more than the limit of {TURN_LIMIT:,} characters in one turn")
        if self._controls.question is not None:
            return Ending(Event.ASK, self._controls.question)
        if self._controls.steered:
            return STEERED
        # Tokens are reported when a turn ends. Until then, the size of the context is the least it has used.
        usage = self._worker.usage.plus_tokens(self._recorder.context_tokens)
        return over_budget(self._session, self._worker, self._controls, usage)

    def _set_stalled(self, stalled: bool) -> None:
        if stalled != self._controls.stalled:
            self._controls.stalled = stalled
            with self._session.editing(self._worker.id) as worker:
                worker.stalled = stalled
                worker.mark(News.FRESH)

    async def _pass_on_notices(self) -> None:
        agent, controls = self._agent, self._controls
        if agent.backend.profile.fetches_notices or not agent.steerable:
            return
        while True:
            if controls.notices and not self._stop:
                waiting = list(controls.notices)
                if not await agent.steer(controls.take_notices()):
                    controls.notices.extendleft(reversed(waiting))
                    await controls.poked.wait()
            else:
                await controls.poked.wait()

    async def _mind_the_others_costs(self) -> None:
        while self._session.cost_cap is not None:
            await self._session.spent.wait()
            self._controls.poked.fire()

    def _save_cost(self) -> None:
        if (cost := self._recorder.cost) is not None and cost != self._saved_cost:
            self._saved_cost = cost
            self._save_usage(self._worker.usage.with_conversation_cost(cost))

    async def _count_tokens(self, reply: Json) -> None:
        if not (tokens := await self._agent.tokens(reply)):
            return
        self._save_usage(self._worker.usage.plus_tokens(tokens.total))
        model = self._agent.model
        if self._recorder.cost is None and not self._worker.usage.conversation_usd and model:
            usd = await anyio.to_thread.run_sync(tokens.list_price, model)
            if usd is not None:
                self._save_usage(self._worker.usage.plus_estimate(usd))

    def _save_usage(self, usage: Usage) -> None:
        self._worker.usage = usage
        with self._session.editing(self._worker.id) as worker:
            worker.usage = usage
        self._session.spent.fire()


def ended_by(refusal: str) -> str:
    return f"its turn ended when the host refused a call ({refusal})"


def over_budget(session: Session, worker: Worker, controls: Controls, usage: Usage) -> Ending | None:
    if reason := session.over_cost_cap():
        return Ending(Event.ASK, reason)
    if part := worker.budget and worker.budget.overrun(controls.seconds_used, controls.granted_usage, usage):
        return Ending(
            Event.ASK, f"its budget of {part} is used up; neta_send grants the same again", out_of_budget=True
        )
    return None
