"""Turns the updates of one turn into a transcript, a report and a running cost."""

import math
from collections.abc import Callable
from pathlib import Path

from neta.acp.calls import ToolCall, unified_diff
from neta.acp.client import objects
from neta.acp.peer import Json, as_object
from neta.backends.backend import Backend
from neta.base.text import clip, one_line
from neta.confine.notes import note_refused_call
from neta.hub.running.controls import Controls
from neta.store.records import Kind

TURN_LIMIT = 64_000_000  # characters of output in one turn
DETAIL_LIMIT = 4000  # of one command, diff or plan
OUTPUT_LIMIT = 600  # of what one tool answered
_PLAN_MARKS = {"completed": "x", "in_progress": ">"}
OnCall = Callable[[str, ToolCall], None]


class Recorder:
    def __init__(
        self,
        add: Callable[[Kind, str], None],
        backend: Backend,
        controls: Controls,
        on_call: OnCall,
        refusals_folder: Path | None = None,
    ) -> None:
        """`add` takes the transcript's entries. A writer's refusals are also noted for its report."""
        self._refusals_folder = refusals_folder
        self._add, self._backend, self._controls = add, backend, controls
        self._on_call = on_call
        self._said: list[str] = []
        self._size = 0
        self._shown: dict[str, set[str]] = {}  # of each open call, the parts that are in the transcript
        self.active = False
        self.used_tools = False
        self.refusal = ""
        self.spoke_since_refusal = False
        self.context_tokens = 0
        self.cost: float | None = None  # the conversation's, so far

    @property
    def text(self) -> str:
        return "".join(self._said).strip()

    @property
    def flooded(self) -> bool:
        return self._size > TURN_LIMIT

    def updated(self, update: Json) -> None:
        self._hear()
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                if self._write(Kind.TEXT, text := _text(update.get("content"))):
                    self._said.append(text)
                    self.spoke_since_refusal |= bool(text.strip())
            case "agent_thought_chunk":
                self._write(Kind.THOUGHT, _text(update.get("content")))
            case "plan":
                steps = objects(update.get("entries"))
                lines = (f"[{_PLAN_MARKS.get(str(s.get('status')), ' ')}] {s.get('content')}" for s in steps)
                self._write(Kind.PLAN, clip("\n".join(lines), DETAIL_LIMIT))
            case "notice":
                remark = ": ".join(str(update[part]) for part in ("title", "description") if update.get(part))
                self._write(Kind.HOST, one_line(remark, OUTPUT_LIMIT))
            case "usage_update":
                self._note_usage(update)

    def called(self, call_id: str, call: ToolCall, update: Json) -> None:
        self._hear()
        self._on_call(call_id, call)
        self.used_tools = True
        if self._said and self._said[-1] != "\n\n":
            self._said.append("\n\n")
        shown = self._shown.pop(call_id, set())
        # A call often arrives bare, with its command or path in a later update.
        if "call" not in shown and (
            call.input or call.diffs or call.status != "pending" or call.kind not in ("execute", "edit")
        ):
            shown.add("call")
            self._write(Kind.TOOL, clip(f"$ {call.command}" if call.command else _title(call), DETAIL_LIMIT))
        contents = objects(update.get("content"))
        if "diff" not in shown and call.diffs:
            shown.add("diff")
            self._write(Kind.DIFF, clip("\n".join(map(_diff, call.diffs)), DETAIL_LIMIT))
        if call.finished:
            answer = "\n".join(_text(part.get("content")) for part in contents).strip() or call.output.strip()
            failed = "failed" if call.status == "failed" else ""
            if failed or call.kind == "execute":
                self._write(Kind.OUTPUT, clip(": ".join(filter(None, (failed, answer))), OUTPUT_LIMIT))
        elif len(self._shown) < 1000:
            self._shown[call_id] = shown
        self._controls.poked.fire()

    def refused(self, call: ToolCall, reason: str) -> None:
        self.refusal, self.spoke_since_refusal = reason, False
        if self._refusals_folder:
            note_refused_call(self._refusals_folder, call.command or call.title or call.kind, reason)
        self._write(Kind.HOST, f"refused {one_line(call.command or _title(call))}: {reason}")

    def noise(self, text: str) -> None:
        self._write(Kind.HOST, f"not a protocol message: {text}")

    def _hear(self) -> None:
        self._controls.heard()
        if not self.active:
            self.active = True
            self._controls.poked.fire()

    def _write(self, kind: Kind, text: str) -> bool:
        self._size += len(text)
        if self.flooded:
            self._controls.poked.fire()
        elif text:
            self._add(kind, text)
        return bool(text) and not self.flooded

    def _note_usage(self, update: Json) -> None:
        used, cost = update.get("used"), as_object(update.get("cost"))
        amount = cost.get("amount")
        if type(used) is int and 0 < used < 1 << 40:
            self.context_tokens = used
        if isinstance(amount, int | float) and 0 <= amount < math.inf and cost.get("currency", "USD") == "USD":
            self.cost = None if amount == 0 and self._backend.profile.unpriced_costs_zero else amount
        self._controls.poked.fire()


def _text(content: object) -> str:
    text = as_object(content).get("text")
    return text if isinstance(text, str) else ""


def _title(call: ToolCall) -> str:
    title = call.title or call.kind
    subject = next((v for k, v in call.input.items() if isinstance(v, str) and "path" in k.lower()), "")
    return title if subject.rpartition("/")[2] in title else f"{title} {subject}"


def _diff(part: Json) -> str:
    old, new = (str(part.get(key) or "")[:200_000] for key in ("oldText", "newText"))
    return unified_diff(str(part.get("path", "")), old, new, 2000)
