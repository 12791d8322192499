"""Speaking to the `codex` program: settings as its flags, and questions that need no model."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from neta import __version__
from neta.acp.client import objects
from neta.acp.peer import Json, as_object
from neta.backends import programs
from neta.base.errors import Refused
from neta.base.text import one_line


def flags(settings: Mapping[str, object]) -> list[str]:
    """Keys are dotted paths. A table merges with the user's own; any other value replaces theirs."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


@dataclass(frozen=True)
class Cli:
    path: str
    env: Mapping[str, str]
    directory: Path | None = None

    def trusting(self, hooks: Mapping[str, list[Json]], project_too: bool = False) -> Json:
        """The settings that run these hooks with no review dialog. Codex itself says which digests to trust."""
        settings: Json = {"features.hooks": True, **{f"hooks.{event}": groups for event, groups in hooks.items()}}
        opened = {"projects": {str(self.directory): {"trust_level": "trusted"}}} if project_too else {}
        answer = self.query(flags(settings | opened), "hooks/list", {"cwds": [str(self.directory)]})
        listed = [hook for entry in objects(answer.get("data")) for hook in objects(entry.get("hooks"))]
        ours = [hook for hook in listed if hook.get("source") == "sessionFlags" and hook.get("currentHash")]
        if len(ours) != sum(map(len, hooks.values())):
            raise Refused(
                "Codex will not run neta's hooks, which restrict it and record its conversation. Upgrade it with "
                "`codex update`; if its settings are managed, ask that hooks of other origins be allowed."
            )
        state = {hook["key"]: {"enabled": True, "trusted_hash": hook["currentHash"]} for hook in ours}
        theirs = [hook for hook in listed if project_too and hook.get("source") == "project"]
        state |= {hook["key"]: {"trusted_hash": hook.get("currentHash", "")} for hook in theirs}
        return {**settings, "hooks.state": state}

    def server_names(self, options: Sequence[str]) -> list[str]:
        answer = programs.ask([self.path, *options, "mcp", "list", "--json"], self.env, self.directory)
        with suppress(ValueError):
            return [server["name"] for server in objects(json.loads(answer.stdout if answer else ""))]
        raise Refused("`codex mcp list --json` failed, so its MCP servers cannot be hidden. Run it to see why.")

    def query(self, options: Sequence[str], method: str, params: Json) -> Json:
        """One request to a short-lived app server."""
        requests = [
            {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "neta", "version": __version__}}},
            {"method": "initialized"},
            {"id": 1, "method": method, "params": params},
        ]
        with tempfile.TemporaryFile() as complaints:
            reply = self._exchange([self.path, *options, "app-server"], requests, complaints.fileno())
            if "result" in reply:
                return as_object(reply["result"])
            complaints.seek(0)
            said = as_object(reply.get("error")).get("message") or complaints.read(4000).decode(errors="replace")
        said = one_line(str(said).partition("Stack backtrace")[0], 500) or "nothing"
        raise Refused(f"Codex did not answer {method}. Correct its settings, or run `codex update`. It said: {said}")

    def _exchange(self, argv: list[str], requests: Sequence[object], stderr: int) -> Json:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            argv, env=self.env, cwd=self.directory, stdin=pipe, stdout=pipe, stderr=stderr, bufsize=0
        ) as server:
            assert server.stdin and server.stdout
            deadline = threading.Timer(programs.ASK_SECONDS, server.kill)
            deadline.start()
            try:
                # Its input stays open: at the end of that it leaves without answering.
                with suppress(BrokenPipeError):
                    server.stdin.write("".join(f"{json.dumps(request)}\n" for request in requests).encode())
                for line in server.stdout:
                    with suppress(ValueError):
                        if (reply := as_object(json.loads(line))).get("id") == 1:
                            return reply
                return {}
            finally:
                server.communicate()
                deadline.cancel()
