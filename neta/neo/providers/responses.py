"""OpenAI's Responses, with nothing stored on the server."""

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


def body(target: Target, request: Request) -> Json:
    reasoning = {"effort": target.effort, "summary": "auto"} if target.effort else None
    return present(
        model=target.model,
        instructions=request.flat_system,
        input=[item for message in with_images_apart(request.messages) for item in _items(target, message)],
        tools=[{"type": "function", **function(tool), "strict": False} for tool in request.tools],
        stream=True,
        store=False,
        include=None if target.model.startswith(_WITHOUT_REASONING) else ["reasoning.encrypted_content"],
        reasoning={"effort": "none"} if target.config.thinking is False else reasoning,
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
        for call in message.calls:
            yield {"type": "function_call", "call_id": safe_id(call.id), "name": call.name, "arguments": call.encoded}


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
    elif item["type"] == "reasoning" and item.get("encrypted_content"):
        kept = {key: item[key] for key in ("type", "id", "encrypted_content") if key in item}
        draft.verbatim.append(kept | {"summary": item.get("summary") or []})
    elif item["type"] == "message" and item.get("phase"):
        draft.verbatim.append({"type": "message", "phase": item["phase"]})


def _finish(draft: DraftReply, response: Json, completed: bool) -> None:
    usage = response.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    draft.usage = TokenUsage(max(0, (usage.get("input_tokens") or 0) - cached), usage.get("output_tokens") or 0, cached)
    if completed and response.get("status") != "incomplete":
        draft.finish = draft.held or "stop"
    else:
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        draft.finish = "refusal" if filtered else "length"


WIRE = Wire("/responses", body, read, history="input", takes_stops=False)
