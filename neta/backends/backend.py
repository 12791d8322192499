"""Any ACP agent. A vendor's backend overrides what it does differently."""

import functools
import os
import shutil
import time
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import anyio

from neta.acp.calls import ToolCall
from neta.acp.client import AcpClient, Choice
from neta.acp.peer import AUTH_REQUIRED, Json, RpcError, as_object
from neta.backends.dialect import Dialect
from neta.backends.failures import AgentFailure, Cause, cause_in, reset_time, words_of
from neta.backends.profile import BackendProfile
from neta.backends.programs import node_version
from neta.backends.project_files import ProjectFiles
from neta.backends.specs import SERVER, AgentCommand, AgentPlace, LeaderSpec, Tokens, WorkerSpec
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.bounds import BOUNDS_VARIABLE
from neta.confine.sandbox import Sandbox
from neta.settings.model import BackendSettings

OLDEST_NODE = 22


class Backend:
    profile = BackendProfile()
    project_kind = ProjectFiles

    def __init__(self, name: str, settings: BackendSettings, directory: Path = Path()) -> None:
        self.name, self.settings, self.directory = name, settings, directory
        self.profile = replace(self.profile, **settings.profile.model_dump(exclude_none=True))

    @functools.cached_property
    def starting(self) -> AbstractAsyncContextManager[object]:
        """Held from the start of a process until its conversation is open."""
        return anyio.Lock() if self.profile.start_clash and not self.settings.command else nullcontext()

    def which(self, program: str) -> str | None:
        found = shutil.which(os.path.expanduser(program), path=self.settings.env.get("PATH"))
        return found and os.path.abspath(found)

    @property
    def cli(self) -> str:
        """The path of the vendor's own program, or its bare name if it is not installed."""
        return self.which(self.profile.program) or self.profile.program

    def missing(self) -> str | None:
        """Why it is not installed. Quick: this runs nothing."""
        if command := self.settings.command:
            cure = f"Install it, or correct backends.{self.name}.command in the settings."
            return None if self.which(command) else f"Its command '{one_line(command)}' was not found. {cure}"
        profile = self.profile
        return None if self.which(profile.program) else f"{profile.title} is not installed. Run: {profile.install}"

    def unusable(self) -> str | None:
        """Why it could not start as a worker. May run programs."""
        return self.missing() or (self._bridge_fault() if self.profile.bridge and not self.settings.command else None)

    def _bridge_fault(self) -> str | None:
        profile, node = self.profile, self.which("node")
        version = node and node_version(node)
        if not version or version < OLDEST_NODE:
            found = f"Node {version} is too old" if version else "Node was not found"
            return f"{found}: {profile.title} workers need Node {OLDEST_NODE} or newer. Install it from nodejs.org."
        if not (self.which(profile.bridge_program) or self.which("npx")):
            return f"Neither {profile.bridge_program} nor npx was found. Install npm."
        return None

    def set_up(self) -> bool:
        """Walk the person at the terminal through what is missing. False if they back out."""
        return False

    def logged_in(self) -> bool | None:
        """None if there is no way to ask."""
        return None

    def confinement(self, sandbox: Sandbox) -> str:
        """What keeps it from writing as a reader or a leader."""
        return sandbox.kind if sandbox.enforced else "permission rules and the guard only (no kernel sandbox)"

    def project_files(self, directory: Path) -> ProjectFiles:
        """`directory` is the session's own, or the same place in a worktree."""
        return self.project_kind(directory, self.directory, {**os.environ, **self.settings.env})

    # Models

    def model_for(self, tier: str) -> str | None:
        return self.settings.tier_models.get(tier) or self.profile.tier_models.get(tier)

    def offers(self, model: Choice) -> bool:
        return True

    def lacks_price(self, model: str | None) -> str | None:
        """If it is known in advance that its cost will be unknown: why, and the cure."""
        return None

    @property
    def takes_model_at_start(self) -> bool:
        return bool(self.settings.model_args or self.settings.model_env)

    # Working

    def command(self) -> list[str]:
        """What speaks ACP, when the settings name no command."""
        if not self.profile.bridge:
            raise Refused(f"Set backends.{self.name}.command to a program that speaks ACP.")
        if fault := self._bridge_fault():
            raise Refused(fault)
        found = self.which(self.profile.bridge_program)
        return [found] if found else [self.which("npx") or "npx", "--yes", self.profile.bridge]

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        """A vendor's own variables and session parameters for this worker. Its `argv` holds only further arguments."""
        return AgentCommand([], {})

    def start(self, spec: WorkerSpec) -> AgentCommand:
        settings, own = self.settings, self.prepare(spec)
        argv = [self.which(settings.command) or settings.command] if settings.command else self.command()
        argv += [*settings.args, *own.argv, *(settings.writer_args if spec.writer else settings.read_only_args)]
        env = {**spec.env, **settings.env, **own.env, **({BOUNDS_VARIABLE: spec.bounds_file()} if spec.bounds else {})}
        if spec.model:
            argv += [argument.replace("{model}", spec.model) for argument in settings.model_args]
            env |= {settings.model_env: spec.model} if settings.model_env else {}
        # A command of the user's own is a program whose shell we cannot single out.
        if settings.command or (spec.bounds and self.profile.bounded_whole):
            argv = spec.confined(argv)
        session = {"cwd": str(spec.directory), "mcpServers": self.servers(spec), **own.session}
        return AgentCommand(argv, env, session)

    def servers(self, place: AgentPlace) -> list[Json]:
        # No token here: a bridge may put this on a command line. The relay is known by its ancestry.
        if not place.relay:
            return []
        return [{"name": SERVER, "command": place.relay[0], "args": place.relay[1:], "env": []}]

    async def configure(self, client: AcpClient, spec: WorkerSpec) -> None:
        """Runs before the first prompt of every process, a resumed conversation's too."""

    def dialect(self, spec: WorkerSpec) -> Dialect:
        return Dialect()

    def objection(self, call: ToolCall) -> str | None:
        """Why a request is refused whoever makes it: by the user's own rules, it is the user's to answer."""
        return None

    def cause_of(self, error: RpcError) -> Cause:
        return cause_in(f"{error.message} {error.data or ''}")

    def failure(self, error: RpcError) -> AgentFailure:
        cause = self.cause_of(error)
        if error.code == AUTH_REQUIRED and cause is Cause.PROVIDER and "auth" in error.message.lower():
            cause = Cause.LOGIN
        return self.failure_for(cause, words_of(error))

    def failure_for(self, cause: Cause, message: str) -> AgentFailure:
        said = f"{self.name} said: {one_line(message, 600).rstrip('.') or 'nothing'}."
        if cause is Cause.LOGIN:
            return AgentFailure(
                cause, f"{said} " + (f"Run `{self.profile.login}`." if self.profile.login else "Log in to it.")
            )
        return AgentFailure(cause, said, reset_time(message, time.time()) if cause is Cause.LIMIT else None)

    def signals_error(self, update: Json) -> bool:
        """Whether this update means that the turn's last message is an error, however the turn ends."""
        return False

    def recorded_failure(self, spec: WorkerSpec) -> AgentFailure | None:
        """Why the turn that just ended failed, for an agent that says more of it elsewhere than over ACP."""
        return None

    def tokens(self, reply: Json, spec: WorkerSpec) -> Tokens | None:
        """What a turn used, from the reply to its prompt."""
        usage = {key: value for key, value in as_object(reply.get("usage")).items() if type(value) is int}
        usage = {key: value for key, value in usage.items() if 0 <= value < 1 << 40}
        read, written = usage.get("cachedReadTokens", 0), usage.get("cachedWriteTokens", 0)
        sent, output = usage.get("inputTokens", 0) + read + written, usage.get("outputTokens", 0)
        total = usage.get("totalTokens") or sent + output
        return Tokens(total, sent, read, written, output) if total else None

    # A person at the keyboard

    def resume_arguments(self, conversation: str) -> list[str]:
        return []

    def attach(self, conversation: str) -> list[str]:
        """The command that opens a worker's conversation in the agent's own interface."""
        resume = self.settings.resume
        program = resume.command or self.profile.program or self.settings.command
        arguments = [argument.replace("{session}", conversation) for argument in resume.args]
        if not (arguments := arguments or self.resume_arguments(conversation)) or not program:
            raise Refused(f"neta does not know how to open {self.name}. Set backends.{self.name}.resume.")
        if not (found := self.which(program)):
            raise Refused(f"'{one_line(program)}' was not found, so the conversation cannot be opened. Install it.")
        return [found, *arguments]

    def can_lead(self) -> bool:
        return bool(self.profile.program and self.which(self.profile.program))

    def lead(self, spec: LeaderSpec) -> AgentCommand:
        """Refuses a launch whose conversation could never be reopened, or that could write."""
        raise Refused(f"{self.name} has no interface of its own, so it can lead only `neta run`.")

    def wake(self, conversation: str, news: str) -> list[str] | None:
        """A command that starts a turn of an idle leader, for a vendor whose hooks cannot wait (`neta hook idle`)."""
        return None
