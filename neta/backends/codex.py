"""Codex: as a leader in its own interface, and as a worker through its ACP bridge."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from neta.acp.client import Client
from neta.acp.peer import Json, RpcError, as_object
from neta.backends import codex_arguments, programs
from neta.backends.backend import Backend, Notices
from neta.backends.codex_cli import Cli, flags
from neta.backends.failures import Cause
from neta.backends.orders import SERVER, Job, Lead, Start, Station
from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.home import own_command
from neta.confine.sandbox import Sandbox
from neta.repo.layout import find_layout

BRIDGE = "codex-acp"
PINNED_BRIDGE = "@agentclientprotocol/codex-acp@2.13.0"
PROFILE = "neta"
DAY_SECONDS = 86400

_OWN_HOOKS = "neta.backends.codex_hooks"
_NO_SUBAGENTS = {"agents.enabled": False, "features.multi_agent_v2": False}
# Nothing may ask to leave the sandbox, but MCP tools still ask: under `never` those would just fail.
_ONLY_TOOLS_ASK = {
    "granular": {
        "mcp_elicitations": True,
        **dict.fromkeys(("sandbox_approval", "rules", "request_permissions", "skill_approval"), False),
    }
}


@dataclass
class _Rights:
    settings: Json
    checks: list[Json] = field(default_factory=list)  # PreToolUse hooks


class Codex(Backend):
    title = "Codex"
    program = "codex"
    install = "npm install -g @openai/codex"
    login = "codex login"
    tier_models: ClassVar[Mapping[str, str]] = {
        "apprentice": "gpt-6-luna[medium]",
        "journeyman": "gpt-6.2-sol[medium]",
        "expert": "gpt-6.2-sol[xhigh]",
        "architect": "gpt-6.2-astra[max]",
    }
    session_variables = (
        *("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID", "CODEX_PERMISSION_PROFILE", "CODEX_CI"),
        *("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "INITIAL_AGENT_MODE"),
    )
    memory_mb = 300
    grace = 4
    notices = Notices.HOOK
    cancel_stops_commands = False
    shell_reaches_hub = False
    cost_only_between_turns = True

    def unusable(self) -> str | None:
        return self.missing() or (None if self.settings.command else programs.bridge_fault(self, BRIDGE))

    def logged_in(self) -> bool | None:
        # `codex login status` says no for a provider of the user's own, which needs no login.
        with suppress(Refused, OSError):
            if path := self.which(self.program):
                answer = Cli(path, {**os.environ, **self.settings.env}).query([], "account/read", {})
                return bool(answer.get("account")) or not answer.get("requiresOpenaiAuth")
        return None

    def confinement(self, sandbox: Sandbox) -> str:
        return f"Codex's own sandbox, or where that cannot run, {super().confinement(sandbox)}"

    def command(self) -> list[str]:
        return programs.bridge_command(self, BRIDGE, PINNED_BRIDGE)

    def prepare(self, job: Job) -> Start:
        env = {**job.env, **self.settings.env}
        # The bridge's bundled CLI is older than the one that the user runs, and takes no flags of ours.
        if not (path := self._worker_cli(env)):
            if self.settings.command:
                return super().prepare(job)
            raise Refused(self.missing() or "CODEX_PATH names no program. Correct it, or unset it.")
        cli = Cli(path, env, job.directory)
        rights = _writing(job) if job.writer else _reading(job, cli, confined_whole=bool(self.settings.command))
        if job.deny:
            rights.checks.append(_check("Bash", own_command(*job.deny, module="neta.backends.deny_hook")))
        hooks = {"PreToolUse": rights.checks, "PostToolUse": [_hook(own_command("hook", "notices"))]}
        settings = {
            **_common(rights, cli, hooks),
            "features.goals": False,  # a goal starts new turns by itself
            **({f"mcp_servers.{SERVER}": _server(job, "approve")} if job.relay else {}),
        }
        # The bridge's own settings cannot choose a profile; only Codex's command line can.
        launcher = programs.write_script(job.folder / "codex", programs.exec_line([path, *flags(settings)]))
        profiled = settings["default_permissions"] == PROFILE
        mode = f"permission-profile:{PROFILE}" if profiled else "agent-full-access"
        return Start([], {"CODEX_PATH": launcher, "INITIAL_AGENT_MODE": mode})

    def _worker_cli(self, env: Mapping[str, str]) -> str | None:
        return self.which(env.get("CODEX_PATH") or self.program)

    async def configure(self, client: Client, job: Job) -> None:
        # A mode that it does not know silently becomes one that writes.
        if client.mode == "agent":
            raise Refused(f"{BRIDGE} did not take neta's permissions. Upgrade it: npm install -g {PINNED_BRIDGE}")
        # With no title it asks a model for one, in a hidden turn that has tools and may write.
        if client.mode is not None:
            await client.request("session/set_title", {"title": job.title})

    def cause_of(self, error: RpcError) -> Cause:
        limited = as_object(error.data).get("codexErrorInfo") == "usageLimitExceeded"
        return Cause.LIMIT if limited else super().cause_of(error)

    def signals_error(self, update: Json) -> bool:
        status = as_object(as_object(update.get("_meta")).get("codex")).get("threadStatus")
        return as_object(status).get("type") == "systemError"

    def resume_arguments(self, conversation: str) -> list[str]:
        return ["resume", conversation]

    def lead(self, lead: Lead) -> Start:
        codex_arguments.check(lead.arguments)
        cli = Cli(self.which(self.program) or self.program, {**lead.env, **self.settings.env}, lead.directory)
        rights = _reading(lead, cli)
        # Not developer_instructions: that would replace the user's, and a resumed conversation keeps the old text.
        instruct = own_command("instruct", str(lead.instructions), module=_OWN_HOOKS)
        hooks = {
            "PreToolUse": rights.checks,
            "SessionStart": [_hook(instruct, additionalContextLimit=0)],
            "UserPromptSubmit": [_hook(own_command("prompted", module=_OWN_HOOKS))],
            "Stop": [_hook(own_command("hook", "idle"))],
        }
        others = cli.server_names(codex_arguments.configuring(lead.arguments)) if lead.strict_mcp else []
        approved = {tool: {"approval_mode": "approve"} for tool in lead.tools}
        settings = {
            **_common(rights, cli, hooks),
            **({"features.apps": False, "features.plugins": False} if lead.strict_mcp else {}),
            "mcp_servers": {
                **{name: {"enabled": False} for name in others},
                SERVER: {**_server(lead, "prompt"), "tools": approved},
            },
        }
        resume = self.resume_arguments(lead.conversation) if lead.conversation and lead.prompted else []
        # The person's flags first, so that where both set a table ours are laid over theirs.
        own = [argument for argument in lead.arguments if argument != "--no-daemon"]
        end = own.index("--") if "--" in own else len(own)
        return Start([cli.path, *resume, *own[:end], "--no-daemon", *flags(settings), *own[end:]], dict(cli.env))

    def wake(self, conversation: str, news: str) -> list[str] | None:
        return [self.which(self.program) or self.program, "queue", "--thread", conversation, "--message", news]


def _common(rights: _Rights, cli: Cli, hooks: Mapping[str, list[Json]]) -> Json:
    return {**rights.settings, **_NO_SUBAGENTS, "approvals_reviewer": "user", **cli.trusting(hooks)}


def _server(station: Station, approval: str) -> Json:
    return {
        "command": station.relay[0],
        "args": station.relay[1:],
        "enabled": True,
        "required": True,  # else a slow start misses the first turn
        "startup_timeout_sec": 60,
        "tool_timeout_sec": DAY_SECONDS,
        "default_tools_approval_mode": approval,
        "omit_tools_from": ["deferred", "code_mode"],  # which leaves them direct, and able to block
    }


def _hook(command: list[str], **options: object) -> Json:
    return {"hooks": [{"type": "command", "command": shlex.join(command), "timeout": 30, **options}]}


def _check(tools: str, command: list[str]) -> Json:
    return {"matcher": f"^({tools})$", **_hook(command, onFailure="block")}


def _profile(base: str, folders: Mapping[Path, str], **more: object) -> Json:
    profile = {"extends": base, "filesystem": {str(path): access for path, access in folders.items()}, **more}
    return {"default_permissions": PROFILE, f"permissions.{PROFILE}": profile}


def _reading(station: Station, cli: Cli, confined_whole: bool = False) -> _Rights:
    # While a profile denies any path, not even the user's own allow rules take a command out of the sandbox.
    denied = private_folder(station.folder / "denied")
    profile = _profile(":read-only", {denied: "deny", station.scratch: "write"})
    guard = _check("Bash", own_command("guard"))
    trial = [cli.path, *flags(profile), "sandbox", "-P", PROFILE, "--", "true"]
    tried = programs.ask(station.read_only(trial) if confined_whole else trial, cli.env, cli.directory)
    if tried and tried.returncode == 0:
        return _Rights({**profile, "approval_policy": _ONLY_TOOLS_ASK}, [guard])
    # Without user namespaces its sandbox runs no command at all. Ours may still work.
    confined = programs.exec_line(station.read_only([programs.usual_shell(station.env)]))
    confine = own_command("confine", programs.write_script(station.folder / "shell", confined), module=_OWN_HOOKS)
    settings = {"default_permissions": ":danger-full-access", "approval_policy": _ONLY_TOOLS_ASK}
    return _Rights(settings, [guard, _check("Bash|apply_patch", confine)])


def _writing(job: Job) -> _Rights:
    """What this leaves out, Codex asks for, and a writer is granted."""
    layout = find_layout(job.directory)
    folders = {folder: "write" for folder in (layout.root, layout.git_dir, layout.common_dir, job.scratch) if folder}
    return _Rights({**_profile(":workspace", folders, network={"enabled": True}), "approval_policy": "on-request"})
