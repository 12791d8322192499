"""A worker's turns, from its admission until it has an outcome. They may span processes, and even backends."""

import time
from collections.abc import Callable

from neta.acp.calls import ToolCall
from neta.backends.agent import AgentLaunch, RunningAgent, open_agent
from neta.backends.failures import AgentFailure
from neta.backends.specs import WorkerSpec
from neta.base.tasks import task_group
from neta.base.text import count
from neta.confine.denylist import denied_prefix
from neta.confine.notes import note_refused_call
from neta.confine.refusals import advice
from neta.hub.running import briefing
from neta.hub.running.bounds import note_refusals
from neta.hub.running.controls import Controls, Ending
from neta.hub.running.escalation import escalate
from neta.hub.running.failover import Failover
from neta.hub.running.turn import STEERED, TurnEnd, WorkerTurn, ended_by, over_budget
from neta.hub.running.workspace import Workspace
from neta.hub.session import Session
from neta.store.records import Kind
from neta.team.lifecycle import Event
from neta.team.worker import Worker

NUDGES = 3


class WorkerConversation:
    def __init__(self, session: Session, worker_id: str, controls: Controls, workspace: Workspace) -> None:
        self._session, self._id, self._controls, self._workspace = session, worker_id, controls, workspace
        self.reports: list[str] = []  # of the turns that the leader is to read
        self.feedback = ""  # from the host, for the next prompt
        self.prompted = False
        self.spec: WorkerSpec | None = None
        self._takeover = ""
        self._failover = Failover(session, worker_id)
        self._attempts = 0
        self._nudges = 0
        self._advised: set[str] = set()

    def _worker(self) -> Worker:
        return self._session.store.workers.get(self._id)

    async def hold(self, concluded: Callable[[Ending], None]) -> Ending:
        """`concluded` is told the outcome as soon as it is known; this returns once no process is left."""
        while True:
            self._failover.before_start()
            worker = self._worker()
            backend = self._session.project.backends.named(worker.backend)
            self.spec = self._workspace.spec()
            seconds = self._session.settings.limits.startup_seconds
            launch = AgentLaunch(backend, self.spec, self._id, seconds, worker.conversation)
            try:
                async with task_group() as tasks:
                    tasks.start_soon(self._workspace.survey)
                    async with open_agent(self._session.trees, launch) as agent:
                        await self._workspace.surveyed.wait()
                        await self._prepare_takeover(worker)
                        if ending := await self._take_turns(agent):
                            concluded(ending)
                            return ending
            except AgentFailure as failure:
                note_refusals(self.spec, "", str(failure))
                if ending := self._failover.failed(failure):
                    return ending

    async def _prepare_takeover(self, worker: Worker) -> None:
        """From the store, so that it also serves a worker whose move was interrupted."""
        self._takeover = ""
        if worker.conversation is None and self._session.store.transcripts.prompts(self._id):
            self._takeover = briefing.takeover(
                self._session, worker, self._failover.why, await self._workspace.so_far()
            )
            self.reports.clear()

    async def _take_turns(self, agent: RunningAgent) -> Ending | None:
        """None if the conversation is to go on in a new process."""
        while True:
            worker = self._worker()
            if ending := over_budget(self._session, worker, self._controls, worker.usage):
                return ending
            prompt = self._next_prompt(worker, agent)
            turn = WorkerTurn(self._session, self._worker(), agent, self._controls, self._called)
            outcome: TurnEnd | None = None
            try:
                async with self._workspace.during_turn():
                    outcome = await turn.take(prompt)
            finally:
                if turn.text and not (outcome and outcome.ending is STEERED):
                    self.reports.append(turn.text)
            if ending := await self._judge(outcome):
                return ending
            if outcome.spent or agent.exited or self._worker().conversation is None:
                return None

    def _called(self, call_id: str, call: ToolCall) -> None:
        self._workspace.called(call_id, call)
        # What a tool merely read may well quote an error.
        if call.status == "failed" or (call.finished and call.kind == "execute"):
            self.examine(call.command or "", call.answer or call.output)
        denies = self.spec.deny if self.spec and self.spec.writer and call.status == "failed" else []
        if prefix := denied_prefix(call.command or "", denies):  # some agents apply the list themselves
            note_refused_call(self._session.scratch(self._id), call.command or "", f"`{prefix}` is denied to workers")

    def examine(self, command: str, output: str) -> None:
        """The kernel's error does not say what to ask for, so a notice does."""
        refused = note_refusals(self.spec, command, output) if self.spec else []
        if new := [act for act in refused if act not in self._advised]:
            self._advised.update(new)
            self._controls.notify(advice(new))

    def _next_prompt(self, worker: Worker, agent: RunningAgent) -> str:
        session, controls = self._session, self._controls
        messages = [*filter(None, [self.feedback]), *session.store.workers.messages(self._id)]
        if worker.conversation is None:
            context = briefing.opening(session, worker, agent.backend, self._workspace.describe(), self._takeover)
            controls.notices.clear()
        else:
            context = "" if self.prompted else briefing.return_to_work(session, self._workspace.describe())
        shown = messages if worker.conversation or self._takeover else [worker.task, *messages]
        session.journal.flush()
        with session.editing(self._id) as stored:
            stored.move(Event.PROMPT)
            stored.conversation, stored.verified = agent.client.conversation, None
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
            failed = await self._workspace.run_checks()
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
