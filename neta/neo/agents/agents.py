"""What can be done with agents. /agents and the agent tool both come here, and get text to show."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import clip, count, encodable, one_line
from neta.confine import sandbox
from neta.confine.trees import end_leftovers
from neta.neo.agents import work
from neta.neo.agents.registry import Agent, AgentRegistry
from neta.neo.agents.running import orders_for, run_turn
from neta.neo.base.messages import Assistant
from neta.neo.core.conversation import Conversation
from neta.neo.history.sessions import NoSuchSession, read_transcript
from neta.neo.providers.keys import what_is_missing
from neta.neo.ralph.loop import lease_for
from neta.repo import worktrees
from neta.repo.git import require_git
from neta.repo.snapshot import take

TASK_LIMIT = 100_000
RESULT_SHOWN = 12_000
CALLS_SHOWN = 5


class Agents:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation, self._registry = conversation, AgentRegistry(conversation.layout)

    async def spawn(self, task: str, name: str | None = None) -> str:
        self._check_start(task)
        directory = self._conversation.workspace.root
        git = require_git(directory)
        name = self._registry.claim(
            name,
            lambda name: not (git.commit_of(f"refs/heads/neo/{name}") or (self._registry.worktrees / name).exists()),
        )
        with anyio.CancelScope(shield=True):  # or a worktree could be left that no record names
            try:
                made = await run_sync(worktrees.create, directory, self._registry.worktrees / name, f"neo/{name}")
            except Refused:
                self._registry.forget(name)
                raise
            session = f"agent-{name}-{os.urandom(4).hex()}"
            agent = Agent(name=name, task=encodable(task), session=session, worktree=made, created=time.time())
            await self._start(agent, agent.task)
        lines = [f"Started {name} on the branch {made.branch}, in {made.folder}. It acts without asking."]
        if dirty := (await run_sync(take, git)).dirty:
            lines.append(f"It starts from the last commit, without the {count(len(dirty), 'uncommitted file')} here.")
        if agent.sandbox == "none":
            lines.append("There is no sandbox on this machine, so its commands could still change this checkout.")
        return "\n".join(lines)

    async def send(self, name: str, text: str) -> str:
        agent = self._registry.get(name)
        self._check_start(text)
        await run_sync(worktrees.unlanded, agent.worktree)  # which refuses if the worktree is gone
        await self._start(agent, text)
        return f"{agent.name} goes on."

    async def overview(self) -> str:
        agents, faults = self._agents()
        agents.sort(key=lambda agent: agent.created)
        width = max((len(agent.name) for agent in agents), default=0)
        lines = [
            f"{agent.name:{width}}  {agent.state:11}  {one_line(agent.task, 80)}"
            + ("" if (agent.worktree.folder / ".git").exists() else "  (its worktree is gone)")
            for agent in agents
        ]
        return "\n".join([*lines, *faults]) or "There are no agents here."

    async def read(self, name: str) -> str:
        agent = self._registry.get(name)
        usage = agent.usage or {}
        cost = [f"{usage['tokens']:,} tokens"] if usage.get("tokens") else []
        cost += [f"${usage['usd']:.4f}"] if usage.get("usd") is not None else []
        lines = [
            f"{agent.name}: {', '.join([agent.state, *cost])}. {agent.problem}".strip(),
            f"Task: {one_line(agent.task, 400)}",
            f"Worktree: {agent.worktree.folder} (branch {agent.worktree.branch}, sandbox {agent.sandbox})",
            f"Session: {agent.session}",
            *await run_sync(work.summary, agent),
        ]
        report = clip(agent.result, RESULT_SHOWN) if agent.state == "done" else await run_sync(self._lately, agent)
        return "\n\n".join(filter(None, ("\n".join(lines), report)))

    async def wait(self, name: str, seconds: float) -> str:
        with anyio.move_on_after(seconds):
            await self._registry.lease(self._registry.get(name).name).released()
        return await self.read(name)

    async def diff(self, name: str) -> str:
        return await run_sync(work.changes, self._registry.get(name))

    async def stop(self, name: str) -> str:
        agent = self._registry.get(name)
        if not await self._registry.lease(agent.name).stop():
            return f"{agent.name} is not running; it is {agent.state}."
        return f"Stopped {agent.name}. Its work is kept in {agent.worktree.folder}."

    async def merge(self, name: str) -> str:
        self._conversation.require_writing("A merge")
        agent = self._registry.get(name)
        if agent.worktree.checkout != self._conversation.layout.root:
            raise Refused(
                f"{agent.name} was started from {agent.worktree.checkout}. Merge it from a Neo in that folder."
            )
        if lease_for(self._conversation.layout).holder():
            raise Refused("A Ralph loop is running here, and its rollback could take the merge back. Stop it, or wait.")
        async with self._holding(agent):
            await run_sync(end_leftovers, agent.session)
            return await run_sync(work.merge, agent, self._registry.save)

    async def remove(self, name: str) -> str:
        self._conversation.require_writing("Removing an agent")
        agent = self._registry.get(name)
        async with self._holding(agent):
            await run_sync(end_leftovers, agent.session)
            said = await run_sync(work.remove, agent)
            self._registry.forget(agent.name)
        return said

    def _check_start(self, text: str) -> None:
        conversation = self._conversation
        conversation.require_writing("An agent")
        if not text.strip() or len(text) > TASK_LIMIT:
            raise Refused(f"An agent needs a task, of up to {TASK_LIMIT:,} characters. Say what it is to do.")
        if missing := what_is_missing(conversation.config, conversation.client.keys):
            raise Refused(missing)
        running = sum(agent.state == "running" for agent in self._agents()[0])
        if running >= conversation.config.max_agents:
            raise Refused(f"This repository is at its limit of running agents, {running}. Wait, or raise max_agents.")

    async def _start(self, agent: Agent, prompt: str) -> None:
        parent, background = self._conversation, self._conversation.require_background()
        orders, stopping = orders_for(parent, agent, prompt), anyio.Event()

        async def job(under_way: Callable[[], None]) -> None:
            async with self._holding(agent, stopping.set):
                if agent.state == "interrupted":
                    await run_sync(end_leftovers, agent.session)
                agent.state, agent.result, agent.problem, agent.sandbox = "running", "", "", sandbox.detect().kind
                self._registry.save(agent)
                under_way()
                await run_turn(self._registry, agent, orders, stopping)
            if not stopping.is_set():
                news = f"Agent {agent.name}: {agent.state}. {one_line(agent.problem or agent.result, 300)}".strip()
                background.say(f"{news}\nSee its work with /agents read {agent.name}.")
                parent.steer(f"[{news}]")

        await background.start(f"agent {agent.name}", job)

    def _holding(self, agent: Agent, on_stop: Callable[[], None] = lambda: None) -> AbstractAsyncContextManager[None]:
        refusal = f"{agent.name} is still running, in {{holder}}. Wait for it, or stop it first."
        return self._registry.lease(agent.name).held(refusal, on_stop)

    def _agents(self) -> tuple[list[Agent], list[str]]:
        agents, faults = [], []
        for name in self._registry.names():
            try:
                agents.append(self._registry.get(name))
            except Refused as error:
                faults.append(str(error))
        return agents, faults

    def _lately(self, agent: Agent) -> str:
        """The last few things that it said and called."""
        lines = []
        with suppress(NoSuchSession):
            for message in read_transcript(self._conversation.sessions.find(agent.session)):
                if isinstance(message, Assistant):
                    lines += [one_line(message.text)] if message.text.strip() else []
                    lines += [one_line(f"→ {c.name} {' '.join(map(str, c.arguments.values()))}") for c in message.calls]
        return "\n".join(["Lately:", *lines[-CALLS_SHOWN:]]) if lines else ""
