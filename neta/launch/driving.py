"""A leader with no terminal. It is driven over ACP, so any backend can be one."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio

from neta.backends.agent import AgentLaunch, RunningAgent, open_agent
from neta.backends.backend import Backend
from neta.backends.catalog import Project
from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.base.tasks import Signal, alongside
from neta.base.text import clip, encodable, one_line
from neta.confine.ancestry import LEADER
from neta.confine.trees import ProcessTrees
from neta.hub.instructions import leader_instructions
from neta.hub.journal import BATCH_SECONDS
from neta.hub.running.briefing import after_refusal
from neta.hub.running.controls import Controls
from neta.hub.running.recorder import Recorder
from neta.launch import selectors
from neta.launch.leader import place_of
from neta.launch.owner import Owner
from neta.quick.wire import call_across_restarts
from neta.settings.prompts import shipped
from neta.store.receipts import digest_of
from neta.store.records import Kind
from neta.store.transcripts import PIECE
from neta.team.budget import Usage

NUDGES = 3
REPLY_LIMIT = 100_000  # for `neta replies`; the transcript has it whole
BATCH_ENTRIES = 64  # of the transcript in one request, which keeps it within the hub's limit


@dataclass(frozen=True)
class LeaderPrompt:
    text: str
    preface: str = ""  # our instructions, which the transcript leaves out
    messages: list[Any] = field(default_factory=list)  # the person's, as the hub gave them

    @property
    def said(self) -> list[str]:
        return [text for _, text in self.messages]

    @property
    def shown(self) -> str:
        return "\n\n".join(filter(None, [self.text, *self.said]))


def mending(obstacle: str) -> LeaderPrompt:
    return LeaderPrompt(f"Nothing was pushed. {obstacle}\n\nHave the cause fixed, then report again.")


def driven_backend(project: Project, asked_for: str | None) -> Backend:
    backends = project.backends
    if name := asked_for or project.settings.leader.backend:
        if missing := backends.named(name).missing():
            raise Refused(missing)
        return backends.named(name)
    if installed := [backend for backend in backends.enabled() if not backend.missing()]:
        return selectors.last_leader(installed)
    raise Refused(backends.nothing_installed())


class DrivenLeader:
    def __init__(self, project: Project, owner: Owner, backend: Backend, narrate: Callable[[str], None]) -> None:
        self._project, self._owner, self.backend, self._narrate = project, owner, backend, narrate
        self.spec = WorkerSpec(**vars(place_of(project, owner)), title="neta leader")
        self.trees = ProcessTrees(self.spec.folder, mark=f"{owner.id}-{LEADER}")
        self.conversation: str | None = None  # once it has had a message, and so can be reopened
        self.said = ""  # since its last call
        self.heard = False  # the latest prompt reached the model
        self._unsent: list[tuple[Kind, str]] = []
        self._written, self._sending = Signal(), anyio.Lock()

    async def ask_hub(self, operation: str, **arguments: object) -> dict[str, Any]:
        ask = partial(call_across_restarts, self._owner.socket, operation, arguments)
        return await anyio.to_thread.run_sync(ask, abandon_on_cancel=True)

    async def introduce(
        self, agent: RunningAgent, task: str, tiers: list[str], unattended: bool, once: str = "", typed: str = ""
    ) -> None:
        facts = {"leader": self.backend.name, "tiers": tiers, "conversation": agent.client.conversation}
        receipt = (once, digest_of(typed)) if once else None
        await self.ask_hub("lead", **facts, task=task[:PIECE], unattended=unattended, receipt=receipt)

    def first_prompt(
        self, situation: str, task: str, tiers: list[str], woken: bool, to_pull: bool = False
    ) -> LeaderPrompt:
        instructions = leader_instructions(self._project, self._owner.folder, tiers, woken)
        instructions += f"\n{shipped('pull')}\n" if to_pull else ""
        return LeaderPrompt(task, f"{instructions}\n{shipped(situation)}\n\n")

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[RunningAgent]:
        seconds = self._project.settings.limits.startup_seconds
        launch = AgentLaunch(self.backend, self.spec, LEADER, seconds, self.conversation)
        async with alongside(self._keep_transcript), open_agent(self.trees, launch) as agent:
            yield agent

    async def take_turn(self, agent: RunningAgent, prompt: LeaderPrompt) -> None:
        """Refuses a turn that the leader did not finish."""
        self.heard, text = False, prompt.preface + prompt.shown
        conversation = agent.client.conversation
        await self.ask_hub("conversation", id=conversation, prompted=True)
        await self.ask_hub("leader_turn", prompt=prompt.shown, messages=prompt.messages, model=agent.model)
        for _ in range(NUDGES):
            self.said = ""
            recorder = Recorder(self._write, self.backend, Controls(Usage()), lambda *_: None)
            try:
                reason = (await agent.prompt(text, recorder)).get("stopReason")
            finally:
                self.heard |= bool(recorder.text or recorder.used_tools)
                self.conversation = conversation if self.heard else self.conversation
            if not recorder.refusal or (reason == "end_turn" and self.said):
                break
            text = after_refusal(recorder.refusal)
        await self._send_transcript()
        if reason != "end_turn" or not (self.said or recorder.used_tools):
            why = "no output" if reason == "end_turn" else one_line(str(reason), 60)
            why = f"a refused call ({recorder.refusal})" if recorder.refusal else why
            raise Refused(f"The leader did not finish: its turn ended with {why}.")

    async def offer(self, issue: int | None, verify: list[str]) -> tuple[dict[str, Any], str]:
        """All that is held, as one pull request; or else what the leader is to have mended first."""
        answer = await self.ask_hub("pr_whole", issue=issue, verify=verify)
        if answer["data"].get("unfit"):
            return {}, answer["text"]
        if answer["text"]:
            self._narrate(answer["text"])
            await self.remark(answer["text"])
        return answer["data"], ""

    async def rest(self, problem: str = "", unheard: Sequence[str] = ()) -> None:
        await self._send_transcript()
        said = encodable(clip(self.said, REPLY_LIMIT))
        await self.ask_hub("leader_rests", problem=problem, unheard=unheard, said=said)

    async def remark(self, text: str) -> None:
        self._unsent.append((Kind.HOST, text))
        await self._send_transcript()

    async def next_prompt(self, **waiting: object) -> tuple[LeaderPrompt | None, bool]:
        """The person's messages or the team's news, if any came; and whether no worker was at work."""
        answer = await self.ask_hub("wake", **waiting)
        prompt = LeaderPrompt(answer["text"], messages=answer["data"].get("messages", []))
        return prompt if prompt.shown else None, answer["data"].get("standstill", True)

    def _write(self, kind: Kind, text: str) -> None:
        self._unsent += [(kind, text[start : start + PIECE]) for start in range(0, len(text), PIECE)]
        self._written.fire()
        if kind is Kind.TEXT:
            self.said += text
        elif kind is Kind.TOOL:
            if self.said.strip():
                self._narrate(f"leader: {one_line(self.said, 400)}")
            self.said = ""
            self._narrate(f"leader > {one_line(text.removeprefix('$ '))}")
        elif kind is Kind.OUTPUT and text.startswith("failed"):
            self._narrate(f"leader ✗ {one_line(text.removeprefix('failed').lstrip(': ')) or 'the call failed'}")
        elif kind is Kind.HOST:
            self._narrate(f"leader {one_line(text, 600)}")

    async def _keep_transcript(self) -> None:
        while True:
            while not self._unsent:
                await self._written.wait()
            await anyio.sleep(BATCH_SECONDS)
            await self._send_transcript()

    async def _send_transcript(self) -> None:
        async with self._sending:
            while self._unsent:
                batch, self._unsent = self._unsent[:BATCH_ENTRIES], self._unsent[BATCH_ENTRIES:]
                await self.ask_hub("leader_wrote", entries=batch)
