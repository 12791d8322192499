"""A running agent with an open conversation: a backend's program, under a keeper, driven over ACP."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

import anyio

from neta.acp.calls import ToolCall
from neta.acp.client import AcpClient
from neta.acp.peer import METHOD_NOT_FOUND, Disconnected, Json, Peer, RpcError, as_object
from neta.backends import permissions
from neta.backends.asking import Asked, needs_person
from neta.backends.backend import Backend
from neta.backends.failures import AgentFailure, Cause, NotReopened, cause_in, error_beside, words_of
from neta.backends.specs import AgentCommand, Tokens, WorkerSpec
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine.trees import ProcessTree, ProcessTrees, Program

STDERR_KEPT = 2000
OPEN_CALLS_KEPT = 200
NOISE_SHOWN = 20
CLASH_RETRIES = 3
PARTING_SECONDS = 0.5  # for an agent's last words, and for its exit code
Objection = Callable[[ToolCall], Awaitable[str | None]]  # why the call may not run


class Listener(Protocol):
    def updated(self, update: Json) -> None: ...
    def called(self, call_id: str, call: ToolCall, update: Json) -> None: ...
    def refused(self, call: ToolCall, reason: str) -> None: ...
    def noise(self, text: str) -> None: ...


class Agent(Protocol):
    """What a worker's turns need of its agent, on whichever machine that runs."""

    backend: Backend
    model: str | None
    model_refusal: str
    left_out: str
    reply: Json

    @property
    def conversation(self) -> str: ...
    @property
    def steerable(self) -> bool: ...
    @property
    def exited(self) -> bool: ...
    @property
    def directory(self) -> str: ...
    async def prompt(self, text: str, listener: Listener, gate: Objection | None = None) -> Json: ...
    async def cancel(self) -> None: ...
    async def steer(self, text: str) -> bool: ...
    async def tokens(self, reply: Json) -> Tokens | None: ...
    async def needs_person(self, call: ToolCall) -> Asked | None: ...
    async def refusal(self, call: ToolCall) -> str | None: ...
    def waiting_under(self, rule: str) -> dict[str, ToolCall]: ...


@dataclass(frozen=True)
class AgentLaunch:
    backend: Backend
    spec: WorkerSpec
    label: str  # whose rights its processes have
    startup_seconds: float
    conversation: str | None = None  # to resume


class RunningAgent:
    def __init__(self, launch: AgentLaunch, tree: ProcessTree) -> None:
        self.backend, self.spec, self._tree = launch.backend, launch.spec, tree
        self._peer = Peer(tree.stdout, tree.stdin, self._on_request, self._on_notification, self._on_noise)
        self.client = AcpClient(self._peer)
        self._dialect = self.backend.dialect(self.spec)
        self.model: str | None = None
        self.model_refusal = ""
        self.left_out = ""
        self.calls: dict[str, ToolCall] = {}  # those in progress
        self._listener: Listener | None = None  # only within a turn, so that replayed history is not taken as new
        self._gate: Objection | None = None
        self.reply: Json = {}  # to the latest prompt, which may have failed all the same
        self._last_message, self._error_signalled = "", False
        self._noise = 0
        self._refused_with: str | None = None  # the option of this turn's latest refusal
        self._ended_a_turn: set[str] = set()

    async def prompt(self, text: str, listener: Listener, gate: Objection | None = None) -> Json:
        """`gate` has the last word on a request for permission that our own rules would grant."""
        self._listener, self._gate = listener, gate
        self.calls.clear()
        self.reply, self._last_message, self._error_signalled = {}, "", False
        self._refused_with = None
        try:
            self.reply = await self._dialect.prompt(self.client, text)
        except RpcError as error:
            raise self.backend.recorded_failure(self.spec) or self.backend.failure(error) from error
        except Disconnected as error:
            raise await self._death(Cause.CRASH) from error
        except anyio.get_cancelled_exc_class():
            # Stop its work now: it may take seconds to leave.
            with anyio.move_on_after(PARTING_SECONDS, shield=True):
                await self.client.cancel()
            raise
        finally:
            self._listener = None
        if failure := self.backend.recorded_failure(self.spec):
            raise failure
        # Only the last message: what the model said before may well speak of limits and logins.
        if self._error_signalled:
            raise self.backend.failure_for(cause_in(self._last_message), self._last_message)
        if not self.client.cancelled:
            if self._refused_with and self.reply.get("stopReason") == "cancelled":
                self._ended_a_turn.add(self._refused_with)
            elif words := error_beside(self.reply):
                raise self.backend.failure_for(cause_in(words), words)
        return self.reply

    @property
    def exited(self) -> bool:
        return self._tree.exited.is_set()

    def pace(self, ready: Callable[[], Awaitable[None]]) -> None:
        """Each read of its output waits for `ready`."""
        self._tree.stdout.pace = ready

    async def until_exited(self) -> None:
        await self._tree.exited.wait()

    @property
    def conversation(self) -> str:
        return self.client.conversation

    @property
    def steerable(self) -> bool:
        return self.client.steerable

    @property
    def directory(self) -> str:
        return str(self.spec.directory)

    async def cancel(self) -> None:
        await self.client.cancel()

    async def steer(self, text: str) -> bool:
        return await self.client.steer(text)

    async def tokens(self, reply: Json) -> Tokens | None:
        return self.backend.tokens(reply, self.spec)

    async def needs_person(self, call: ToolCall) -> Asked | None:
        return needs_person(call, self.spec)

    async def refusal(self, call: ToolCall) -> str | None:
        return permissions.refusal(call, self.spec)

    def waiting_under(self, rule: str) -> dict[str, ToolCall]:
        """Its open calls that this rule of writers.ask covers."""
        return {
            i: call for i, call in self.calls.items() if (its := needs_person(call, self.spec)) and its.rule == rule
        }

    async def open(self, launch: AgentLaunch, command: AgentCommand) -> None:
        name, kind = self.backend.name, AgentFailure
        try:
            with anyio.fail_after(launch.startup_seconds):
                await self.client.initialize(self.backend.profile.remarks_apart)
                if launch.conversation:
                    kind = NotReopened
                    await self.client.resume(launch.conversation, command.session)
                    kind = AgentFailure
                else:
                    await self.client.begin(command.session)
                await self.backend.configure(self.client, self.spec)
                await self._choose_model()
        except TimeoutError as error:
            detail = f"{name} timed out: it was not ready within {launch.startup_seconds:g} s (limits.startupSeconds)."
            raise AgentFailure(Cause.STARTUP, detail + self._last_words()) from error
        except Disconnected as error:
            raise await self._death(Cause.STARTUP) from error
        except RpcError as error:
            failure = self.backend.failure(error)
            if failure.cause is Cause.PROVIDER:
                doing = "reopen the conversation" if launch.conversation else "open a conversation"
                failure = kind(Cause.STARTUP, f"{name} could not {doing}: {one_line(words_of(error), 600)}")
            raise failure from error
        except AgentFailure:
            raise
        except Refused as error:
            raise kind(Cause.STARTUP, f"{name}: {error}") from error

    async def _choose_model(self) -> None:
        asked = self.spec.model
        given_at_start = asked if self.backend.takes_model_at_start else None
        if asked and not given_at_start:
            self.model_refusal = await self.client.select_model(asked)
        self.model = self.client.model or given_at_start

    async def listen(self) -> None:
        async with task_group() as reading:
            reading.start_soon(self._peer.serve)
            reading.start_soon(self._tree.stderr.keep_tail, STDERR_KEPT)
            reading.start_soon(self._notice_exit)

    async def _notice_exit(self) -> None:
        """A child that it left may hold its output open, so the end of that is not waited for."""
        await self._tree.exited.wait()
        await anyio.sleep(PARTING_SECONDS)
        self._tree.stdout.close()

    async def _death(self, cause: Cause) -> AgentFailure:
        with anyio.move_on_after(PARTING_SECONDS):
            await self._tree.gone.wait()
        exit_description = self._tree.exit_description if self._tree.exited.is_set() else "closed its connection"
        return AgentFailure(cause, f"{self.backend.name} {exit_description}.{self._last_words()}")

    def _last_words(self) -> str:
        said = one_line(self._tree.stderr.tail.decode(errors="replace")[-800:], 800)
        return f" Its last output: {said}" if said else ""

    def _on_notification(self, method: str, params: Json) -> None:
        if method != "session/update" or params.get("sessionId") != self.client.conversation:
            return
        update = self._dialect.update(as_object(params.get("update")))
        self.client.note_update(update)
        if not self._listener:
            return
        self._error_signalled |= self.backend.signals_error(update)
        if update.get("sessionUpdate") == "agent_message_chunk":
            self._last_message = str(as_object(update.get("content")).get("text", ""))[:STDERR_KEPT]
        if update.get("sessionUpdate") in ("tool_call", "tool_call_update"):
            update = self._dialect.call(update)
            self._listener.called(*self._call(update), update)
        else:
            self._listener.updated(update)

    def _call(self, update: Json) -> tuple[str, ToolCall]:
        call_id = str(update.get("toolCallId"))
        call = self.calls.pop(call_id, None) or ToolCall()
        call.absorb(update)
        if not call.finished:
            self.calls[call_id] = call
        if len(self.calls) > OPEN_CALLS_KEPT:
            del self.calls[next(iter(self.calls))]
        return call_id, call

    async def _on_request(self, method: str, params: Json) -> Json:
        if method != "session/request_permission":
            raise RpcError(METHOD_NOT_FOUND, f"neta does not offer {one_line(method, 80)}")
        if not self._listener:
            return permissions.answer(params, allow=False)
        _, call = self._call(self._dialect.call(as_object(params.get("toolCall"))))
        listener, reason = self._listener, permissions.refusal(call, self.spec) or self.backend.objection(call)
        if self._gate and not reason:
            reason = await self._gate(call)
        if reason and self.client.cancelled:
            return {"outcome": {"outcome": "cancelled"}}
        if reason:
            listener.refused(call, reason)
        return self._answer(params, allow=not reason)

    def _answer(self, request: Json, allow: bool) -> Json:
        answer = permissions.answer(request, allow, self._ended_a_turn)
        if not allow:
            self._refused_with = str(answer["outcome"].get("optionId"))
        return answer

    def _on_noise(self, text: str) -> None:
        self._noise += 1
        if self._listener and self._noise <= NOISE_SHOWN:
            self._listener.noise(one_line(text))
        elif not self._listener:
            tail = self._tree.stderr.tail
            tail[:] = (tail + text[-STDERR_KEPT:].encode() + b"\n")[-STDERR_KEPT:]


@asynccontextmanager
async def open_agent(trees: ProcessTrees, launch: AgentLaunch) -> AsyncIterator[RunningAgent]:
    """When the block is left, every process of the agent is dead."""
    clash = launch.backend.profile.start_clash
    async with AsyncExitStack() as running:
        async with launch.backend.starting:
            for retries_left in range(CLASH_RETRIES, -1, -1):
                try:
                    agent = await running.enter_async_context(_opened(trees, launch))
                    break
                except AgentFailure as failure:  # another session's agent, or the user's own, was starting too
                    if not (retries_left and clash and clash in str(failure)):
                        raise
        yield agent


@asynccontextmanager
async def _opened(trees: ProcessTrees, launch: AgentLaunch) -> AsyncIterator[RunningAgent]:
    try:
        command = await anyio.to_thread.run_sync(launch.backend.start, launch.spec)
        left_out = await anyio.to_thread.run_sync(lambda: launch.backend.project_files(launch.spec.directory).left_out)
    except (Refused, OSError) as error:
        raise AgentFailure(Cause.STARTUP, f"{launch.backend.name}: {error}") from error
    program = Program(command.argv, command.env, launch.spec.directory, launch.backend.profile.grace)
    async with trees.start(launch.label, program) as tree, task_group() as tasks:
        agent = RunningAgent(launch, tree)
        agent.left_out = left_out
        readers = anyio.CancelScope(shield=True)

        async def read() -> None:
            # To the very end: an agent that is stuck on a full pipe cannot leave gently.
            with readers:
                await agent.listen()

        tasks.start_soon(read)
        try:
            await agent.open(launch, command)
            yield agent
        finally:
            tree.end()
            with anyio.CancelScope(shield=True):
                await tree.gone.wait()
            readers.cancel()
