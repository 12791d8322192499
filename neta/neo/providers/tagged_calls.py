"""Finds tool calls that a model wrote as tags or as a patch, and notices one that is beyond reading."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from neta.base.text import outside_code
from neta.neo.base.messages import ToolUse, new_call_id
from neta.neo.base.schema import Json
from neta.neo.providers.loose_json import extent, read_arguments, scan
from neta.neo.providers.text_tool_calls import JSON_OPENING, STARTS_TRIED, is_announced, is_quoted, prose

UNREADABLE = (
    "Not run: your reply holds what looks like a tool call, but it cannot be read, or names no tool of yours. Make "
    "the call again, whole and in the form that you were given; or if it was no call, give your answer without it."
)
_NAME = r"[\w.:-]{1,80}"
_SPACE = r"(?:[\w｜|]{1,20}[:｜|])?"  # a tag's namespace
_OPENING = re.compile(
    rf"<{_SPACE}(?P<tag>function|invoke|tool_call|tool_use|tool)(?:=|\s+name=)[\"']?(?P<named>{_NAME})[\"']?\s*>"
    rf"|<tool_call>\s*(?P<keyed>{_NAME})\s*(?=<arg_key>|</tool_call>)"
    rf"|(?:\[TOOL_CALLS\]|<\|tool_call_begin\|>|<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?|\bto=(?=functions\.))"
    rf"\s*(?P<marked>{_NAME})[^{{]{{0,80}}(?=\{{)"
    r"|(?P<patch>^\*\*\* Begin Patch$)"
    rf"|<(?P<bare>{_NAME})>(?=\s*<\w+>)",
    re.MULTILINE,
)
_PARAMETER = (
    rf"\s*<{_SPACE}param(?:eter)?(?:=|\s+name=)[\"']?(?P<key>[\w.-]+)[\"']?[^>]*>"
    rf"(?P<value>.*?)</{_SPACE}param(?:eter)?>(?=\s*(?:<|\Z))"
)
_PAIR = r"\s*<arg_key>(?P<key>[^<]*)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>"
_ELEMENT = r"\s*<(?P<key>\w+)>(?P<value>.*?)</(?P=key)>"
_WRAPPER = re.compile(rf"</?{_SPACE}(?:tool|function)[_-]?(?:calls?|use|code)>|<[|｜]tool[^>]{{0,40}}>|\[TOOL_CALLS\]")
_JSON_START = re.compile(r'\{\s*["\'](?:tool|name)["\']\s*:\s*["\']([^"\']{1,80})["\']\s*,\s*["\'](\w+)')


def tagged_calls(text: str, known: Container[str], seen: Iterable[str] = ()) -> list[ToolUse]:
    """As with JSON, one that is quoted is no call. Nothing is ever completed: a call without its end has a fault."""
    text = _without_thought(text)
    calls: list[ToolUse] = []
    closing: list[ToolUse] = []
    position = prose_start = 0
    for _ in range(STARTS_TRIED):
        if not (opening := _OPENING.search(text, position)):
            break
        if (json_end := _end_of_json_around(text, position, opening.start())) is not None:
            position = json_end  # it is only text, such as that of a file which another call writes
            continue
        position = opening.end()
        if opening["bare"] and opening["bare"] not in known:
            continue
        name, arguments, end = _read(text, opening)
        before = _WRAPPER.sub("", text[prose_start : opening.start()])
        if is_quoted(before, text[opening.start() : end], seen):
            position = end
            continue
        if arguments is None:
            if _starts_a_call(text, opening.start(), before):
                return [ToolUse(new_call_id(), name, {}, UNREADABLE)]
            continue
        call = ToolUse(new_call_id(), name, arguments)
        position = prose_start = end
        fenced = text.count("```", 0, opening.start()) % 2
        if is_announced(before) or (calls and not prose(before)) or not (fenced or opening["bare"] or opening["patch"]):
            calls.append(call)
        elif not (opening["patch"] and fenced):  # a patch in a fence is there to be read
            closing = [call] if prose(before) else [*closing, call]
    return calls + ([] if prose(_WRAPPER.sub("", text[prose_start:])) else closing)


def _end_of_json_around(text: str, position: int, place: int) -> int | None:
    while start := re.compile(JSON_OPENING).search(text, position, place):
        if (position := extent(text, start.start())) > place:
            return position
    return None


def unreadable_call(text: str, known: Container[str], seen: Iterable[str] = ()) -> list[ToolUse]:
    """For a reply in which no call was found: one that goes back to the model, if it plainly tried to make one."""
    text = _without_thought(text)
    for start, name in _attempts(text, known):
        if not is_quoted(text[:start], text[start : start + 200], seen):
            return [ToolUse(new_call_id(), name, {}, UNREADABLE)]
    return []


def _attempts(text: str, known: Container[str]) -> Iterator[tuple[int, str]]:
    for tag in islice(_WRAPPER.finditer(outside_code(text)), STARTS_TRIED):
        if _starts_a_call(text, tag.start(), text[: tag.start()]):
            yield tag.start(), "call"
    if found := _JSON_START.search(text):
        before, whole = text[: found.start()], scan(text, found.start())
        shaped = found[2] in ("arguments", "parameters") or ("tool" in found[0][:10] and found[1] in known)
        if whole and not whole.completed:  # it names no tool that is known
            meant = not prose(before + text[whole.end :])
        else:
            meant = not prose(before) or is_announced(before)
        if shaped and meant:
            yield found.start(), found[1]


def _starts_a_call(text: str, start: int, before: str) -> bool:
    """And is not a tag that a sentence or a listing mentions."""
    if text.count("```", 0, start) % 2:
        return is_announced(before)
    line = _WRAPPER.sub("", text[:start].rpartition("\n")[2]).strip()
    return not line or line.endswith((".", ":", "!"))


def _without_thought(text: str) -> str:
    return re.sub(r"\A\s*<think>.*?(</think>|\Z)", "", text, flags=re.DOTALL)


def _read(text: str, opening: re.Match[str]) -> tuple[str, Json | None, int]:
    """The tool's name, the arguments if they are whole, and where the call ends."""
    start = opening.end()
    if opening["patch"]:
        end = re.compile(r"^\*\*\* End Patch", re.MULTILINE).search(text, start)
        return "apply_patch", end and {"patch": text[opening.start() : end.end()]}, end.end() if end else start
    name = opening["named"] or opening["keyed"] or opening["marked"] or opening["bare"]
    if text[start:].lstrip().startswith("{"):
        found = scan(text, text.index("{", start))
        if not found or found.completed:
            return name, None, start
        return name, read_arguments(text[start : found.end]), found.end
    closer = re.compile(rf"\s*</{_SPACE}(?:{re.escape(opening['tag'] or opening['bare'] or 'tool_call')}|tool_call)>")
    forms = [re.compile(form, re.DOTALL) for form in (_PARAMETER, _PAIR, _ELEMENT)]
    arguments: Json = {}
    while not (closed := closer.match(text, start)):
        if not (pair := next(filter(None, (form.match(text, start) for form in forms)), None)):
            return name, None, start
        key, value, start = pair["key"].strip(), pair["value"], pair.end()
        # The line ends next to the tags belong to the tags, but a file keeps its last one.
        if value.startswith("\n"):
            value = (
                value[1:]
                if key in ("content", "file_text") and not value.endswith("\n\n")
                else value[1:].removesuffix("\n")
            )
        arguments[key] = value
    return name, arguments, closed.end()
