"""Neo, our own agent. To the hub it is an ACP agent like the others."""

import json
import shlex
import uuid
from contextlib import suppress

from neta.acp.client import split_model
from neta.acp.peer import RpcError, as_object
from neta.backends import programs
from neta.backends.backend import Backend
from neta.backends.failures import Cause
from neta.backends.profile import BackendProfile
from neta.backends.specs import EXEC_TOOL, SERVER, AgentCommand, LeaderSpec, WorkerSpec
from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import own_command
from neta.neo.config.load import file_in_force, load
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.choose import choose_provider, provider_problem
from neta.neo.providers.prices import is_priced

_REFUSED_FLAGS = {
    **dict.fromkeys(("--session-id", "--resume-session"), "neta chooses the conversation. Use `neta resume ID`."),
    **dict.fromkeys(("--instructions-file", "--mcp-config", "--idle-command"), "neta sets it. Leave it out."),
    **dict.fromkeys(("--workspace", "--ralph", "--gateway-daemon"), "a leader only leads, here. Leave it out."),
}


class NeoBackend(Backend):
    profile = BackendProfile(
        title="Neo",
        program="neo",
        login="neo setup",
        state=(".neo",),
        settings_files=(".neo/config.json", ".neo/trust", ".neo/approvals", ".neo/vault.db"),
        bounded_whole=True,
        memory_mb=80,
        needs_set_up=True,
    )

    def missing(self) -> str | None:
        if self.settings.command:
            return super().missing()
        # Arguments or variables in the settings may be what names its provider.
        return None if self.settings.args or self.settings.env else provider_problem(self.directory)

    def can_lead(self) -> bool:
        return not self.missing()

    def set_up(self) -> bool:
        from neta.neo.cli.unlock import unlock_for_team

        return unlock_for_team(self.directory) or choose_provider()

    def lacks_price(self, model: str | None) -> str | None:
        if self.settings.command or self.settings.args or self.settings.env or self.missing():
            return None
        with suppress(Refused):
            config = load(self.directory, PROVIDERS).config
            name = split_model(model)[0] if model else config.model or PROVIDERS[config.provider or ""].default_model
            if not is_priced(config, name or ""):
                return f"{name or 'its model'} has no known price (the user can set `prices` in Neo's config)"
        return None

    def command(self) -> list[str]:
        return _neo("acp")

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        # A writer asks, so that the denied commands are put to us.
        rights = ["--permissions", "ask"] if spec.writer else ["--read-only"]
        return AgentCommand([] if self.settings.command else ["--no-agents", *rights, *self._config()], {})

    def cause_of(self, error: RpcError) -> Cause:
        kind = as_object(error.data).get("errorKind")
        return Cause.LIMIT if kind in ("rate_limit", "billing") else Cause.PROVIDER if kind else super().cause_of(error)

    def attach(self, conversation: str) -> list[str]:
        if self.settings.resume.args:
            return super().attach(conversation)
        return _neo(*self.settings.args, "--no-agents", "--workspace", ".", "--resume-session", conversation)

    def lead(self, spec: LeaderSpec) -> AgentCommand:
        programs.refuse_arguments(self.profile.title, spec.arguments, _REFUSED_FLAGS)
        conversation = spec.conversation or str(uuid.uuid4())
        server = {"command": spec.relay[0], "args": spec.relay[1:]}
        servers = write_private(spec.folder / "mcp.json", json.dumps({"mcpServers": {SERVER: server}}))
        argv = _neo(
            *("--read-only", "--no-agents", "--workspace", ".", "--session-id", conversation),
            *("--instructions-file", str(spec.instructions), "--mcp-config", str(servers)),
            *(["--allow-exec"] if EXEC_TOOL in spec.tools else []),
            *(["--idle-command", _idle_command()] if spec.interactive else []),
            *self.settings.args,
            *spec.arguments,
        )
        return AgentCommand(argv, {**spec.env, **self.settings.env}, conversation=conversation)

    def _config(self) -> list[str]:
        """In a worktree the checkout's config is absent, or is a copy that nobody has trusted."""
        named = any(argument.startswith("--config-file") for argument in self.settings.args)
        file = None if named else file_in_force(self.directory, PROVIDERS)
        return ["--config-file", str(file)] if file else []


def _idle_command() -> str:
    """It first reports the conversation, which /session may have changed, for `neta resume`."""
    report, wake = (shlex.join(own_command("hook", name)) for name in ("prompted", "wake"))
    return shlex.join(["/bin/sh", "-c", f"{report}; exec {wake}"])


def _neo(*arguments: str) -> list[str]:
    return own_command(*arguments, module="neta.neo")
