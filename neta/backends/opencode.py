"""OpenCode: as a leader in its own interface, and as a worker over its own ACP server."""

import hashlib
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from neta.acp.client import AcpClient
from neta.acp.peer import Json, RpcError, as_object
from neta.backends import programs
from neta.backends.backend import Backend
from neta.backends.failures import AgentFailure, Cause, cause_in
from neta.backends.opencode_project import OpenCodeProject
from neta.backends.opencode_setup import AGENT, PLUGIN, OpenCodeSetup, install, plugin_folder
from neta.backends.profile import BackendProfile
from neta.backends.specs import SERVER, AgentCommand, AgentPlace, LeaderSpec, Tokens, WorkerSpec
from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import neta_home, own_command
from neta.base.text import one_line

_NO_PLUGIN = "it turns off the plugin that restricts OpenCode and records its conversation."
_REFUSED_FLAGS = {
    **dict.fromkeys(("--session", "-s", "--continue", "-c", "--fork"), programs.ONE_CONVERSATION),
    "--pure": f"{_NO_PLUGIN} Leave it out.",
}
_WITH_VALUE = (
    *("-m", "--model", "--prompt", "--agent", "--log-level", "--replay-limit"),
    *("--port", "--hostname", "--mdns-domain", "--cors"),
)
_SETTINGS_FILES = ("opencode.json", "opencode.jsonc", "plugin", "plugins")
_CAUSES = {401: Cause.LOGIN, 402: Cause.LIMIT, 429: Cause.LIMIT}


class OpenCode(Backend):
    profile = BackendProfile(
        title="OpenCode",
        program="opencode",
        install="npm install -g opencode-ai",
        login="opencode auth login",
        session_variables=("OPENCODE", "OPENCODE_PID"),
        state=("$XDG_CONFIG_HOME|.config/opencode",),
        settings_files=tuple(f"$XDG_CONFIG_HOME|.config/opencode/{name}" for name in _SETTINGS_FILES),
        memory_mb=600,
        grace=2,
        fetches_notices=True,
        cost_only_between_turns=True,
        unpriced_costs_zero=True,
        start_clash="database is locked",  # all of its processes share one SQLite file
    )
    project_kind = OpenCodeProject

    def unusable(self) -> str | None:
        return self.missing() or _purity({**os.environ, **self.settings.env})

    def logged_in(self) -> bool | None:
        """It lists the models of the providers that it can use, whether by a login, a key or none."""
        argv = [self.cli, "models", "--pure"]
        # A project's config would be rewritten by being read.
        answer = programs.ask(argv, {**os.environ, **self.settings.env, "OPENCODE_DISABLE_PROJECT_CONFIG": "1"})
        return bool(answer.stdout.strip()) if answer and answer.returncode == 0 else None

    def command(self) -> list[str]:
        return [self.cli, "acp"]

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        setup = OpenCodeSetup(
            writes=spec.writer,
            free=spec.free,
            confined_whole=bool(self.settings.command),
            rules={f"{SERVER}_{SERVER}_*": "allow", "question": "deny"},
            config={"agent": {"title": {"disable": True}}},
            orders={"title": spec.title, "fileCheck": spec.bounds and spec.file_check(), "asks": bool(spec.ask)},
            checks=[own_command(*spec.deny, module="neta.backends.deny_hook")] if spec.deny else [],
            env={"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(24)},  # it also listens on a local port
        )
        OpenCodeProject(spec.directory, self.directory, spec.env).restrict(setup)
        (plugin_folder(spec) / "failure.json").unlink(missing_ok=True)
        return AgentCommand([], self._install(spec, setup))

    def _install(self, place: AgentPlace, setup: OpenCodeSetup) -> dict[str, str]:
        env = {**place.env, **self.settings.env}
        if fault := _purity(env):
            raise Refused(fault)
        return install(place, setup, env)

    def servers(self, place: AgentPlace) -> list[Json]:
        """Ours is in its configuration, the only place where a time-out can be given."""
        return super().servers(place) if self.settings.command else []

    async def configure(self, client: AcpClient, spec: WorkerSpec) -> None:
        if self.settings.command and client.mode is None:
            return
        _require_plugin(spec)
        if client.mode != AGENT:
            await client.set_option("mode", AGENT)

    def cause_of(self, error: RpcError) -> Cause:
        return cause_in(error.message)

    def recorded_failure(self, spec: WorkerSpec) -> AgentFailure | None:
        record = as_object(json.loads(_take(plugin_folder(spec) / "failure.json") or "{}"))
        if not record:
            return None
        message = str(record.get("message"))
        failure = self.failure_for(_CAUSES.get(record.get("status", 0)) or cause_in(message), message)
        failure.resets_at = record.get("resets") or failure.resets_at
        return failure

    def tokens(self, reply: Json, spec: WorkerSpec) -> Tokens | None:
        """The reply covers only the last model request, so the plugin keeps a line for each."""
        steps = {step["id"]: step for step in map(json.loads, _take(plugin_folder(spec) / "tokens.jsonl").splitlines())}
        read, written = (sum(step["cache"][part] for step in steps.values()) for part in ("read", "write"))
        sent = read + written + sum(step["input"] for step in steps.values())
        output = sum(step["output"] + step["reasoning"] for step in steps.values())
        return Tokens(sent + output, sent, read, written, output) if sent + output else None

    def resume_arguments(self, conversation: str) -> list[str]:
        return ["--session", conversation]

    def lead(self, spec: LeaderSpec) -> AgentCommand:
        _check_arguments(spec.arguments)
        rules = {f"{SERVER}_{SERVER}_*": "ask", **{f"{SERVER}_{tool}": "allow" for tool in spec.tools}}
        setup = OpenCodeSetup(
            rules=rules,
            defaults={"question": "allow", "external_directory": {f"{spec.session_folder}/*": "allow"}},
            config={"instructions": [str(spec.instructions)]},
            orders={"leading": True, "onlyServer": SERVER if spec.strict_mcp else None},
        )
        env = {**spec.env, **self.settings.env, **self._install(spec, setup)}
        _try_plugin(self.cli, spec, env)
        resume = self.resume_arguments(spec.conversation) if spec.conversation and spec.prompted else []
        return AgentCommand([self.cli, *resume, *spec.arguments], env)


def _purity(env: Mapping[str, str]) -> str | None:
    pure = env.get("OPENCODE_PURE", "").lower() not in ("", "0", "false")
    return f"OpenCode cannot run under neta with OPENCODE_PURE set: {_NO_PLUGIN} Unset it." if pure else None


def _check_arguments(arguments: Sequence[str]) -> None:
    words = iter(arguments)
    for word in words:
        if word in _WITH_VALUE:
            next(words, None)
        elif word.startswith("-"):
            programs.refuse_arguments(
                OpenCode.profile.title, [word if word.startswith("--") else word[:2]], _REFUSED_FLAGS
            )
        else:
            raise Refused(
                f"OpenCode cannot lead with '{one_line(word, 80)}', which it would take for a command or another "
                "directory. Give a first message with --prompt; without a terminal, use `neta run`."
            )


def _try_plugin(path: str, spec: LeaderSpec, env: Mapping[str, str]) -> None:
    """A plugin that does not load stops nothing. Trying takes seconds, so a success is kept until either changes."""
    program = os.stat(path)
    identity = f"{os.path.realpath(path)} {program.st_size} {program.st_ctime_ns}".encode() + PLUGIN.read_bytes()
    proof = neta_home() / "cache" / f"opencode-{hashlib.sha256(identity).hexdigest()[:16]}"
    if not proof.exists():
        answer = programs.ask([path, "debug", "config"], env, spec.directory)
        _require_plugin(spec, one_line(answer.stderr, 500) if answer else "nothing in time")
        write_private(proof, "")


def _require_plugin(place: AgentPlace, said: str = "") -> None:
    if not (plugin_folder(place) / "loaded").exists():
        raise Refused(
            "OpenCode did not load neta's plugin, which restricts it and records its conversation. "
            f"Correct its settings, or run `opencode upgrade`.{f' It said: {said}' if said else ''}"
        )


def _take(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except FileNotFoundError:
        return ""
    finally:
        file.unlink(missing_ok=True)
