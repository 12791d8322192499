"""Codex: as a leader in its own interface, and as a worker through its ACP bridge."""

import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neta.acp.client import AcpClient
from neta.acp.peer import Json, RpcError, as_object
from neta.backends import codex_arguments, programs
from neta.backends.backend import Backend
from neta.backends.codex_cli import Cli, flags
from neta.backends.codex_project import CodexProject
from neta.backends.failures import Cause
from neta.backends.profile import BackendProfile
from neta.backends.specs import SERVER, AgentCommand, AgentPlace, LeaderSpec, WorkerSpec
from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.home import own_command
from neta.confine.sandbox import Sandbox
from neta.repo.layout import find_layout

PROFILE = "neta"

_OWN_HOOKS = "neta.backends.codex_hooks"
_NO_SUBAGENTS = {"agents.enabled": False, "features.multi_agent_v2": False}
_UNSANDBOXED = {"default_permissions": ":danger-full-access"}
# The bridge's full access never asks, and Codex then rejects every `rm -f`.
_ASKS_UNSANDBOXED = {
    "default_permissions": PROFILE,
    f"permissions.{PROFILE}": {"filesystem": {":root": "write"}, "network": {"enabled": True}},
    "approval_policy": "on-request",
}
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
    profile = BackendProfile(
        title="Codex",
        program="codex",
        bridge="@agentclientprotocol/codex-acp@2.13.0",
        bridge_program="codex-acp",
        install="npm install -g @openai/codex",
        login="codex login",
        tier_models={
            "apprentice": "gpt-6-luna[medium]",
            "journeyman": "gpt-6.2-sol[medium]",
            "expert": "gpt-6.2-sol[xhigh]",
            "architect": "gpt-6.2-astra[max]",
        },
        helper_programs=("codex-code-mode-host",),
        session_variables=(
            *("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID", "CODEX_PERMISSION_PROFILE", "CODEX_CI"),
            *("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "INITIAL_AGENT_MODE"),
        ),
        state=("$CODEX_HOME|.codex",),
        settings_files=tuple(f"$CODEX_HOME|.codex/{name}" for name in ("config.toml", "hooks.json", "rules")),
        bounded_whole=True,  # its model chooses the shell, and its own sandbox would not know Landlock or a socket
        memory_mb=300,
        grace=4,
        fetches_notices=True,
        cancel_stops_commands=False,
        shell_reaches_hub=False,
        remarks_apart=True,
        cost_only_between_turns=True,
    )
    project_kind = CodexProject

    def logged_in(self) -> bool | None:
        # `codex login status` says no for a provider of the user's own, which needs no login.
        with suppress(Refused, OSError):
            if path := self.which(self.profile.program):
                answer = Cli(path, {**os.environ, **self.settings.env}).query([], "account/read", {})
                return bool(answer.get("account")) or not answer.get("requiresOpenaiAuth")
        return None

    def confinement(self, sandbox: Sandbox) -> str:
        return f"its own sandbox, else {super().confinement(sandbox)}"

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        env = {**spec.env, **self.settings.env}
        # The bridge's bundled CLI is older than the one that the user runs, and takes no flags of ours.
        if not (path := self.which(env.get("CODEX_PATH") or self.profile.program)):
            if self.settings.command:
                return super().prepare(spec)
            raise Refused(self.missing() or "CODEX_PATH names no program. Correct it, or unset it.")
        cli = Cli(path, env, spec.directory)
        rights = _writing(spec, cli) if spec.writer else _reading(spec, cli, confined_whole=bool(self.settings.command))
        project = CodexProject(spec.directory, self.directory, env)
        if deny := [*spec.deny, *(project.forbidden() if project.withheld else [])]:
            rights.checks.append(_check("Bash", own_command(*deny, module="neta.backends.deny_hook")))
        if spec.ask:  # it puts only some calls to us
            rights.checks.append(_check("(Bash|apply_patch)", own_command("hook", "permit"), programs.WEEK_SECONDS))
        hooks = {"PreToolUse": rights.checks, "PostToolUse": [_hook(own_command("hook", "notices"))]}
        if project.withheld and (instructions := project.instructions()):
            file = write_private(spec.folder / "project-instructions.md", instructions)
            hooks["SessionStart"] = [_hook(["/bin/cat", str(file)], additionalContextLimit=0)]
        settings = {
            **_common(rights, cli, hooks, project_too=project.allowed_here),
            "features.goals": False,  # a goal starts new turns by itself
            **({f"mcp_servers.{SERVER}": _server(spec, "approve")} if spec.relay else {}),
        }
        # The bridge's own settings cannot choose a profile; only Codex's command line can.
        # Ours come after the bridge's, which would otherwise replace them.
        program = own_command(path, module="neta.backends.codex_distrust") if project.withheld else [path]
        script = programs.exec_line(program, f'"$@" {shlex.join(flags(settings))}')
        profiled = settings["default_permissions"] == PROFILE
        mode = f"permission-profile:{PROFILE}" if profiled else "agent-full-access"
        launcher = programs.write_script(spec.folder / "codex", script)
        own = {"CODEX_PATH": launcher, "CODEX_CONFIG": _session_config(env, settings), "INITIAL_AGENT_MODE": mode}
        return AgentCommand([], own)

    async def configure(self, client: AcpClient, spec: WorkerSpec) -> None:
        # A mode that it does not know silently becomes one that writes.
        if client.mode == "agent":
            raise Refused(
                f"codex-acp did not take neta's permissions. Upgrade it: npm install -g {self.profile.bridge}"
            )
        # With no title it asks a model for one, in a hidden turn that has tools and may write.
        if client.mode is not None:
            await client.request("session/set_title", {"title": spec.title})

    def cause_of(self, error: RpcError) -> Cause:
        limited = as_object(error.data).get("codexErrorInfo") == "usageLimitExceeded"
        return Cause.LIMIT if limited else super().cause_of(error)

    def signals_error(self, update: Json) -> bool:
        status = as_object(as_object(update.get("_meta")).get("codex")).get("threadStatus")
        return as_object(status).get("type") == "systemError"

    def resume_arguments(self, conversation: str) -> list[str]:
        # The profile that it was saved with exists only on our command line, and Codex will not open it without one.
        return ["resume", conversation, *flags({"default_permissions": ":workspace", "approval_policy": "on-request"})]

    def lead(self, spec: LeaderSpec) -> AgentCommand:
        codex_arguments.check(spec.arguments)
        cli = Cli(self.cli, {**spec.env, **self.settings.env}, spec.directory)
        rights = _reading(spec, cli)
        # Not developer_instructions: that would replace the user's, and a resumed conversation keeps the old text.
        instruct = own_command("instruct", str(spec.instructions), module=_OWN_HOOKS)
        hooks = {
            "PreToolUse": rights.checks,
            "SessionStart": [_hook(instruct, additionalContextLimit=0)],
            "UserPromptSubmit": [_hook(own_command("prompted", module=_OWN_HOOKS))],
            "Stop": [_hook(own_command("hook", "idle"))],
        }
        others = cli.server_names(codex_arguments.configuring(spec.arguments)) if spec.strict_mcp else []
        approved = {tool: {"approval_mode": "approve"} for tool in spec.tools}
        settings = {
            **_common(rights, cli, hooks),
            **({"features.apps": False, "features.plugins": False} if spec.strict_mcp else {}),
            "mcp_servers": {
                **{name: {"enabled": False} for name in others},
                SERVER: {**_server(spec, "prompt"), "tools": approved},
            },
        }
        resume = ["resume", spec.conversation] if spec.conversation and spec.prompted else []
        # The person's flags first, so that where both set a table ours are laid over theirs.
        own = [argument for argument in spec.arguments if argument != "--no-daemon"]
        end = own.index("--") if "--" in own else len(own)
        return AgentCommand([cli.path, *resume, *own[:end], "--no-daemon", *flags(settings), *own[end:]], dict(cli.env))

    def wake(self, conversation: str, news: str) -> list[str] | None:
        return [self.cli, "queue", "--thread", conversation, "--message", news]


def _common(rights: _Rights, cli: Cli, hooks: Mapping[str, list[Json]], project_too: bool = False) -> Json:
    return {**rights.settings, **_NO_SUBAGENTS, "approvals_reviewer": "user", **cli.trusting(hooks, project_too)}


def _session_config(env: Mapping[str, str], settings: Json) -> str:
    """A table that the bridge sends with a session hides the command line's, so ours are repeated over the user's."""
    config: Json = {}
    for key, value in (*programs.json_variable(env, "CODEX_CONFIG").items(), *settings.items()):
        table, _, name = key.partition(".")
        if name and table in ("features", "agents", "mcp_servers") and "." not in name:
            config[table] = {**as_object(config.get(table)), name: value}
        elif key not in settings:
            config[key] = value
    return json.dumps(config)


def _server(place: AgentPlace, approval: str) -> Json:
    return {
        "command": place.relay[0],
        "args": place.relay[1:],
        "enabled": True,
        "required": True,  # else a slow start misses the first turn
        "startup_timeout_sec": 60,
        "tool_timeout_sec": programs.DAY_SECONDS,
        "default_tools_approval_mode": approval,
        "omit_tools_from": ["deferred", "code_mode"],  # which leaves them direct, and able to block
    }


def _hook(command: list[str], **options: object) -> Json:
    return {"hooks": [{"type": "command", "command": shlex.join(command), "timeout": 30, **options}]}


def _check(tool: str, command: list[str], seconds: int = 30) -> Json:
    return {"matcher": f"^{tool}$", **_hook(command, timeout=seconds, onFailure="block")}


def _profile(base: str, folders: Mapping[Path, str], **more: object) -> Json:
    profile = {"extends": base, "filesystem": {str(path): access for path, access in folders.items()}, **more}
    return {"default_permissions": PROFILE, f"permissions.{PROFILE}": profile}


def _sandbox_runs(profile: Json, cli: Cli, inside: list[str]) -> bool:
    """Without user namespaces it runs no command at all. `inside` is a sandbox of ours around it."""
    trial = [*inside, cli.path, *flags(profile), "sandbox", "-P", PROFILE, "--", "true"]
    tried = programs.ask(trial, cli.env, Path("/"))
    return bool(tried and tried.returncode == 0)


def _reading(place: AgentPlace, cli: Cli, confined_whole: bool = False) -> _Rights:
    # While a profile denies any path, not even the user's own allow rules take a command out of the sandbox.
    denied = private_folder(place.folder / "denied")
    profile = _profile(":read-only", {denied: "deny", place.scratch: "write"})
    checks = [
        _check("Bash", own_command("guard")),
        _check("apply_patch", own_command("refuse-patch", module=_OWN_HOOKS)),
    ]
    if _sandbox_runs(profile, cli, place.read_only([]) if confined_whole else []):
        return _Rights({**profile, "approval_policy": _ONLY_TOOLS_ASK}, checks)
    confined = programs.exec_line(place.read_only([programs.usual_shell(place.env)]))
    confine = own_command("confine", programs.write_script(place.folder / "shell", confined), module=_OWN_HOOKS)
    return _Rights({**_UNSANDBOXED, "approval_policy": _ONLY_TOOLS_ASK}, [*checks, _check("Bash", confine)])


def _writing(spec: WorkerSpec, cli: Cli) -> _Rights:
    """What this leaves out, Codex asks for, and a writer is granted."""
    if spec.bounds:  # all of it runs within them, and sandboxes do not always nest
        return _Rights(_ASKS_UNSANDBOXED, [_check("apply_patch", spec.file_check())])
    if not _sandbox_runs(_profile(":read-only", {}), cli, []):
        return _Rights(_UNSANDBOXED)
    layout = find_layout(spec.directory)
    # Codex shields these by mounting over them, and a command that is ended leaves the empty mount points behind.
    shielded = [root / name for root in (layout.root, spec.directory) for name in (".agents", ".aws", ".codex")]
    folders = filter(None, (layout.root, layout.git_dir, layout.common_dir, spec.scratch, *shielded))
    profile = _profile(":workspace", dict.fromkeys(folders, "write"), network={"enabled": True})
    return _Rights({**profile, "approval_policy": "on-request"})
