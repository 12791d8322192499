"""pi. Its bridge passes on no MCP server, no request for permission and no error, so an extension of ours does."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from neta.acp.client import AcpClient
from neta.acp.peer import Json, as_object
from neta.backends import programs
from neta.backends.described import DescribedBackend, under
from neta.backends.dialect import DescribedDialect, Dialect, object_in
from neta.backends.profile import BackendProfile
from neta.backends.specs import AgentCommand, WorkerSpec

EXTENSION = Path(__file__).with_name("pi_extension.mjs")
_SETTINGS = "settings.json models.json mcp.json trust.json extensions"
_PROGRAM = "PI_ACP_PI_COMMAND"
_MARK = "neta:"  # begins what the extension says to us
_KINDS = {"bash": "execute", "edit": "edit", "write": "edit"}


class Pi(DescribedBackend):
    profile = BackendProfile(
        title="pi",
        program="pi",
        bridge="pi-acp@0.0.34",
        bridge_program="pi-acp",
        install="npm install -g @earendil-works/pi-coding-agent",
        login="pi",
        variables={"NETA_PI_SERVERS": "{servers}"},
        server_options={"exposure": "direct", "timeout": programs.DAY_SECONDS},
        session_variables=("PI_CODING_AGENT", "PI_SESSION_ID", "PI_SESSION_FILE"),
        state=(".pi", "$PI_CODING_AGENT_DIR"),
        settings_files=(*under(".pi/agent", _SETTINGS), *under("$PI_CODING_AGENT_DIR", _SETTINGS)),
        resume=("--session", "{session}"),
        remark=r"pi v\d+\.\d+\.\d+\n|New version available: v|Retrying \(attempt |Retry finished, resuming\.$",
        memory_mb=200,
    )

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        own = super().prepare(spec)
        program = {**spec.env, **self.settings.env}.get(_PROGRAM) or self.cli
        starter = programs.write_script(spec.folder / "pi", programs.exec_line([program, "-e", str(EXTENSION)]))
        return replace(own, env=own.env | {_PROGRAM: starter})

    def dialect(self, spec: WorkerSpec) -> Dialect:
        return PiDialect(self.profile)


class PiDialect(DescribedDialect):
    def __init__(self, profile: BackendProfile) -> None:
        super().__init__(profile)
        self._usage: Counter[str] = Counter()
        self._failure = ""

    def update(self, update: Json) -> Json:
        said = str(as_object(update.get("content")).get("text"))
        if not (as_object(as_object(update.get("_meta")).get("piAcp")).get("notify") and said.startswith(_MARK)):
            return super().update(update)
        request = object_in(said.removeprefix(_MARK))
        self._failure = str(request.get("error") or "")
        self._usage.update({key: n for key, n in as_object(request.get("usage")).items() if type(n) is int})
        return {}

    def call(self, call: Json) -> Json:
        if call.get("title") == _MARK:
            asked = object_in(as_object(call.get("rawInput")).get("message"))
            kind = _KINDS.get(str(asked.get("tool")), "other")
            return {"toolCallId": asked.get("id"), "kind": kind, "rawInput": asked.get("input")}
        if printed := as_object(call.get("_meta")).get("terminal_output"):
            call = call | {"_meta": {"terminal_output_delta": printed}}
        return super().call(call)

    async def prompt(self, client: AcpClient, text: str) -> Json:
        self._usage, self._failure = Counter(), ""
        reply = await super().prompt(client, text)
        return {"usage": dict(self._usage)} | reply | ({"error": self._failure} if self._failure else {})
