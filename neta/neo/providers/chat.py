"""OpenAI's Chat Completions, as its many imitators speak it."""

import json
from collections.abc import Iterator

from neta.neo.base.messages import Message, TokenUsage, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers.errors import from_stream
from neta.neo.providers.wire import (
    NO_TEXT,
    OUT_OF_CONTEXT,
    Delta,
    DraftCall,
    DraftReply,
    Finish,
    Request,
    Target,
    Wire,
    function,
    present,
    safe_id,
    with_images_apart,
)

_FINISH: dict[str, Finish] = {"length": "length", "max_tokens": "length", "content_filter": "refusal"}


def body(target: Target, request: Request) -> Json:
    messages = [
        {"role": "system", "content": request.flat_system},
        *(_message(target, request, message) for message in with_images_apart(request.messages)),
    ]
    if request.cache_marks and target.model.startswith(target.provider.cache_marks_for):
        for message in (messages[0], messages[-1]):
            _mark_for_cache(message)
    effort = "none" if target.thinking_off else target.effort
    nested = target.provider.nested_reasoning
    return present(
        model=target.model,
        messages=messages,
        tools=[{"type": "function", "function": function(tool)} for tool in request.tools],
        stream=True,
        stream_options={"include_usage": True},
        stop=target.config.stop_sequences,
        max_tokens=target.config.max_output_tokens,
        reasoning={"effort": effort} if effort and nested else None,
        reasoning_effort=None if nested else effort,
    )


def _message(target: Target, request: Request, message: Message) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": safe_id(message.call_id), "content": message.text}
    if isinstance(message, User):
        images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
        return {
            "role": "user",
            "content": [{"type": "text", "text": message.text}, *images] if images else message.text,
        }
    if not message.calls:
        return {"role": "assistant", "content": message.text or NO_TEXT}
    echoed, signatures = target.verbatim(message) or ({}, {})
    if message.binding != request.binding and any(map(_is_bound, echoed.get("reasoning_details", ()))):
        echoed = {key: value for key, value in echoed.items() if key != "reasoning_details"}
    if "calls without reasoning" in target.without:
        echoed = {"reasoning_content": "", **echoed}
    calls = [
        {
            "id": safe_id(call.id),
            "type": "function",
            "function": {"name": call.name, "arguments": call.encoded},
            **signatures.get(str(position), {}),
        }
        for position, call in enumerate(message.calls)
    ]
    reply = {"role": "assistant", "content": message.text or None, "tool_calls": calls, **echoed}
    own = "reasoning_content" in echoed and message.source == target.source
    return reply | {"reasoning_content": message.thinking} if own else reply


def _is_bound(detail: Json) -> bool:
    """Claude's signature covers all that came before it. Gemini's does not, and must always go back."""
    form = str(detail.get("format"))
    return form.startswith("anthropic") or (bool(detail.get("signature")) and not form.startswith("google"))


def _mark_for_cache(message: Json) -> None:
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    if message["content"]:
        message["content"][-1]["cache_control"] = {"type": "ephemeral"}


def read(draft: DraftReply, event: Json) -> Iterator[Delta]:
    if usage := event.get("usage"):
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
        written = details.get("cache_write_tokens") or 0
        fresh = max(0, (usage.get("prompt_tokens") or 0) - cached - written)
        cost = usage.get("cost") if isinstance(usage.get("cost"), int | float) else None
        draft.usage = TokenUsage(fresh, usage.get("completion_tokens") or 0, cached, written, cost)
    for choice in (event.get("choices") or [])[:1]:
        delta = choice.get("delta") or choice.get("message") or {}  # some servers ignore `stream`
        yield from draft.think(delta.get("reasoning_content") or delta.get("reasoning"))
        yield from draft.say(delta.get("content") or delta.get("refusal"))
        _keep_reasoning(draft, delta)
        for fragment in delta.get("tool_calls") or []:
            _extend_calls(draft, fragment)
        if delta.get("refusal"):
            draft.held = "refusal"
        if (reason := choice.get("finish_reason")) == "error":
            raise from_stream(choice.get("error") or "the model failed in the middle of its reply")
        draft.out_of_context |= reason == OUT_OF_CONTEXT
        if reason and draft.finish != "length":
            draft.finish = draft.held or _FINISH.get(reason, "stop")


def _kept(draft: DraftReply) -> list[Json]:
    """What must be echoed: fields of the message, and fields of each call by its position."""
    draft.verbatim = draft.verbatim or [{}, {}]
    return draft.verbatim


def _keep_reasoning(draft: DraftReply, delta: Json) -> None:
    if delta.get("reasoning_content") is not None:
        _kept(draft)[0]["reasoning_content"] = ""  # the text itself is the message's `thinking`
    for piece in delta.get("reasoning_details") or []:
        details = _kept(draft)[0].setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        if field and (last.get("type"), last.get("index")) == (piece["type"], piece.get("index")):
            whole = (last.get(field) or "") + (piece.get(field) or "")
            last.update({key: value for key, value in piece.items() if value}, **{field: whole})
        else:
            details.append(dict(piece))


def _extend_calls(draft: DraftReply, fragment: Json) -> None:
    """A new id is a new call; else follow the index; else extend the latest call."""
    given, index, named = fragment.get("id") or "", fragment.get("index"), fragment.get("function") or {}
    matches = [call for call in draft.calls if given in ("", call.id) and index in (None, call.index)]
    call = matches[-1] if matches else None
    if call is None and draft.calls and not given and not named.get("name"):
        call = draft.calls[-1]
    if call is None or (named.get("name") and call.name and _is_whole(call)):
        draft.calls.append(call := DraftCall(given, index=index))
    call.name = call.name or named.get("name") or ""
    call.add(named.get("arguments"))
    if fragment.get("extra_content"):
        position = next(number for number, other in enumerate(draft.calls) if other is call)
        _kept(draft)[1][str(position)] = {"extra_content": fragment["extra_content"]}


def _is_whole(call: DraftCall) -> bool:
    """With no ids and one index, only finished arguments tell a second call from more of the first."""
    try:
        return not call.id and isinstance(json.loads("".join(call.pieces)), dict)
    except ValueError:
        return False


WIRE = Wire(
    "/chat/completions", body, read, leading=1, root=lambda base_url: base_url.removesuffix("/chat/completions")
)
