"""`neta run`: one task, led to its end with nobody to ask."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio

from neta.backends.backend import Backend
from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import one_line, say
from neta.base.tiers import TIERS
from neta.base.tokens import withhold_tokens
from neta.confine.ancestry import LEADER
from neta.confine.checks import Check, run_check
from neta.confine.commands import shell
from neta.confine.trees import Program
from neta.hub import render
from neta.hub.operations.status import Listing, all_workers
from neta.launch.driving import DrivenLeader, LeaderPrompt, driven_backend, mending
from neta.launch.leader import check_workers
from neta.launch.owner import Owner
from neta.launch.pulling import prepared_task
from neta.store.store import Store
from neta.team.change import Change, ChangeState, still_failing
from neta.team.lifecycle import State

ATTEMPTS = 3


@dataclass
class RunResult:
    session: str
    finished: bool = False
    problem: str | None = None
    result: str = ""
    checks: dict[str, bool | None] = field(default_factory=dict)  # None: not run
    failing: list[str] = field(default_factory=list)  # writers whose failed work is still in the tree
    team: dict[str, Any] = field(default_factory=dict)
    pull: dict[str, Any] | None = None

    @property
    def ok(self) -> bool:
        return self.finished and all(self.checks.values()) and not (self.failing or self.problem)

    def json(self) -> dict[str, Any]:
        checks = [{"command": command, "passed": passed} for command, passed in self.checks.items()]
        head = {"session": self.session, "ok": self.ok, "finished": self.finished, "problem": self.problem}
        return {**head, "result": self.result, "verify": checks, "pull": self.pull, **self.team}


def run_task(
    directory: Path,
    task: str,
    leader: str | None,
    verify: Sequence[str],
    seconds: float | None,
    issue: int | None = None,
    to_pull: bool = False,
) -> RunResult:
    project = Project.at(directory)
    backend = driven_backend(project, leader)
    if from_forge := bool(issue or to_pull):
        task = prepared_task(directory, task, issue, to_pull)
        withhold_tokens()
    project = project.holding(to_pull)
    with Owner(directory, confines=from_forge, holds=to_pull) as owner:
        check_workers(project)
        for warning in owner.await_hub():
            say(warning)
        owner.keep = True
        owner.restart_on_crash()
        say(f"Session {owner.id}, led by {backend.name}.")
        outcome = RunResult(owner.id, checks=dict.fromkeys(verify))
        anyio.run(_UnattendedLeader(project, owner, backend, outcome, issue, to_pull).carry_out, task, seconds)
    with closing(Store.to_read(owner.folder)) as store:
        outcome.team = all_workers(store, Listing()).json()
        passed = [command for command, passed in outcome.checks.items() if passed]
        outcome.failing = still_failing(store.changes.in_state(ChangeState.LANDED), passed)
        held = [worker_id for worker_id, change in store.changes.in_state(ChangeState.HELD) if _is_due(change)]
    if outcome.failing:
        outcome.problem = outcome.problem or (
            f"The work of {', '.join(outcome.failing)} failed its checks, and is still in the tree. "
            f"`neta undo {outcome.failing[0]} --session {owner.id}` takes it back."
        )
    if held and not outcome.pull:
        say(f"Held, and not landed: {', '.join(held)}. `neta land {held[0]} --session {owner.id}` lands one.")
    return outcome


def _is_due(change: Change) -> bool:
    return change.waiting and change.chosen is not False


def _loose_end(store: Store) -> str | None:
    for worker in store.workers.in_states((State.BLOCKED,)):
        if worker.needs_answer and not ((change := store.changes.find(worker.id)) and change.chosen is False):
            return f"The leader left {worker.id} blocked: {one_line(worker.reason, 400)}"
    for worker in store.workers.undecided_attempts():
        return f"The leader left {render.attempt_line(worker)}"
    for worker_id, change in store.changes.in_state(ChangeState.HELD):
        if _is_due(change) and change.obstacle and store.workers.get(worker_id).state is State.DONE:
            return f"The change of {worker_id} did not land: {one_line(change.obstacle, 400)}"
    return None


class _UnattendedLeader:
    def __init__(
        self, project: Project, owner: Owner, backend: Backend, outcome: RunResult, issue: int | None, to_pull: bool
    ) -> None:
        self._issue, self._to_pull = issue, to_pull
        self._project, self._owner, self.outcome = project, owner, outcome
        self._leader = DrivenLeader(project, owner, backend, narrate=say)
        self._position = 0

    async def carry_out(self, task: str, seconds: float | None) -> None:
        try:
            with anyio.fail_after(seconds):
                async with alongside(self._show_the_team):
                    await self._lead(task)
                    await self._follow()
        except TimeoutError:
            self.outcome.finished, self.outcome.problem = False, f"Timed out after {seconds:g} s."
        except Refused as refusal:
            self.outcome.finished, self.outcome.problem = False, str(refusal)
        if not self._owner.ended:
            await self._leader.rest(self.outcome.problem or "")
            await self._show_happenings(wait=False)

    async def _show_the_team(self) -> None:
        while True:
            await self._show_happenings(wait=True)

    async def _show_happenings(self, wait: bool) -> None:
        answer = await self._leader.ask_hub("happenings", after=self._position, wait=wait)
        self._position = answer["data"]["position"]
        for line in answer["text"].splitlines():
            say(line)

    async def _lead(self, task: str) -> None:
        leader, wanted = self._leader, json.dumps(list(self.outcome.checks))
        checks = f"\n\nWhen you finish, these commands must pass: {wanted}" if self.outcome.checks else ""
        prompt: LeaderPrompt | None = leader.first_prompt(
            "unattended", task + checks, list(TIERS), woken=False, to_pull=self._to_pull
        )
        async with leader.opened() as agent:
            await leader.introduce(agent, task, list(TIERS), unattended=True)
            for _ in range(ATTEMPTS):
                self.outcome.finished = False
                while prompt:
                    try:
                        await leader.take_turn(agent, prompt)
                    finally:
                        self.outcome.result = leader.said.strip() or self.outcome.result
                    prompt, _ = await leader.next_prompt(untilIdle=True)
                self._refuse_loose_ends()
                self.outcome.finished = True
                if self._to_pull:
                    if not (prompt := await self._offer()):
                        return
                    continue
                if not (failed := await self._first_failed_check()):
                    self.outcome.problem = None
                    return
                self.outcome.problem = f"Verification failed: {failed}"
                prompt = LeaderPrompt(
                    f"The host ran the final checks, and {failed}\n\nHave the cause fixed, then report again."
                )

    def _refuse_loose_ends(self) -> None:
        with closing(Store.to_read(self._owner.folder)) as store:
            if problem := _loose_end(store):
                raise Refused(problem)

    async def _offer(self) -> LeaderPrompt | None:
        """The final checks run on the branch, before this push and every later one."""
        outcome = self.outcome
        pull, obstacle = await self._leader.offer(self._issue, list(outcome.checks))
        outcome.pull, outcome.checks = pull or None, dict.fromkeys(outcome.checks, True if pull else None)
        outcome.problem = None if pull else f"No pull request was opened. {obstacle}".strip()
        return mending(obstacle) if obstacle else None

    async def _follow(self) -> None:
        outcome = self.outcome
        while (pull := outcome.pull) and not pull["settled"]:
            outcome.pull = (await self._leader.ask_hub("pr_wait", branch=pull["branch"], seen=pull["standing"]))["data"]
        if pull and pull["state"] not in ("green", "merged"):
            outcome.problem = f"The pull request is not green: {pull['standing']}"

    async def _first_failed_check(self) -> Check | None:
        checks, spec = self.outcome.checks, self._leader.spec
        checks |= dict.fromkeys(checks)
        for number, command in enumerate(checks, 1):
            program, log = Program(shell(command), spec.env, spec.directory), spec.folder / f"verify-{number}.log"
            seconds = self._project.settings.limits.verify_seconds
            check = await run_check(self._leader.trees, LEADER, command, program, log, seconds)
            checks[command] = check.passed
            say(f"verify: `{one_line(command)}` {'passed' if check.passed else check.exit_description}")
            if not check.passed:
                return check
        return None
