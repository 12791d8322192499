"""A worker's turns, from its admission until it has an outcome. They may span processes, and even backends."""

import time
from collections.abc import Callable

from neta.acp.calls import ToolCall
from neta.backends.agent import Agent
from neta.backends.failures import AgentFailure, NotReopened
from neta.base.tasks import task_group
from neta.base.text import count
from neta.confine.denylist import denied_prefix
from neta.confine.notes import note_refused_call
from neta.confine.refusals import advice
from neta.hub.running import briefing
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.escalation import escalate
from neta.hub.running.failover import Failover
from neta.hub.running.turn import STEERED, TurnEnd, WorkerTurn, ended_by, over_budget
from neta.hub.running.workspace import Workspace
from neta.hub.session import Session
from neta.places.site import Site
from neta.store.records import Kind
from neta.team.lifecycle import Event
from neta.team.worker import Worker

NUDGES = 3


class WorkerConversation:
    def __init__(self, session: Session, worker_id: str, controls: Controls, workspace: Workspace) -> None:
        self._session, self._id, self._controls, self.workspace = session, worker_id, controls, workspace
        self.reports: list[str] = []  # of the turns that the leader is to read
        self.feedback = ""  # from the host, for the next prompt
        self.prompted = False
        self.site: Site | None = None
        self._takeover = ""
        self._failover = Failover(session, worker_id)
        self._attempts = 0
        self._nudges = 0
        self._advised: set[str] = set()

    def _worker(self) -> Worker:
        return self._session.store.workers.get(self._id)

    async def hold(self, concluded: Callable[[Ending], None]) -> Ending | None:
        """`concluded` is told the outcome as soon as it is known; this returns once no process is left.

        None if it is to go on at another place.
        """
        while self._worker().place == self.workspace.place:
            self._failover.before_start()
            worker = self._worker()
            backend = self._session.project.backends.named(worker.backend)
            site = self.site = await self.workspace.site()
            seconds = self._session.settings.limits.startup_seconds
            try:
                async with task_group() as self._tasks:
                    self._tasks.start_soon(self.workspace.survey)
                    async with site.agent(backend, worker.conversation, seconds) as agent:
                        await self.workspace.surveyed.wait()
                        await self._prepare_takeover(worker)
                        if ending := await self._take_turns(agent):
                            concluded(ending)
                            return ending
            except AgentFailure as failure:
                await site.refusals("", str(failure))
                if worker.place and isinstance(failure, NotReopened):
                    self._failover.begin_again(failure)
                elif ending := self._failover.failed(failure):
                    return ending
        return None

    async def _prepare_takeover(self, worker: Worker) -> None:
        """From the store, so that it also serves a worker whose move was interrupted."""
        self._takeover = ""
        if worker.conversation is None and self._session.store.transcripts.prompts(self._id):
            self._takeover = briefing.takeover(self._session, worker, self._failover.why, await self.workspace.so_far())
            self.reports.clear()

    async def _take_turns(self, agent: Agent) -> Ending | None:
        """None if the conversation is to go on in a new process."""
        while True:
            worker = self._worker()
            if ending := over_budget(self._session, worker, self._controls, worker.usage):
                return ending
            prompt = self._next_prompt(worker, agent)
            turn = WorkerTurn(self._session, self._worker(), agent, self._controls, self._called)
            outcome: TurnEnd | None = None
            try:
                async with self.workspace.during_turn():
                    outcome = await turn.take(prompt)
            finally:
                if turn.text and not (outcome and outcome.ending is STEERED):
                    self.reports.append(turn.text)
            if ending := await self._judge(outcome):
                return ending
            if outcome.spent or agent.exited or self._worker().conversation is None:
                return None

    def _called(self, call_id: str, call: ToolCall) -> None:
        self.workspace.called(call_id, call)
        # What a tool merely read may well quote an error.
        if call.status == "failed" or (call.finished and call.kind == "execute"):
            self._tasks.start_soon(self.examine, call.command or "", call.answer or call.output)
        denies = self._session.settings.writers.deny if call.status == "failed" and self._worker().writer else []
        if prefix := denied_prefix(call.command or "", denies):  # some agents apply the list themselves
            note_refused_call(self._session.scratch(self._id), call.command or "", f"`{prefix}` is denied to workers")

    async def examine(self, command: str, output: str) -> None:
        """The kernel's error does not say what to ask for, so a notice does."""
        refused = await self.site.refusals(command, output) if self.site and self.workspace.confined else []
        if new := [act for act in refused if act not in self._advised]:
            self._advised.update(new)
            self._controls.notify(advice(new))

    def _next_prompt(self, worker: Worker, agent: Agent) -> str:
        session, controls = self._session, self._controls
        messages = [*filter(None, [self.feedback]), *session.store.workers.messages(self._id)]
        if worker.conversation is None:
            tree, confined = self.workspace.describe(), self.workspace.confined
            context = briefing.opening(session, worker, agent.backend, tree, self._takeover, confined)
            controls.notices.clear()
        else:
            context = "" if self.prompted else briefing.return_to_work(session, self.workspace.describe())
        shown = messages if worker.conversation or self._takeover else [worker.task, *messages]
        session.journal.flush()
        with session.editing(self._id) as stored:
            stored.move(Event.PROMPT)
            stored.conversation, stored.verified = agent.conversation, None
            stored.model, stored.model_refusal = agent.model, agent.model_refusal
            stored.left_out = agent.left_out
            session.store.workers.clear_messages(self._id)
            for text in shown:
                session.store.transcripts.append(self._id, Kind.PROMPT, text)
        session.journal.written.fire()
        self._failover.prompted()
        self.feedback, self.prompted, controls.steered = "", True, False
        controls.granted_at = controls.granted_at or time.monotonic()
        heading = "## New instructions" if messages and context else ""
        return "\n\n".join(filter(None, [context, controls.take_notices(), heading, *messages]))

    async def _judge(self, outcome: TurnEnd) -> Ending | None:
        """None if another turn is due."""
        ending = outcome.ending
        if ending is STEERED or (self._controls.steered and ending.event is not Event.ASK):
            return None
        if outcome.refusal and self._nudges < NUDGES:
            self._nudges += 1
            self._session.journal.add(self._id, Kind.HOST, f"{ended_by(outcome.refusal)}; it is asked to go on")
            self.feedback = briefing.after_refusal(outcome.refusal)
            return None
        if ending.event is Event.FINISH and self._controls.owes:
            self.feedback = briefing.AFTER_ANSWER
            return None
        if ending.event is Event.FINISH:
            if outcome.refusal:
                with self._session.editing(self._id) as worker:
                    worker.findings.append(f"may be unfinished: {ended_by(outcome.refusal)}")
            self._failover.succeeded(self._worker().backend)
            return await self.verify()
        return ending

    async def verify(self) -> Ending | None:
        """None if another turn is due: a failure goes back to the worker, and a message cuts the checks short."""
        worker = self._worker()
        if not worker.verify:
            return Ending(Event.FINISH)
        failed = None
        async with self._controls.unless_steered():
            failed = await self.workspace.run_checks()
        if self._controls.steered:
            return None
        if failed is None:
            return Ending(Event.FINISH)
        self._attempts += 1
        if self._attempts >= worker.verify_attempts and worker.escalate:
            escalate(self._session, self._id, failed)
            self._attempts, self._nudges, self._failover = 0, 0, Failover(self._session, self._id)
            return None
        if self._attempts >= worker.verify_attempts:
            return Ending(Event.FAIL, f"verification failed after {count(self._attempts, 'attempt')}: {failed}")
        self.feedback = briefing.failed_check(failed, self._attempts, worker.verify_attempts)
        self.reports.clear()  # its claim has just been proved wrong
        return None
