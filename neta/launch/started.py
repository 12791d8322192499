"""`neta start`: a session that belongs to no terminal. The command starts this module as the session's owner."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import anyio

from neta.backends.agent import RunningAgent
from neta.backends.catalog import Project
from neta.backends.failures import AgentFailure, Cause, NotReopened
from neta.base.errors import Refused
from neta.base.home import neta_home, own_command
from neta.base.tasks import alongside
from neta.base.text import say
from neta.base.tiers import TIERS
from neta.base.tokens import withhold_tokens
from neta.launch import selectors
from neta.launch.consent import ask_for_trust
from neta.launch.driving import DrivenLeader, LeaderPrompt, driven_backend, mending
from neta.launch.leader import check_workers
from neta.launch.owner import Owner, refuse_workers
from neta.launch.pulling import prepared_task
from neta.launch.resuming import closed_session
from neta.quick.wire import Unreachable
from neta.store.receipts import digest_of, has_arrived
from neta.store.registry import session_folder, stored_sessions
from neta.store.store import Store

RESTARTS = 3  # of a leader that crashes, without a finished turn between
SENT_BACK = 2  # times in a row, for what keeps a pull request from being opened
SHORTEST_PAUSE = 60  # after a usage limit
_GO_ON = "neta: your last turn was cut off. Call neta_status to see where things stand, then carry on."
_ANEW = "neta: you lead this session already, but your conversation was lost. Call neta_status before you act."


@dataclass(frozen=True)
class StartOrders:
    directory: str
    task: str
    leader: str | None
    resume: str | None
    hold: bool = False
    once: str = ""  # a key of the caller's; a second start with it gives the first one's session
    issue: int | None = None
    to_pull: bool = False

    @property
    def session(self) -> str:
        """Its id, if that is known in advance."""
        return self.resume or (self.once and digest_of(self.once)[:12])


def _started_before(orders: StartOrders) -> tuple[str, str] | None:
    if not (orders.once and orders.session in stored_sessions()):
        return None
    with closing(Store.to_read(session_folder(orders.session))) as store:
        if has_arrived(store, orders.once, orders.task):
            return orders.session, store.about().leader or ""
    if not orders.resume:
        raise Refused(
            f"Session {orders.session} was begun for this task, and has no leader yet. Look at it, or stop it."
        )
    return None


def start_session(orders: StartOrders) -> tuple[str, str]:
    """Returns the session's id and its leader, once that has opened its conversation."""
    refuse_workers("lead a session")
    if earlier := _started_before(orders):
        return earlier
    if orders.resume:
        orders = replace(orders, directory=closed_session(orders.resume).directory)
    project = Project.at(Path(orders.directory))
    if not project.loaded.trusted and selectors.interactive() and ask_for_trust(project.loaded):
        project = Project.at(Path(orders.directory))
    check_workers(project)
    if orders.hold and project.layout.git_dir is None:
        raise Refused("Changes can be held only in a git repository. Run `git init` and commit, or do not hold them.")
    owner = subprocess.Popen(
        own_command(module="neta.launch.started"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=orders.directory,
        env={
            **os.environ,
            **({"NETA_DIR": str(neta_home())} if "NETA_DIR" in os.environ else {}),
        },  # it may be relative
        start_new_session=True,
    )
    assert owner.stdin and owner.stdout
    with owner.stdin:
        owner.stdin.write(json.dumps(asdict(orders)).encode())
    output = owner.stdout.read().decode(errors="replace")
    try:
        answer = json.loads(output.splitlines()[-1])
    except (ValueError, IndexError):
        if (code := owner.wait()) < 0:
            raise Refused(f"The session did not start: its process was killed by signal {-code}. Try again.") from None
        raise Refused(f"The session did not start, which is a fault in neta.\n{output}") from None
    if "error" in answer:
        raise Refused(answer["error"])
    for warning in answer["warnings"]:
        say(warning)
    return answer["session"], answer["leader"]


class _StartedLeader:
    """Its failure ends nothing: the workers go on, and it is tried again when there is a reason to."""

    def __init__(self, leader: DrivenLeader, owner: Owner, idle_seconds: float, orders: StartOrders) -> None:
        self._orders, self._sent_back = orders, 0
        self._leader, self._owner, self._idle_seconds = leader, owner, idle_seconds
        self._running = AsyncExitStack()
        self._agent: RunningAgent | None = None
        self._restarts = 0
        self._briefing = ""  # for a new conversation: our instructions, and all that the person has said

    async def lead(self, task: str, tiers: list[str], once: str, ready: Callable[[], None]) -> None:
        prompt = self._leader.first_prompt("started", task, tiers, woken=True, to_pull=self._orders.to_pull)
        async with alongside(self._until_the_hub_ends), self._running:
            self._agent = await self._open()
            await self._leader.introduce(self._agent, task, tiers, False, once, self._orders.task)
            ready()
            while True:
                failure = await self._try_turn(prompt)
                if self._leader.heard or failure is None:
                    if prompt.preface or prompt.messages:
                        self._briefing += f"{prompt.preface}{prompt.shown}\n\n"
                    prompt = LeaderPrompt(_GO_ON if failure else "")
                if not (later := await self._wait(failure, prompt)):
                    return
                text = "\n\n".join(filter(None, [prompt.text, later.text]))
                prompt = LeaderPrompt(text, prompt.preface, later.messages)

    async def _until_the_hub_ends(self) -> None:
        await anyio.to_thread.run_sync(self._owner.await_end, abandon_on_cancel=True)
        raise Unreachable("The session was stopped.")

    async def _try_turn(self, prompt: LeaderPrompt) -> Refused | None:
        try:
            if self._agent is None or self._agent.exited:
                self._leader.heard, self._agent = False, None
                await self._running.aclose()
                self._agent = await self._open()
            if self._briefing and not self._leader.conversation:
                prompt = replace(prompt, preface=f"{self._briefing}{_ANEW}\n\n")
            await self._leader.take_turn(self._agent, prompt)
        except Unreachable:
            raise
        except Refused as failure:
            if isinstance(failure, AgentFailure):  # a new process also picks up a new login
                self._agent = None
            return failure
        self._restarts = 0
        return None

    async def _open(self) -> RunningAgent:
        leader, earlier = self._leader, self._leader.conversation
        try:
            return await self._running.enter_async_context(leader.opened())
        except NotReopened:
            leader.conversation = None
        try:
            agent = await self._running.enter_async_context(leader.opened())
        except Refused:
            leader.conversation = earlier
            raise
        await leader.remark(f"{leader.backend.name} could not reopen its conversation, so it begins a new one.")
        return agent

    async def _offer(self) -> LeaderPrompt | None:
        """Once the team has nothing more to do. Returns what the leader has to deal with first."""
        await self._leader.rest()
        if prompt := (await self._leader.next_prompt(untilIdle=True))[0]:
            return prompt
        obstacle = (await self._leader.offer(self._orders.issue, []))[1]
        self._sent_back = self._sent_back + 1 if obstacle else 0
        if self._sent_back > SENT_BACK:
            raise Refused(f"Nothing was pushed. {obstacle}")
        return mending(obstacle) if obstacle else None

    async def _wait(self, failure: Refused | None, unheard: LeaderPrompt) -> LeaderPrompt | None:
        """None once the session has been idle for too long. An empty prompt says only to try again."""
        known = failure if isinstance(failure, AgentFailure) else None
        if known and known.cause is Cause.CRASH and self._restarts < RESTARTS:
            self._restarts += 1
            await self._leader.remark(f"{failure} It is started again.")
            return LeaderPrompt("", messages=unheard.messages)
        pause = max(known.resets_at - time.time(), SHORTEST_PAUSE) if known and known.resets_at else None
        if self._orders.to_pull and not failure:
            try:
                if prompt := await self._offer():
                    return prompt
            except Unreachable:
                raise
            except Refused as refusal:
                failure = refusal
        await self._leader.rest(f"{failure} `neta send leader MESSAGE` tries again." if failure else "", unheard.said)
        seconds, tried = pause or self._idle_seconds, len(unheard.messages)
        while True:
            prompt, standstill = await self._leader.next_prompt(seconds=seconds, tried=tried)
            if pause or (prompt and (prompt.text or len(prompt.messages) > tried)):
                return prompt or LeaderPrompt("")
            if standstill:
                await self._leader.remark(
                    f"ended: the session was idle for {self._idle_seconds:g} s (limits.idleSeconds)"
                )
                return None


def _own_session(orders: StartOrders) -> None:
    project = Project.at(Path(orders.directory))
    earlier = closed_session(orders.resume) if orders.resume else None
    backend = driven_backend(project, orders.leader or (earlier.leader if earlier else None))
    task = orders.task
    if orders.issue or orders.to_pull:
        task = prepared_task(project.directory, task, orders.issue, orders.to_pull)
        withhold_tokens()
    tiers = earlier.tiers if earlier else list(TIERS)
    project = project.holding(orders.hold or bool(earlier and earlier.holds))
    with Owner(project.directory, orders.resume, holds=orders.hold, new_id=orders.session) as owner:
        warnings = owner.await_hub()
        owner.restart_on_crash()
        leader = DrivenLeader(project, owner, backend, narrate=lambda _: None)
        if earlier and earlier.prompted and earlier.leader == backend.name:
            leader.conversation = earlier.conversation

        def ready() -> None:
            """If the command was interrupted meanwhile, this fails, and so the session ends."""
            print(json.dumps({"session": owner.id, "leader": backend.name, "warnings": warnings}), flush=True)
            owner.keep = True
            log = os.open(owner.folder / "leader.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            for descriptor in (1, 2):
                os.dup2(log, descriptor)

        with suppress(Unreachable):  # `neta stop`
            started = _StartedLeader(leader, owner, project.settings.limits.idle_seconds, orders)
            anyio.run(started.lead, task, tiers, orders.once, ready)


if __name__ == "__main__":
    try:
        _own_session(StartOrders(**json.load(sys.stdin)))
    except (Refused, OSError) as error:
        with suppress(OSError):
            print(json.dumps({"error": str(error)}), flush=True)
