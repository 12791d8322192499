"""OpenAI's Responses, with nothing stored on the server."""

import re
from collections.abc import Iterator

from neta.neo.base.messages import Message, TokenUsage, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers.errors import from_stream
from neta.neo.providers.wire import (
    Delta,
    DraftReply,
    Request,
    Target,
    Wire,
    function,
    present,
    safe_id,
    with_images_apart,
)

_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt")
_THINKS_UNASKED = r"gpt-([6-9]|\d\d)"


def body(target: Target, request: Request) -> Json:
    summaries = target.summaries and (target.effort or re.match(_THINKS_UNASKED, target.model))
    reasoning = present(effort="none" if target.thinking_off else target.effort, summary="auto" if summaries else None)
    return present(
        model=target.model,
        instructions=request.flat_system,
        input=[item for message in with_images_apart(request.messages) for item in _items(target, message)],
        tools=[{"type": "function", **function(tool), "strict": False} for tool in request.tools],
        stream=True,
        store=False,
        include=None if target.model.startswith(_WITHOUT_REASONING) else ["reasoning.encrypted_content"],
        reasoning=reasoning or None,
        max_output_tokens=target.config.max_output_tokens if target.provider.output_limit else None,
        prompt_cache_key=request.session[:64] if target.provider.cache_key and request.session else None,
    )


def _items(target: Target, message: Message) -> Iterator[Json]:
    if isinstance(message, ToolResult):
        yield {"type": "function_call_output", "call_id": safe_id(message.call_id), "output": message.text}
    elif isinstance(message, User):
        images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
        yield {"type": "message", "role": "user", "content": [{"type": "input_text", "text": message.text}, *images]}
    elif message.text or message.calls:
        kept = target.verbatim(message)
        yield from (item for item in kept if item["type"] == "reasoning")
        if message.text:
            phase = next((item["phase"] for item in kept if item["type"] == "message"), None)
            yield present(type="message", role="assistant", content=message.text, phase=phase)
        # A model may drop its reasoning if a call does not come back as it was sent.
        statuses = {item["call_id"]: item["status"] for item in kept if item["type"] == "function_call"}
        for call in message.calls:
            named = {"type": "function_call", "call_id": safe_id(call.id), "name": call.name}
            yield named | present(arguments=call.encoded, status=statuses.get(call.id))


def read(draft: DraftReply, event: Json) -> Iterator[Delta]:
    match event.get("type"):
        case "response.output_text.delta":
            yield from draft.say(event["delta"])
        case "response.refusal.delta":
            draft.held = "refusal"
            yield from draft.say(event["delta"])
        case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
            yield from draft.think(event["delta"])
        case "response.output_item.done":
            _take_item(draft, event["item"])
        case "response.completed" | "response.incomplete":
            _finish(draft, event["response"], event["type"] == "response.completed")
        case "response.failed":
            raise from_stream(event["response"].get("error") or "the response failed")
        case "error":
            raise from_stream(event)


def _take_item(draft: DraftReply, item: Json) -> None:
    if item["type"] == "function_call":
        draft.call(item.get("call_id"), item["name"], item.get("arguments"))
        if item.get("status"):
            draft.verbatim.append({key: item.get(key) for key in ("type", "call_id", "status")})
    elif item["type"] == "reasoning" and item.get("encrypted_content"):
        kept = {key: item[key] for key in ("type", "id", "encrypted_content") if key in item}
        draft.verbatim.append(kept | {"summary": item.get("summary") or []})
    elif item["type"] == "message" and item.get("phase"):
        draft.verbatim.append({"type": "message", "phase": item["phase"]})


def _finish(draft: DraftReply, response: Json, completed: bool) -> None:
    usage = response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    fresh = max(0, (usage.get("input_tokens") or 0) - cached - written)
    draft.usage = TokenUsage(fresh, usage.get("output_tokens") or 0, cached, written)
    if completed and response.get("status") != "incomplete":
        draft.finish = draft.held or "stop"
    else:
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        draft.finish = "refusal" if filtered else "length"


WIRE = Wire("/responses", body, read, history="input", takes_stops=False)
