"""Runs the worker's agent on the far side, and passes on what it does."""

from contextlib import suppress

import anyio
from anyio.abc import TaskGroup, TaskStatus

from neta.acp.calls import ToolCall
from neta.acp.peer import Json
from neta.backends.agent import AgentLaunch, RunningAgent, open_agent
from neta.backends.failures import AgentFailure, NotReopened
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.confine.trees import ProcessTrees
from neta.places import messages
from neta.places.link import Given, Link, Method
from neta.places.messages import AgentFacts, Failure

_TOO_LARGE = "an update was too large for the link, and was dropped"


class HostedAgent:
    """One at a time. It is the agent's listener too."""

    def __init__(self, link: Link, tasks: TaskGroup) -> None:
        self._link, self._tasks = link, tasks
        self._running: RunningAgent | None = None
        self._stop, self._gone = anyio.Event(), anyio.Event()
        self._gone.set()
        link.offer(messages.PROMPT, self._prompt)
        link.offer(messages.STEER, lambda text: self._agent.steer(text))
        link.offer(messages.TOKENS, lambda reply: self._agent.tokens(reply))
        link.offer(messages.NEEDS_PERSON, lambda call: self._agent.needs_person(call))
        link.offer(messages.REFUSAL, lambda call: self._agent.refusal(call))
        link.offer(messages.STOP, self.stop)
        link.listen(messages.CANCEL, self._cancel)

    @property
    def _agent(self) -> RunningAgent:
        if self._running is None:
            raise Refused("the agent has ended.")
        return self._running

    async def start(self, trees: ProcessTrees, launch: AgentLaunch) -> AgentFacts:
        await self.stop()
        self._stop, self._gone = anyio.Event(), anyio.Event()
        try:
            await self._tasks.start(self._live, trees, launch)
        except AgentFailure as failure:
            return self._facts(failure)
        return self._facts()

    async def _live(self, trees: ProcessTrees, launch: AgentLaunch, task_status: TaskStatus[None]) -> None:
        async def tell_of_exit() -> None:
            await agent.until_exited()
            self._link.tell(messages.EXITED, None)

        try:
            async with open_agent(trees, launch) as agent, alongside(tell_of_exit):
                self._running = agent
                agent.pace(self._link.until_clear)
                task_status.started()
                await self._stop.wait()
        finally:
            self._running = None
            self._gone.set()

    async def stop(self, _: None = None) -> None:
        self._stop.set()
        await self._gone.wait()

    async def _prompt(self, text: str) -> AgentFacts:
        try:
            await self._agent.prompt(text, self, self._gate if self._agent.spec.ask else None)
        except AgentFailure as failure:
            return self._facts(failure)
        return self._facts()

    def _cancel(self, _: None) -> None:
        if self._running:
            self._tasks.start_soon(self._running.cancel)

    async def _gate(self, call: ToolCall) -> str | None:
        with suppress(Refused):
            return await self._link.call(messages.GATE, call)
        return "the user cannot be asked"

    def _facts(self, failure: AgentFailure | None = None) -> AgentFacts:
        agent = self._running
        if failure:
            told = Failure(failure.cause, failure.detail, failure.resets_at, isinstance(failure, NotReopened))
            return AgentFacts(reply=agent.reply if agent else {}, failure=told)
        agent = self._agent
        return AgentFacts(
            agent.conversation, agent.steerable, agent.model, agent.model_refusal, agent.left_out, agent.reply
        )

    def updated(self, update: Json) -> None:
        self._tell(messages.UPDATED, update)

    def called(self, call_id: str, call: ToolCall, update: Json) -> None:
        self._tell(messages.CALLED, (call_id, call, update))

    def refused(self, call: ToolCall, reason: str) -> None:
        self._tell(messages.REFUSED, (call, reason))

    def noise(self, text: str) -> None:
        self._link.tell(messages.NOISE, text)

    def _tell(self, method: Method[Given, None], given: Given) -> None:
        if not self._link.tell(method, given):
            self.noise(_TOO_LARGE)
