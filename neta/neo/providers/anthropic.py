"""Anthropic's Messages."""

import re
from collections.abc import Iterator

from neta.neo.base.messages import Assistant, Image, Message, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers.errors import from_stream
from neta.neo.providers.wire import (
    NO_TEXT,
    OUT_OF_CONTEXT,
    Delta,
    DraftReply,
    Finish,
    Request,
    Target,
    Wire,
    joined,
    present,
    safe_id,
)

OUTPUT_TOKENS = 32_000
_CACHE = {"cache_control": {"type": "ephemeral"}}
_FINISH: dict[str, Finish] = {"max_tokens": "length", "refusal": "refusal"}
_COUNTERS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
}
# Models up to 4.5 take a budget; later ones choose for themselves, and refuse one.
_TAKES_BUDGET = r"claude-3|claude-\w+-4([-.][015])?(-\d{8})?$"
_THINKS_UNASKED = r"claude-[a-z]+-([5-9]|\d\d)\b"
_BUDGETS = {"low": 2048, "medium": 8192, "high": 24_000}


def body(target: Target, request: Request) -> Json:
    system: list[Json] = [{"type": "text", "text": block.text} for block in request.system]
    messages = joined((_turn(target, request, message) for message in request.messages), "content")
    for message in messages:
        if message["role"] == "user":
            message["content"].sort(key=lambda block: block["type"] != "tool_result")  # results must come first
    if stable := sum(block.stable for block in request.system):
        system[stable - 1] |= _CACHE
    # The newest message, and the one that ended the previous request: that one is a hit however long the step was.
    for message in messages[-3::2] if request.cache_marks else ():
        message["content"][-1] = message["content"][-1] | _CACHE
    limit = target.config.max_output_tokens or OUTPUT_TOKENS
    return present(
        model=target.model,
        max_tokens=limit,
        system=system,
        messages=messages,
        tools=[
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in request.tools
        ],
        stream=True,
        stop_sequences=target.config.stop_sequences,
        **_thinking(target, limit),
    )


def _thinking(target: Target, limit: int) -> Json:
    adaptive = present(type="adaptive", display="summarized" if target.summaries else None)
    if target.thinking_off:
        return {"thinking": {"type": "disabled"}}
    if target.effort is None:
        return {"thinking": adaptive} if target.summaries and re.match(_THINKS_UNASKED, target.model) else {}
    if re.match(_TAKES_BUDGET, target.model):
        return {"thinking": {"type": "enabled", "budget_tokens": max(1024, min(_BUDGETS[target.effort], limit - 1))}}
    return {"thinking": adaptive, "output_config": {"effort": target.effort}}


def _turn(target: Target, request: Request, message: Message) -> tuple[str, list[Json]]:
    if isinstance(message, User):
        return "user", [*map(_image, message.images), _text(message.text)]
    if isinstance(message, ToolResult):
        text, images = _text(message.text), list(map(_image, message.images))
        result = {"type": "tool_result", "tool_use_id": safe_id(message.call_id)}
        if message.failed:  # an error holds only text
            return "user", [result | {"content": [text], "is_error": True}, *images]
        return "user", [result | {"content": [text, *images]}]
    # A signature covers all that came before it, so thinking is dropped once any of that has changed.
    return "assistant", _blocks(message, target.verbatim(message) if message.binding == request.binding else [])


def _blocks(message: Assistant, layout: list[Json]) -> list[Json]:
    calls = [
        {"type": "tool_use", "id": safe_id(one.id), "name": one.name, "input": one.arguments} for one in message.calls
    ]
    if not layout:
        return [_text(message.text), *calls] if message.text.strip() or not calls else calls
    remaining = iter(calls)
    return [
        next(remaining) if block["type"] == "tool_use" else block
        for block in layout
        if block["type"] != "text" or block["text"].strip()
    ]


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else NO_TEXT}


def _image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def read(draft: DraftReply, event: Json) -> Iterator[Delta]:
    match event.get("type"):
        case "message_start":
            _count(draft, event["message"])
        case "content_block_start":
            yield from _open_block(draft, event["content_block"])
        case "content_block_delta":
            yield from _extend_block(draft, event["delta"])
        case "message_delta":
            _count(draft, event)
            draft.held = _FINISH.get(event["delta"].get("stop_reason"), "stop")
            draft.out_of_context = event["delta"].get("stop_reason") == OUT_OF_CONTEXT
        case "message_stop":
            draft.finish = draft.held
            thought = any("thinking" in block["type"] for block in draft.verbatim)
            if not thought or draft.finish != "stop":  # a cut-off block has no signature
                draft.verbatim = []
        case "error":
            raise from_stream(event.get("error"))


def _open_block(draft: DraftReply, block: Json) -> Iterator[Delta]:
    if block["type"] == "tool_use":
        draft.call(block.get("id"), block["name"], block.get("input"))
    draft.verbatim.append({"type": "tool_use"} if block["type"] == "tool_use" else dict(block))
    yield from draft.say(block.get("text"))
    yield from draft.think(block.get("thinking"))


def _extend_block(draft: DraftReply, delta: Json) -> Iterator[Delta]:
    if delta["type"] == "input_json_delta":
        draft.calls[-1].add(delta["partial_json"])
    for field in ("text", "thinking", "signature"):
        if field in delta:
            draft.verbatim[-1][field] = (draft.verbatim[-1].get(field) or "") + delta[field]
    yield from draft.say(delta.get("text"))
    yield from draft.think(delta.get("thinking"))


def _count(draft: DraftReply, holder: Json) -> None:
    for theirs, ours in _COUNTERS.items():
        if number := (holder.get("usage") or {}).get(theirs):
            setattr(draft.usage, ours, int(number))


WIRE = Wire(
    "/messages",
    body,
    read,
    key_headers=lambda key: {"x-api-key": key},
    headers={"anthropic-version": "2023-06-01"},
    root=lambda base_url: base_url.removesuffix("/v1") + "/v1",
    models_path="/models?limit=1000",
)
