"""Google's Gemini."""

import re
from collections.abc import Iterator

from neta.neo.base.messages import Assistant, Message, TokenUsage, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers.errors import ProviderError
from neta.neo.providers.wire import (
    NO_TEXT,
    Delta,
    DraftReply,
    Finish,
    Request,
    Target,
    Wire,
    joined,
    present,
    with_images_apart,
)

UNSIGNED = "skip_thought_signature_validator"  # stands in for the signature on another model's call
_BUDGETS = {"low": 2048, "medium": 8192, "high": 24_000}
_THINKS_UNASKED = r"gemini-(2\.5|[3-9]|\d\d|.*latest)"
_FINISH: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_DECLINED = r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|LANGUAGE"


def body(target: Target, request: Request) -> Json:
    declarations = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
        for tool in request.tools
    ]
    settings = present(
        stopSequences=target.config.stop_sequences,
        maxOutputTokens=target.config.max_output_tokens,
        thinkingConfig=_thinking(target),
    )
    theirs: set[str] = set()
    return present(
        systemInstruction={"parts": [{"text": block.text} for block in request.system]},
        contents=joined((_turn(target, message, theirs) for message in with_images_apart(request.messages)), "parts"),
        tools=[{"functionDeclarations": declarations}] if declarations else None,
        generationConfig=settings or None,
    )


def _thinking(target: Target) -> Json | None:
    by_budget = target.model.startswith("gemini-2")
    shown = {"includeThoughts": True} if target.summaries else {}
    if target.thinking_off:
        return {"thinkingBudget": 0} if by_budget else {"thinkingLevel": "LOW"}
    if target.effort is None:
        return shown if shown and re.match(_THINKS_UNASKED, target.model) else None
    amount = {"thinkingBudget": _BUDGETS[target.effort]} if by_budget else {"thinkingLevel": target.effort.upper()}
    return {**shown, **amount}


def _turn(target: Target, message: Message, theirs: set[str]) -> tuple[str, list[Json]]:
    """`theirs` collects the ids that Gemini gave, which alone are echoed."""
    if isinstance(message, User):
        images = [{"inlineData": {"mimeType": image.media_type, "data": image.data}} for image in message.images]
        return "user", [*images, {"text": message.text or NO_TEXT}]
    if isinstance(message, ToolResult):
        answer = {"error" if message.failed else "output": message.text}
        echoed = message.call_id if message.call_id in theirs else None
        return "user", [{"functionResponse": present(id=echoed, name=message.name, response=answer)}]
    parts = target.verbatim(message)
    theirs.update(part["functionCall"].get("id") for part in parts if "functionCall" in part)
    return "model", parts or _rebuilt(message)


def _rebuilt(message: Assistant) -> list[Json]:
    calls: list[Json] = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in message.calls]
    if calls:
        calls[0]["thoughtSignature"] = UNSIGNED
    return [{"text": message.text or NO_TEXT}, *calls] if message.text or not calls else calls


def read(draft: DraftReply, event: Json) -> Iterator[Delta]:
    if usage := event.get("usageMetadata"):
        cached = usage.get("cachedContentTokenCount", 0)
        output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        draft.usage = TokenUsage(max(0, usage.get("promptTokenCount", 0) - cached), output, cached)
    if (event.get("promptFeedback") or {}).get("blockReason"):
        draft.finish = "refusal"
    for candidate in (event.get("candidates") or [])[:1]:
        for part in (candidate.get("content") or {}).get("parts") or []:
            yield from (draft.think if part.get("thought") else draft.say)(part.get("text"))
            if call := part.get("functionCall"):
                draft.call(call.get("id"), call["name"], call.get("args"))
            _keep(draft.verbatim, part)
        if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
            if reason not in _FINISH and not re.search(_DECLINED, reason):
                raise ProviderError("server_error", f"The model's reply ended with {reason}.", retry=True)
            draft.finish = _FINISH.get(reason, "refusal")


def _keep(parts: list[Json], part: Json) -> None:
    """Signed parts go back exactly as they came. Plain text is joined, and unsigned thoughts are dropped."""
    if part.keys() == {"text"} and parts and parts[-1].keys() == {"text"}:
        parts[-1] = {"text": parts[-1]["text"] + part["text"]}
    elif "thoughtSignature" in part or not (part.get("thought") or part == {"text": ""}):
        parts.append(part)


def _models(document: Json) -> list[str]:
    return [
        entry["name"].removeprefix("models/")
        for entry in document["models"]
        if "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])
    ]


WIRE = Wire(
    "/models/{model}:streamGenerateContent?alt=sse",
    body,
    read,
    history="contents",
    key_headers=lambda key: {"x-goog-api-key": key},
    root=lambda base_url: base_url + "/v1beta" if base_url.count("/") == 2 else base_url,
    models_path="/models?pageSize=1000",
    models=_models,
)
