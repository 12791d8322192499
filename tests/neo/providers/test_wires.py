"""Each adapter against its vendor's own types: the replies that we play, and the requests that Neo sends."""

import json
import random
from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter

from fixtures.canned import chat_delta, chat_text, document, ndjson, sse
from fixtures.neo import KEY
from neta.neo.base.events import Text, Thinking
from neta.neo.base.messages import Assistant, Image, ToolResult, ToolUse, User
from neta.neo.base.schema import as_data
from neta.neo.config.model import Config
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.client import WIRES
from neta.neo.providers.encoding import Encoder
from neta.neo.providers.wire import Block, Request, Target

PICTURE = Image("image/png", "aGk=")
READ = {"path": "README.md"}
FULL = {"images": [PICTURE], "thinking": True, "stop_sequences": ["HALT"], "max_output_tokens": 5000}


def conform(kind, value):
    """Unknown fields are faults, and the SDKs' lazily checked iterables are run to their end."""

    def exhaust(part):
        for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list | Iterator) else ():
            exhaust(inner)

    adapter = TypeAdapter(kind)
    exhaust(adapter.validate_python(value, extra="forbid"))


def said(played, kind=Text):
    return "".join(event.text for event in played.watcher.of(kind))


def anthropic_events(stop, *blocks):
    usage = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}
    return [*events, ending, {"type": "message_stop"}]


CLAUDE_CALLS = anthropic_events(
    "tool_use",
    (
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "hm"},
        {"type": "signature_delta", "signature": "sig"},
    ),
    ({"type": "redacted_thinking", "data": "secret"},),
    (
        {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"path": "RE'},
        {"type": "input_json_delta", "partial_json": 'ADME.md"}'},
    ),
    ({"type": "tool_use", "id": "toolu_2", "name": "list_files", "input": {}},),
)
CLAUDE_ENDS = anthropic_events("end_turn", ({"type": "text", "text": ""}, {"type": "text_delta", "text": "fine"}))


def gemini_event(*parts, finish="STOP"):
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 70, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    return {
        "candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}],
        "usageMetadata": usage,
    }


def responses_events(*items, text=""):
    details = {"cached_tokens": 70, "cache_write_tokens": 20}
    usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details}
    return [
        *([{"type": "response.output_text.delta", "delta": text}] if text else []),
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"status": "completed", "usage": usage}},
    ]


def test_chat_requests_fit_the_openai_sdk(turn_on, canned):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    call = {"index": 0, "id": "c1", "function": {"name": "read_file", "arguments": json.dumps(READ)}}
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 70}}
    server = canned(sse(chat_delta("stop", tool_calls=[call]), {"choices": [], "usage": usage}), chat_text("fine"))
    played = turn_on(server, **FULL)
    first, second = played.requests
    conform(CompletionCreateParamsStreaming, second.body)
    assert (first.path, first.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert first.headers["user-agent"].startswith("neo/")
    assert (first.body["stop"], first.body["reasoning_effort"]) == (["HALT"], "medium")
    assert first.body["messages"][1]["content"][1]["image_url"]["url"] == PICTURE.url
    assert second.body["messages"][-1] == {"role": "tool", "tool_call_id": "c1", "content": "hello"}
    assert as_data(played.outcome.spent[0].usage) == {
        "input": 30,
        "output": 5,
        "cache_read": 70,
        "cache_write": 0,
        "usd": None,
    }
    with pytest.raises(ValueError, match="tool_id"):
        conform(CompletionCreateParamsStreaming, second.body | {"messages": [{"role": "tool", "tool_id": "c1"}]})


def test_responses_requests_fit_the_openai_sdk_and_return_the_reasoning(turn_on, canned):
    from openai.types.responses import ResponseOutputItem
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "call_id": "c1", "name": "read_file", "arguments": json.dumps(READ)}
    call["status"] = "completed"
    conform(list[ResponseOutputItem], [reasoning, call])
    server = canned(
        sse(*responses_events(reasoning, call, text="Looking.")), sse(*responses_events(text="fine HALT no"))
    )
    played = turn_on(server, provider="openai", **FULL)
    body = played.requests[1].body
    conform(ResponseCreateParamsStreaming, body)
    assert played.requests[1].path == "/v1/responses" and body["store"] is False
    assert body["prompt_cache_key"] == played.session
    assert [item["type"] for item in body["input"]] == [
        "message",
        "reasoning",
        "message",
        "function_call",
        "function_call_output",
    ]
    assert (body["input"][1], body["input"][3]) == (reasoning, call)
    assert as_data(played.outcome.spent[0].usage).items() >= {"input": 10, "cache_read": 70, "cache_write": 20}.items()
    assert played.outcome.text == "fine "


def test_anthropic_requests_fit_its_sdk_and_replay_thinking_in_order(turn_on, canned):
    from anthropic.types import RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    conform(list[RawMessageStreamEvent], CLAUDE_CALLS + CLAUDE_ENDS)
    played = turn_on(canned(sse(*CLAUDE_CALLS), sse(*CLAUDE_ENDS)), provider="anthropic", **FULL)
    request = played.requests[1]
    conform(MessageCreateParamsStreaming, request.body)
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.body["thinking"] == {"type": "adaptive", "display": "summarized"}
    _, reply, results = request.body["messages"]
    assert reply["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "sig"},
        {"type": "redacted_thinking", "data": "secret"},
        {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": READ},
        {"type": "tool_use", "id": "toolu_2", "name": "list_files", "input": {}},
    ]
    assert [block["tool_use_id"] for block in results["content"]] == ["toolu_1", "toolu_2"]
    assert "cache_control" in request.body["system"][0] and "cache_control" in results["content"][-1]
    assert json.dumps(request.body).count("cache_control") <= 4
    assert (said(played, Thinking), said(played), played.outcome.spent[0].usage.tokens) == ("hm", "fine", 105)


def test_anthropic_thinking_survives_a_resume_but_not_a_changed_prompt(turn_on, canned, inside):
    server = canned(sse(*CLAUDE_CALLS), sse(*CLAUDE_ENDS))
    again = {"provider": "anthropic", "setup": {"resume": turn_on(server, provider="anthropic").session}}
    assert '"sig"' in json.dumps(turn_on(server, **again).requests[-1].body)
    (inside.repo / "AGENTS.md").write_text("A new rule.")
    body = json.dumps(turn_on(server, **again).requests[-1].body)
    assert "thinking" not in body and "toolu_2" in body


@pytest.mark.parametrize(
    ("model", "kind"),
    [("claude-haiku-4-5", "enabled"), ("claude-sonnet-4-20250514", "enabled"), ("claude-opus-4-7", "adaptive")],
)
def test_only_older_claude_models_get_a_thinking_budget(turn_on, canned, model, kind):
    played = turn_on(canned(sse(*CLAUDE_ENDS)), provider="anthropic", model=model, thinking=True)
    assert played.requests[0].body["thinking"]["type"] == kind


def test_gemini_requests_fit_its_sdk_and_keep_signatures(turn_on, canned):
    from google.genai import types

    signed = {"functionCall": {"id": "g1", "name": "read_file", "args": READ}, "thoughtSignature": "c2ln"}
    unsigned = {"functionCall": {"name": "list_files"}}
    event = gemini_event({"text": "hm", "thought": True}, signed, unsigned)
    types.GenerateContentResponse.model_validate(event)
    played = turn_on(canned(sse(event), sse(gemini_event({"text": "fine"}))), provider="gemini", **FULL)
    request = played.requests[1]
    conform(list[types.Content], [request.body["systemInstruction"], *request.body["contents"]])
    conform(list[types.Tool], request.body["tools"])
    conform(types.GenerationConfig, request.body["generationConfig"])
    assert request.path == "/v1/models/scripted:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == KEY
    _, reply, results = request.body["contents"]
    assert reply["parts"] == [signed, unsigned]
    assert [part["functionResponse"].get("id") for part in results["parts"]] == ["g1", None]
    assert (said(played, Thinking), said(played), played.outcome.spent[0].usage.output) == ("hm", "fine", 5)


def test_another_providers_history_reaches_gemini_without_its_reasoning(turn_on, canned):
    session = turn_on(canned(sse(*CLAUDE_CALLS), sse(*CLAUDE_ENDS)), provider="anthropic").session
    played = turn_on(canned(sse(gemini_event({"text": "ok"}))), provider="gemini", setup={"resume": session})
    first, second = played.requests[0].body["contents"][1]["parts"]
    assert first["thoughtSignature"] == "skip_thought_signature_validator" and second.keys() == {"functionCall"}


def test_ollama_requests_fit_its_sdk_and_set_the_context(turn_on, canned):
    from ollama import ChatResponse
    from ollama._types import ChatRequest

    calls = [{"function": {"name": "read_file", "arguments": READ}}] * 2
    events = [
        {"message": {"role": "assistant", "thinking": "hm", "tool_calls": calls}, "done": False},
        {"message": {"role": "assistant", "content": ""}, "done": True, "prompt_eval_count": 100, "eval_count": 5},
    ]
    conform(list[ChatResponse], events)
    ending = ndjson({"message": {"role": "assistant", "content": "fine"}, "done": True})
    played = turn_on(canned(ndjson(*events), ending), provider="ollama", context_tokens=9000, **FULL)
    request = played.requests[1]
    assert request.body["messages"][1].pop("images") == [PICTURE.data]  # the SDK wraps these in a class of its own
    # The SDK has no field for anyOf, which the server takes.
    tools = [tool for tool in request.body["tools"] if "anyOf" not in json.dumps(tool)]
    conform(ChatRequest, request.body | {"tools": tools})
    assert request.path == "/api/chat" and "authorization" not in request.headers
    assert request.body["options"] == {"num_ctx": 9000, "num_predict": 5000, "stop": ["HALT"]}
    assert request.body["messages"][-2:] == [{"role": "tool", "tool_name": "read_file", "content": "hello"}] * 2


def fragment(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


A, B = '{"path":"README.md"}', '{"path":"absent"}'


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment(A[:5], "read_file", id="a"), fragment(A[5:]), fragment(B, "read_file", id="b")],
        [
            fragment(A, "read_file", id="a", index=0),
            fragment(B[:5], "read_file", id="b", index=0),
            fragment(B[5:], index=0),
        ],
        [
            fragment("", "read_file", index=0),
            fragment("", "read_file", index=1),
            fragment(B, index=1),
            fragment(A, index=0),
        ],
        [fragment(A, "read_file", id="", index=0), fragment(B, "read_file", id="", index=0)],
        [fragment(A, "read_file", id="a", index=0), fragment(B, "read_file", id="a", index=1)],
        [
            fragment(A[:5], "read_file", id="a"),
            fragment(A[5:], "read_file", id="a"),
            fragment(json.loads(B), "read_file", id="b"),
        ],
    ],
    ids=["no-index", "always-zero", "interleaved", "no-ids", "one-id", "repeated-name-and-object"],
)
def test_chat_fragments_become_the_same_two_calls(turn_on, canned, fragments):
    stream = sse(*(chat_delta(tool_calls=[one]) for one in fragments), chat_delta("stop"))
    calls = turn_on(canned(stream, chat_text("ok"))).requests[1].body["messages"][2]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == [json.loads(A), json.loads(B)]
    assert len({call["id"] for call in calls if call["id"]}) == 2


@pytest.mark.parametrize("thought", ["", "hm"])
def test_reasoning_content_is_echoed_even_when_empty(turn_on, canned, thought):
    signature = {"google": {"thought_signature": "sig"}}
    call = fragment(A, "read_file", id="a", extra_content=signature)
    server = canned(sse(chat_delta("tool_calls", reasoning_content=thought, tool_calls=[call])), chat_text("ok"))
    reply = turn_on(server).requests[1].body["messages"][2]
    assert reply["reasoning_content"] == thought and reply["tool_calls"][0]["extra_content"] == signature


def test_openrouter_gets_its_reasoning_back_whole_and_reports_the_cost(turn_on, canned):
    pieces = [{"text": "h"}, {"text": "m"}, {"signature": "sig"}]
    stream = sse(
        *(chat_delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **piece}]) for piece in pieces),
        chat_delta("tool_calls", tool_calls=[fragment(A, "read_file", id="a")]),
        {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}},
    )
    played = turn_on(canned(stream, chat_text("ok")), provider="openrouter", model="anthropic/claude", thinking=True)
    body = played.requests[1].body
    assert body["messages"][2]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "hm", "signature": "sig"}
    ]
    assert body["reasoning"] == {"effort": "medium"} and json.dumps(body).count("cache_control") == 2
    assert played.outcome.spent[0].usage.usd == 0.25


@pytest.mark.parametrize(
    ("provider", "model", "path"),
    [
        ("opencode", "gpt-6", "/v1/responses"),
        ("opencode", "claude-opus-5", "/v1/messages"),
        ("opencode", "gemini-3", "/v1/models/gemini-3:streamGenerateContent?alt=sse"),
        ("opencode", "minimax-m3", "/v1/chat/completions"),
        ("opencode-go", "minimax-m3", "/v1/messages"),
        ("opencode-go", "minimax-m3.1-flash", "/v1/chat/completions"),
        ("opencode-go", "qwen3.8-max", "/v1/messages"),
        ("opencode", "qwen3.8-max", "/v1/chat/completions"),
        ("opencode", "muse-spark-1.3", "/v1/responses"),
    ],
)
def test_opencode_routes_by_model_and_its_refusal_is_passed_on(turn_on, canned, provider, model, path):
    refusal = document({"error": {"type": "FreeTierError", "message": "Only in our own client"}}, 403)
    played = turn_on(canned(refusal), provider=provider, model=model)
    (request,) = played.requests
    assert (request.path, request.headers["x-opencode-session"]) == (path, played.session)
    assert "Only in our own client" in played.outcome.problem and "OPENCODE_API_KEY" in played.outcome.problem


def test_a_server_that_ignores_streaming_still_works(turn_on, canned):
    whole = document({"choices": [{"message": {"content": "fine"}, "finish_reason": "stop"}]})
    assert turn_on(canned(whole)).outcome.text == "fine"


def test_with_no_model_named_the_first_listed_is_used(turn_on, canned):
    ending = ndjson({"message": {"content": "fine"}, "done": True})
    played = turn_on(canned(document({"models": [{"name": "small"}]}), ending), provider="ollama", model=None)
    assert (played.requests[0].path, played.requests[1].body["model"]) == ("/api/tags", "small")


def test_an_image_from_a_tool_follows_all_the_results(turn_on, canned, inside):
    (inside.repo / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    calls = [fragment('{"path":"a.png"}', "read_file", id="a"), fragment(A, "read_file", id="b")]
    messages = turn_on(canned(sse(chat_delta("stop", tool_calls=calls)), chat_text("ok"))).requests[1].body["messages"]
    assert [message["role"] for message in messages[3:]] == ["tool", "tool", "user"]
    assert messages[-1]["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def body_of(provider, model, *messages, binding=""):
    target = Target(PROVIDERS[provider], model, Config())
    return WIRES[target.provider.wire].body(target, Request([Block("system")], messages, binding=binding))


def test_images_of_a_failed_result_follow_all_the_results():
    reply = Assistant("", [ToolUse("a", "look", {}), ToolUse("b", "look", {})])
    results = ToolResult("a", "look", "no", True, [PICTURE]), ToolResult("b", "look", "yes")
    content = body_of("anthropic", "m", User("go"), reply, *results)["messages"][-1]["content"]
    assert [block["type"] for block in content] == ["tool_result", "tool_result", "image"]
    assert content[0]["is_error"] and content[0]["content"] == [{"type": "text", "text": "no"}]


def test_a_model_that_thinks_unasked_is_asked_for_the_text_and_no_other_is_made_to_think():
    assert body_of("anthropic", "claude-sonnet-5-6", User("go"))["thinking"]["display"] == "summarized"
    assert body_of("openai", "gpt-6.2-sol", User("go"))["reasoning"] == {"summary": "auto"}
    assert "includeThoughts" in json.dumps(body_of("gemini", "gemini-flash-latest", User("go")))
    assert "thinking" not in body_of("anthropic", "claude-opus-4-7", User("go"))
    assert "reasoning" not in body_of("openai", "gpt-4.1", User("go"))


@pytest.mark.parametrize(("form", "kept"), [("anthropic-claude-v1", False), ("google-gemini-v1", True)])
def test_reasoning_that_is_signed_for_another_prompt_does_not_go_to_openrouter(form, kept):
    details = [{"reasoning_details": [{"type": "reasoning.text", "signature": "sig", "format": form}]}, {}]
    reply = Assistant("", [ToolUse("a", "look", {})], "", "openrouter/m", details, "old")
    assert "reasoning_details" in body_of("openrouter", "m", reply, binding="old")["messages"][1]
    assert ("reasoning_details" in body_of("openrouter", "m", reply, binding="new")["messages"][1]) == kept


@pytest.mark.parametrize(("reason", "stop"), [("CONTINUATION", "max_tokens"), ("SAFETY", "refusal"), ("NEW", "error")])
def test_only_a_reason_that_declines_is_a_refusal(turn_on, canned, reason, stop):
    assert turn_on(canned(sse(gemini_event({"text": "half"}, finish=reason))), provider="gemini").outcome.stop == stop


def test_a_context_that_fills_during_a_reply_is_compacted_and_the_reply_is_paid_for(turn_on, canned):
    long = anthropic_events("end_turn", ({"type": "text", "text": "word " * 20_000},))
    session = turn_on(canned(sse(*long)), provider="anthropic").session
    full = anthropic_events("model_context_window_exceeded", ({"type": "text", "text": "half"},))
    played = turn_on(canned(sse(*full), sse(*CLAUDE_ENDS)), provider="anthropic", setup={"resume": session})
    assert (played.outcome.text, len(played.outcome.spent)) == ("fine", 3)
    assert "max_output_tokens" not in turn_on(canned(sse(*full)), provider="anthropic").outcome.problem


@pytest.mark.parametrize("name", ["chat", "responses", "anthropic", "gemini", "ollama"])
def test_a_request_encoded_in_steps_equals_one_encoded_whole(name):
    wire, chance, encoder = WIRES[name], random.Random(5), Encoder()
    target = Target(PROVIDERS["openrouter"], "anthropic/m", Config())
    history = [User("task")]
    for step in range(150):
        calls = [ToolUse(f"c{step}_{n}", "shell", {"command": "é"}) for n in range(chance.randrange(3))]
        history += [Assistant("aside")] * (chance.random() < 0.1) + [Assistant(chance.choice(["", "said"]), calls)]
        history += [ToolResult(call.id, "shell", "out", images=[PICTURE] * chance.randrange(2)) for call in calls]
        history += [User(f"note {step}")] * (chance.randrange(2) if calls else 1)
        if chance.random() < 0.1:
            history = [User(f"summary {step}"), *history[1:]] if chance.random() < 0.5 else [User("anew")]
        request = Request([Block("system", stable=True)], history)
        assert json.loads(encoder.encode(wire, target, request)) == wire.body(target, request)
