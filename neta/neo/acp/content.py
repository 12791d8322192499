"""Translates between ACP's JSON and Neo's messages."""

from collections.abc import Iterator, Sequence

from neta.acp.peer import AUTH_REQUIRED, INTERNAL_ERROR, INVALID_PARAMS, RpcError, as_object
from neta.base.text import clip, one_line
from neta.neo.base.actions import Action
from neta.neo.base.messages import Assistant, Image, Message, ToolResult, ToolUse, paired
from neta.neo.base.schema import Json
from neta.neo.config.model import McpServer
from neta.neo.config.servers import read_server
from neta.neo.core.outcome import TurnOutcome
from neta.neo.providers.prices import total

DIFF_LIMIT = 1 << 20
_STOP_REASONS = {
    "done": "end_turn",
    "empty": "end_turn",
    "cancelled": "cancelled",
    "max_tokens": "max_tokens",
    "max_tool_rounds": "max_turn_requests",
    "refusal": "refusal",
}


def read_prompt(blocks: object) -> tuple[str, list[Image]]:
    texts, images = [], []
    for block in map(as_object, blocks if isinstance(blocks, list) else []):
        resource = as_object(block.get("resource"))
        match block.get("type"):
            case "text":
                texts.append(str(block.get("text", "")))
            case "image":
                images.append(Image(str(block.get("mimeType")), str(block.get("data"))))
            case "resource_link":
                texts.append(f"[{block.get('name')}]({block.get('uri')})")
            case "resource" if "text" in resource:
                texts.append(f'<file uri="{resource.get("uri")}">\n{resource["text"]}\n</file>')
            case "resource" if str(resource.get("mimeType")).startswith("image/"):
                images.append(Image(resource["mimeType"], str(resource.get("blob"))))
            case other:
                raise RpcError(INVALID_PARAMS, f"Neo takes text, images and text resources, not this {other}.")
    if not images and not "".join(texts).strip():
        raise RpcError(INVALID_PARAMS, "The prompt is empty. Send a list of content blocks.")
    return "\n\n".join(texts), images


def read_servers(entries: object) -> list[McpServer]:
    def entry_of(given: Json) -> Json:
        """ACP lists variables and headers as pairs."""
        pairs = {key: given[key] for key in ("env", "headers") if isinstance(given.get(key), list)}
        maps = {key: {one.get("name"): one.get("value") for one in map(as_object, pairs[key])} for key in pairs}
        return {key: value for key, value in (given | maps).items() if value is not None and key != "_meta"}

    return [read_server(entry_of(as_object(entry))) for entry in (entries if isinstance(entries, list) else [])]


def prompt_reply(outcome: TurnOutcome) -> Json:
    """Raises the error reply for a turn that failed."""
    counted = total(outcome.spent)
    usage = {
        "totalTokens": counted.tokens,
        "inputTokens": counted.input,
        "outputTokens": counted.output,
        "cachedReadTokens": counted.cache_read,
        "cachedWriteTokens": counted.cache_write,
    }
    known = {"usage": usage} if counted.tokens else {}
    if outcome.stop in _STOP_REASONS:
        return {"stopReason": _STOP_REASONS[outcome.stop], **known}
    kind = outcome.error.kind if outcome.error else outcome.stop
    raise RpcError(AUTH_REQUIRED if kind == "auth" else INTERNAL_ERROR, outcome.problem, {"errorKind": kind, **known})


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "content": {"type": "text", "text": text}}


def tool_call(call: ToolUse, action: Action | None) -> Json:
    described: Json = {"toolCallId": call.id, "title": call.name, "kind": "other", "rawInput": call.arguments}
    if action is None:
        return described
    described |= {"title": clip(action.title, 4000), "kind": action.kind}
    if action.path:
        described["locations"] = [{"path": str(action.path)}]
    if (diff := action.diff) and len(diff.old or "") + len(diff.new) < DIFF_LIMIT:
        described["content"] = [{"type": "diff", "path": str(diff.path), "oldText": diff.old, "newText": diff.new}]
    return described


def tool_result(call_id: str, result: ToolResult, keep_content: bool = False) -> Json:
    update: Json = {
        "sessionUpdate": "tool_call_update",
        "toolCallId": call_id,
        "status": "failed" if result.failed else "completed",
    }
    content = [{"type": "content", "content": {"type": "text", "text": result.text}}]
    return update if keep_content else update | {"content": content}


def replay(transcript: Sequence[Message]) -> Iterator[Json]:
    for message in paired(transcript):
        if isinstance(message, ToolResult):
            yield tool_result(message.call_id, message)
        elif isinstance(message, Assistant):
            if message.text:
                yield chunk("agent_message", message.text)
            for call in message.calls:
                title = one_line(" ".join([call.name, *map(str, list(call.arguments.values())[:1])]))
                yield {"sessionUpdate": "tool_call", **tool_call(call, None), "title": title}
        elif message.kind == "prompt":
            yield chunk("user_message", message.text)
