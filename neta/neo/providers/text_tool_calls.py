"""Finds tool calls that a model wrote as text, and tells them from JSON that an answer merely quotes."""

import json
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

from neta.neo.base.messages import ToolUse, new_call_id
from neta.neo.providers.loose_json import read_arguments, scan
from neta.neo.providers.wire import Offered

STARTS_TRIED = 200
JSON_OPENING = r'\{\s*["“”‘]|\[\s*\{'
_FENCE_OR_TAG = r"(?:```|~~~)[\w-]*|</?[\w:|-]+>"
_CALL_TAG = r"<(?:tool|function)[_-]?(?:calls?|use)?>\s*(?:```\w*\s*)?\Z"
# Not where the word is a name, as in src/example.py or "the examples folder".
_EXAMPLE = r"(?<![\w/.`-])(examples?|e\.g|for instance|sample|like (this|so))\b(?![./-]\w|/| (folder|directory|file))"
_DECLINING = r"\b(do not|don['’]t|never|won['’]t|will not|would not)\b"
_TEACHING = r"\b(show|explain|illustrate|demonstrate|describe|quote|how|if)\b"
_DESCRIBING = r"\b(such as|looks? like|would|could|format|syntax|shape|contains?|says|you can)\b"
_INTENDING = r"\b(let me|let's|I['’]ll|I will|I need|I['’]m going|I would like|I['’]d like)\b"
_ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")


def written_calls(text: str, known: Container[str], seen: Iterable[str] = (), complete: bool = True) -> list[ToolUse]:
    """The calls that `text` makes.

    JSON is a call when it names a tool and stands in a call tag, is announced, or ends the reply; but never when it is
    introduced as an example or repeated from `seen`, the results that the model has just read. With `complete` off, a
    call that lacks its end is not finished for it.
    """
    if "{" not in text:
        return []
    text = re.sub(r"\A\s*<think>.*?(</think>|\Z)", "", text, flags=re.DOTALL)
    tagged: list[ToolUse] = []
    closing: list[ToolUse] = []
    starts, position, prose_start = re.compile(JSON_OPENING), 0, 0
    announced = False  # which covers each call of a series
    for _ in range(STARTS_TRIED):
        if not (start := starts.search(text, position)):
            break
        found = scan(text, start.start())
        position = found.end if found else start.end()
        if not found or (found.completed and not complete):
            continue
        before, source = text[prose_start : start.start()], text[start.start() : found.end]
        in_tag = re.search(_CALL_TAG, before[-80:]) is not None
        calls = _calls(found.value, None if in_tag else known)
        if not calls or is_quoted(before, source, seen):
            continue
        if found.completed and prose(text[found.end :]) and not text[found.end :].lstrip().startswith("</"):
            continue  # it broke off at something that is not JSON; what was read is not the whole call
        prose_start = found.end
        announced = is_announced(before) if prose(before) else announced
        if in_tag or announced:
            tagged += calls
        else:
            closing = calls if prose(before) else closing + calls
    return tagged + ([] if prose(text[prose_start:]) else closing)


def instructions(tools: Sequence[Offered]) -> str:
    """For a model that cannot be given tools natively."""
    listed = (f"- {tool.name}: {tool.description} {json.dumps(tool.schema['properties'])}" for tool in tools)
    return "\n".join(
        [
            '# Tools\nTo use a tool, end your reply with {"tool": "NAME", "arguments": {...}} and wait for the result.',
            *listed,
        ]
    )


def prose(text: str) -> str:
    return re.sub(_FENCE_OR_TAG, "", text).strip(" \t\r\n,;.")


def is_quoted(before: str, source: str, seen: Iterable[str]) -> bool:
    line = before.rpartition("\n")[2]
    if line.replace("```", "").count("`") % 2 or line.lstrip().startswith(">"):
        return True
    if not (sentence := _last_sentence(before)):
        return False
    declining, intending = _last_cue(_DECLINING, sentence), _last_cue(_INTENDING, sentence)
    if declining > intending or _last_cue(_EXAMPLE, sentence) or (_last_cue(_DESCRIBING, sentence) and not intending):
        return True
    squeezed = "".join(source.split())
    return any(squeezed in "".join(one.split()) for one in seen)


def is_announced(before: str) -> bool:
    """The model says that it is about to do this, and not that it is about to show how."""
    sentence = _last_sentence(before)
    return bool(_last_cue(_INTENDING, sentence)) and not _last_cue(f"{_TEACHING}|{_DESCRIBING}", sentence)


def _last_sentence(before: str) -> str:
    return re.split(r"(?<=[.!?])(?<!e\.g\.)\s+|\n\n", prose(before)[-400:])[-1]


def _last_cue(cue: str, sentence: str) -> int:
    """Where it ends; 0 if it is not there."""
    return max((found.end() for found in re.finditer(cue, sentence, re.I)), default=0)


def _calls(value: Any, known: Container[str] | None) -> list[ToolUse]:
    """All of them or none. With `known` None the intent is beyond doubt, and a wrong name goes back to the model."""
    if isinstance(value, dict) and "tool" not in value:
        if value.get("type") == "tool_calls":
            known = None
        value = value.get("calls") or value.get("tool_calls") or value
    calls = [_call(entry) for entry in (value if isinstance(value, list) else [value])]
    whole = [call for call in calls if call and (known is None or call.name in known)]
    return whole if len(whole) == len(calls) else []


def _call(entry: Any) -> ToolUse | None:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
    if not isinstance(entry, dict):
        return None
    key = "tool" if "tool" in entry else "name"
    name = entry.get(key)
    rest = {field: value for field, value in entry.items() if field != key and (field, value) != ("type", "tool_call")}
    if not isinstance(name, str):
        return None
    for holder in _ARGUMENT_KEYS:
        held = rest.get(holder)
        arguments = read_arguments(held) if holder == "arguments" and isinstance(held, str) else held
        if isinstance(arguments, dict) and rest.keys() <= {holder, "id", "type"}:
            return ToolUse(new_call_id(), name, arguments)
    return ToolUse(new_call_id(), name, rest) if key == "tool" else None
