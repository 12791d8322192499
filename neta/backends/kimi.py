"""Kimi Code. Over ACP a failed turn looks like a finished one, so its own journal is read for the outcome."""

import os
from collections import Counter
from pathlib import Path

import anyio

from neta.acp.client import AcpClient, objects
from neta.acp.peer import Json, as_object
from neta.backends.described import DescribedBackend, under
from neta.backends.dialect import DescribedDialect, Dialect, object_in
from neta.backends.profile import BackendProfile
from neta.backends.programs import DAY_SECONDS
from neta.backends.specs import WorkerSpec
from neta.confine.home import Home

JOURNAL_SECONDS = 10  # for the end of a turn to be written, which may follow the reply
_HOME = "$KIMI_CODE_HOME|.kimi-code"
_USAGE = {
    "inputOther": "inputTokens",
    "output": "outputTokens",
    "inputCacheRead": "cachedReadTokens",
    "inputCacheCreation": "cachedWriteTokens",
}


class Kimi(DescribedBackend):
    profile = BackendProfile(
        title="Kimi Code",
        program="kimi",
        install="npm install -g @moonshot-ai/kimi-code",
        login="kimi login",
        arguments=("acp",),
        variables={"KIMI_MCP_TOOL_TIMEOUT_MS": str(DAY_SECONDS * 1000)},
        mode="default",
        asks_before_edits=False,
        state=(_HOME,),
        settings_files=under(_HOME, "config.toml mcp.json plugins"),
        resume=("--session", "{session}"),
        memory_mb=450,
    )

    def dialect(self, spec: WorkerSpec) -> Dialect:
        return KimiDialect(self.profile, next(Home({**spec.env, **self.settings.env}).located([_HOME])))


class KimiDialect(DescribedDialect):
    def __init__(self, profile: BackendProfile, home: Path) -> None:
        super().__init__(profile)
        self._home = home

    def call(self, call: Json) -> Json:
        """Until it has permission, a call's arguments come only as text, which grows piece by piece."""
        if "rawInput" not in call and call.get("status") in ("pending", "in_progress"):
            texts = [as_object(part.get("content")).get("text") for part in objects(call.get("content"))]
            return call | {"rawInput": object_in(texts[0] if texts else None), "content": []}
        return super().call(call)

    async def prompt(self, client: AcpClient, text: str) -> Json:
        start = journal.stat().st_size if (journal := self._journal(client.conversation)) else 0
        reply = await super().prompt(client, text)
        records: list[Json] = []
        with anyio.move_on_after(JOURNAL_SECONDS):
            while not client.cancelled and (journal := self._journal(client.conversation)):
                records = await anyio.to_thread.run_sync(_outcomes, journal, start)
                if any(record["type"] == "turn.ended" for record in records):
                    break
                await anyio.sleep(0.05)
        usage: Counter[str] = Counter()
        for record in records:
            used = as_object(record.get("usage"))
            usage.update({ours: used[its] for its, ours in _USAGE.items() if type(used.get(its)) is int})
            if record.get("reason") == "failed":
                reply["error"] = as_object(record.get("error")).get("message") or "its turn failed"
        return {"usage": dict(usage)} | reply

    def _journal(self, conversation: str) -> Path | None:
        found = (folder / conversation / "agents/main/wire.jsonl" for folder in self._home.glob("sessions/*"))
        return next(filter(os.path.isfile, found), None)


def _outcomes(journal: Path, start: int) -> list[Json]:
    with journal.open("rb") as file:
        file.seek(start)
        lines = (line for line in file if b'"turn.ended"' in line or b'"usage.record"' in line)
        records = [object_in(line.decode(errors="replace")) for line in lines]
    return [record for record in records if record.get("type") in ("turn.ended", "usage.record")]
