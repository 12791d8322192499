"""Ollama's own format, which alone can set the size of the context."""

from collections.abc import Iterator

from neta.neo.base.messages import Message, TokenUsage, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers.catalog import context_tokens
from neta.neo.providers.wire import (
    Delta,
    DraftReply,
    Request,
    Target,
    Wire,
    function,
    present,
    with_images_apart,
)


def body(target: Target, request: Request) -> Json:
    config = target.config
    options = present(
        num_ctx=context_tokens(config) if target.provider.sets_context else None,
        num_predict=config.max_output_tokens,
        stop=config.stop_sequences,
    )
    return present(
        model=target.model,
        messages=[
            {"role": "system", "content": request.flat_system},
            *(_message(target, message) for message in with_images_apart(request.messages)),
        ],
        tools=[{"type": "function", "function": function(tool)} for tool in request.tools],
        stream=True,
        think=_thinking(target),
        options=options or None,
    )


def _thinking(target: Target) -> bool | str | None:
    if target.effort is None:
        return False if target.thinking_off else None
    return target.effort if target.config.reasoning_effort or not target.config.thinking else True


def _message(target: Target, message: Message) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_name": message.name, "content": message.text}
    if isinstance(message, User):
        return present(role="user", content=message.text, images=[image.data for image in message.images])
    calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in message.calls]
    thinking = message.thinking if calls and message.source == target.source else ""
    return present(role="assistant", content=message.text, tool_calls=calls, thinking=thinking or None)


def read(draft: DraftReply, event: Json) -> Iterator[Delta]:
    message = event.get("message") or {}
    yield from draft.think(message.get("thinking"))
    yield from draft.say(message.get("content"))
    for call in message.get("tool_calls") or []:
        draft.call(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
    if event.get("done"):
        draft.usage = TokenUsage(event.get("prompt_eval_count") or 0, event.get("eval_count") or 0)
        draft.finish = "length" if event.get("done_reason") == "length" else "stop"


WIRE = Wire(
    "/api/chat",
    body,
    read,
    leading=1,
    root=lambda base_url: base_url.removesuffix("/v1").removesuffix("/api"),
    models_path="/api/tags",
    models=lambda document: [entry.get("name") or entry["model"] for entry in document["models"]],
)
