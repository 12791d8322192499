"""`neta run`: a leader with no terminal. It is driven over ACP, so any backend can be one."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from neta.acp.calls import ToolCall
from neta.acp.client import objects
from neta.acp.peer import Json, as_object
from neta.backends.agent import AgentLaunch, RunningAgent, open_agent
from neta.backends.backend import Backend
from neta.backends.catalog import Project
from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import one_line, say
from neta.base.tiers import TIERS
from neta.confine.ancestry import LEADER
from neta.confine.checks import Check, run_check
from neta.confine.commands import shell
from neta.confine.trees import ProcessTrees, Program
from neta.hub.instructions import leader_instructions
from neta.hub.operations.status import Listing, all_workers
from neta.hub.running.briefing import after_refusal
from neta.launch import selectors
from neta.launch.leader import check_workers, place_of
from neta.launch.owner import Owner
from neta.quick.wire import call_across_restarts
from neta.settings.prompts import shipped
from neta.store.store import Store
from neta.team.change import ChangeState, still_failing
from neta.team.lifecycle import State

ATTEMPTS = 3
SAID_LIMIT = 4_000_000


@dataclass
class RunResult:
    session: str
    finished: bool = False
    problem: str | None = None
    result: str = ""
    checks: dict[str, bool | None] = field(default_factory=dict)  # None: not run
    failing: list[str] = field(default_factory=list)  # writers whose failed work is still in the tree
    team: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.finished and all(self.checks.values()) and not self.failing

    def json(self) -> dict[str, Any]:
        checks = [{"command": command, "passed": passed} for command, passed in self.checks.items()]
        head = {"session": self.session, "ok": self.ok, "finished": self.finished, "problem": self.problem}
        return {**head, "result": self.result, "verify": checks, **self.team}


class _Narrator:
    """Keeps the leader's last message, and shows what it does on stderr."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._shown: set[str] = set()
        self.said = ""
        self.active = False
        self.refusal = ""

    def updated(self, update: Json) -> None:
        if update.get("sessionUpdate") == "agent_message_chunk" and len(self.said) < SAID_LIMIT:
            self.said += str(as_object(update.get("content")).get("text", ""))

    def called(self, call_id: str, call: ToolCall, update: Json) -> None:
        self.active = True
        if call_id not in self._shown and (call.input or call.status != "pending"):
            self._shown.add(call_id)
            if self.said.strip():
                say(f"leader: {one_line(self.said, 400)}")
            self.said = ""
            say(f"leader > {one_line(call.command or call.title)}")
        if call.status == "failed":
            answer = " ".join(
                str(as_object(part.get("content")).get("text", "")) for part in objects(update.get("content"))
            )
            say(f"leader ✗ {one_line(answer) or 'the call failed'}")

    def refused(self, call: ToolCall, reason: str) -> None:
        self.refusal = reason
        say(f"leader refused: {reason}")

    def noise(self, text: str) -> None:
        say(f"{self._backend.name}: {text}")


def run_task(directory: Path, task: str, leader: str | None, verify: Sequence[str], seconds: float | None) -> RunResult:
    project = Project.at(directory)
    backend = _choose(project, leader)
    with Owner(directory, confines=False) as owner:
        check_workers(project)
        for warning in owner.await_hub():
            say(warning)
        owner.keep = True
        owner.restart_on_crash()
        say(f"Session {owner.id}, led by {backend.name}.")
        outcome = RunResult(owner.id, checks=dict.fromkeys(verify))
        anyio.run(_UnattendedLeader(project, owner, backend, outcome).carry_out, task, seconds)
    with closing(Store.to_read(owner.folder)) as store:
        outcome.team = all_workers(store, Listing()).json()
        passed = [command for command, passed in outcome.checks.items() if passed]
        outcome.failing = still_failing(store.changes.in_state(ChangeState.LANDED), passed)
        held = [worker_id for worker_id, change in store.changes.in_state(ChangeState.HELD) if change.waiting]
    if outcome.failing:
        outcome.problem = outcome.problem or (
            f"The work of {', '.join(outcome.failing)} failed its checks, and is still in the tree. "
            f"`neta undo {outcome.failing[0]} --session {owner.id}` takes it back."
        )
    if held:
        say(f"Held, and not landed: {', '.join(held)}. `neta land {held[0]} --session {owner.id}` lands one.")
    return outcome


def _choose(project: Project, asked_for: str | None) -> Backend:
    backends = project.backends
    if name := asked_for or project.settings.leader.backend:
        if missing := backends.named(name).missing():
            raise Refused(missing)
        return backends.named(name)
    if installed := [backend for backend in backends.enabled() if not backend.missing()]:
        return selectors.last_leader(installed)
    raise Refused(backends.nothing_installed())


class _UnattendedLeader:
    def __init__(self, project: Project, owner: Owner, backend: Backend, outcome: RunResult) -> None:
        self._project, self._owner, self._backend, self.outcome = project, owner, backend, outcome
        self._spec = WorkerSpec(**vars(place_of(project, owner)), title="neta leader")
        self._position = 0
        self._trees = ProcessTrees(self._spec.folder, mark=f"{owner.id}-{LEADER}")

    async def _ask_hub(self, operation: str, **arguments: object) -> dict[str, Any]:
        ask = partial(call_across_restarts, self._owner.socket, operation, arguments)
        return await anyio.to_thread.run_sync(ask, abandon_on_cancel=True)

    async def carry_out(self, task: str, seconds: float | None) -> None:
        try:
            with anyio.fail_after(seconds):
                async with alongside(self._show_the_team):
                    await self._lead(task)
        except TimeoutError:
            self.outcome.finished, self.outcome.problem = False, f"Timed out after {seconds:g} s."
        except Refused as refusal:
            self.outcome.finished, self.outcome.problem = False, str(refusal)
        if not self._owner.ended:
            await self._show_happenings(wait=False)

    async def _show_the_team(self) -> None:
        while True:
            await self._show_happenings(wait=True)

    async def _show_happenings(self, wait: bool) -> None:
        answer = await self._ask_hub("happenings", after=self._position, wait=wait)
        self._position = answer["data"]["position"]
        for line in answer["text"].splitlines():
            say(line)

    async def _lead(self, task: str) -> None:
        project, backend = self._project, self._backend
        instructions = leader_instructions(project, self._owner.folder, list(TIERS), woken=False)
        prompt = f"{instructions}\n{shipped('unattended')}\n\n{task}"
        if self.outcome.checks:
            prompt += f"\n\nWhen you finish, these commands must pass: {json.dumps(list(self.outcome.checks))}"
        launch = AgentLaunch(backend, self._spec, LEADER, project.settings.limits.startup_seconds)
        async with open_agent(self._trees, launch) as agent:
            conversation = agent.client.conversation
            await self._ask_hub(
                "lead", leader=backend.name, tiers=list(TIERS), conversation=conversation, unattended=True
            )
            await self._ask_hub("conversation", id=conversation, prompted=True)
            for _ in range(ATTEMPTS):
                self.outcome.finished = False
                while prompt:
                    await self._take_turn(agent, prompt)
                    prompt = (await self._ask_hub("wake", untilIdle=True))["text"]
                await self._refuse_loose_ends()
                self.outcome.finished = True
                if not (failed := await self._first_failed_check()):
                    self.outcome.problem = None
                    return
                self.outcome.problem = f"Verification failed: {failed}"
                prompt = f"The host ran the final checks, and {failed}\n\nHave the cause fixed, then report again."

    async def _refuse_loose_ends(self) -> None:
        workers = (await self._ask_hub("status"))["data"]["workers"]
        if blocked := [worker for worker in workers if worker["state"] == State.BLOCKED]:
            raise Refused(f"The leader left {blocked[0]['id']} blocked: {one_line(blocked[0]['reason'], 400)}")

    async def _take_turn(self, agent: RunningAgent, prompt: str) -> None:
        for _ in range(ATTEMPTS):
            narrator = _Narrator(self._backend)
            reason = (await agent.prompt(prompt, narrator)).get("stopReason")
            self.outcome.result = narrator.said.strip() or self.outcome.result
            if not narrator.refusal or (reason == "end_turn" and narrator.said):
                break
            prompt = after_refusal(narrator.refusal)
        if reason != "end_turn" or not (narrator.said or narrator.active):
            why = "no output" if reason == "end_turn" else one_line(str(reason), 60)
            why = f"a refused call ({narrator.refusal})" if narrator.refusal else why
            raise Refused(f"The leader did not finish: its turn ended with {why}.")

    async def _first_failed_check(self) -> Check | None:
        checks, spec = self.outcome.checks, self._spec
        checks |= dict.fromkeys(checks)
        for number, command in enumerate(checks, 1):
            program, log = Program(shell(command), spec.env, spec.directory), spec.folder / f"verify-{number}.log"
            seconds = self._project.settings.limits.verify_seconds
            check = await run_check(self._trees, LEADER, command, program, log, seconds)
            checks[command] = check.passed
            say(f"verify: `{one_line(command)}` {'passed' if check.passed else check.exit_description}")
            if not check.passed:
                return check
        return None
