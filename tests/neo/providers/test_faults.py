import random
import time
from email.utils import formatdate
from itertools import pairwise, repeat

import pytest

from fixtures.canned import Reply, chat_delta, chat_text, document, ndjson, sse
from fixtures.neo import KEY
from neta.neo.base.events import Retrying
from neta.neo.base.messages import Spend, TokenUsage
from neta.neo.config.model import Config
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.errors import from_response, from_stream
from neta.neo.providers.http import Frames
from neta.neo.providers.patience import Patience
from neta.neo.providers.prices import as_json, is_priced, total

WRITE = {"id": "a", "function": {"name": "write_file", "arguments": '{"path": "a", "content": "x"}'}}


def failure(status, message, **headers):
    return document({"error": {"message": message}}, status, **headers)


@pytest.mark.parametrize(
    ("status", "text", "kind", "retried"),
    [
        (400, "prompt is too long: 9 tokens", "overflow", False),
        (413, "request_too_large", "overflow", False),
        (400, "The input token count (9) exceeds the maximum", "overflow", False),
        (500, "the request exceeds the available context size", "overflow", False),
        (429, "Rate limit: maximum context length per minute", "rate_limit", True),
        (429, "insufficient_quota", "rate_limit", False),
        (400, "tokens to keep from the initial prompt is greater than the context length", "overflow", False),
        (400, "This model's maximum prompt length is 9 but the request contains 10 tokens", "overflow", False),
        (400, "Range of input length should be [1, 9]", "overflow", False),
        (400, "Your request exceeded model token limit: 9", "overflow", False),
        (400, "Input is too long for requested model.", "overflow", False),
        (400, "invalid params, context window exceeds limit", "overflow", False),
        (400, "The input (10 tokens) is longer than the model's context length (9 tokens).", "overflow", False),
        (400, "Input length 10 exceeds the maximum allowed input length of 9 tokens.", "overflow", False),
        (400, "prompt token count of 10 exceeds the limit of 9", "overflow", False),
        (400, "Prompt exceeds max length", "overflow", False),
        (400, "Please reduce the length of the messages or completion.", "overflow", False),
        (500, "context deadline exceeded", "server_error", True),
        (400, "Throttling error: Too many tokens, please wait", "rate_limit", True),
        (400, "You have reached your specified workspace API usage limits.", "billing", False),
        (403, "Key limit exceeded", "billing", False),
        (400, "image dimensions exceed max allowed size", "no_images", False),
        (400, "Invalid schema for function 'mcp__a__image': no image input", "invalid_request", False),
        (402, "no credit", "billing", False),
        (400, "API key not valid", "auth", False),
        (529, "overloaded", "server_error", True),
        (408, "timeout", "server_error", True),
        (404, "no such model", "invalid_request", False),
    ],
)
def test_failures_are_sorted_by_their_cure(status, text, kind, retried):
    error = from_response(status, {}, text.encode())
    assert (error.kind, error.retry) == (kind, retried)


def test_a_wait_is_read_from_seconds_a_date_or_the_body():
    assert from_response(429, {"retry-after": "7"}, b"").wait == 7
    assert 900 < from_response(429, {"retry-after": formatdate(time.time() + 1000, usegmt=True)}, b"").wait <= 1000
    assert from_response(429, {}, b'{"error": {"details": [{"retryDelay": "12.5s"}]}}').wait == 12.5
    assert from_response(429, {"retry-after": "soon"}, b"").wait is None


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 12.5s.", 12.5),
        ("try again in 1m30s", 90),
        ("Retry after 2 seconds", 2),
        ("again in 20ms", 0.02),
    ],
)
def test_a_wait_is_read_from_the_message_of_an_error_inside_a_stream(words, seconds):
    assert from_stream({"code": "rate_limit_exceeded", "message": words}).wait == seconds


def pauses(status, words="", seconds=300, **headers):
    patience, error = Patience(seconds), from_response(status, headers, words.encode())
    return list(iter(lambda: patience.pause(error), None))


def test_patience_is_minutes_for_an_overload_one_for_a_rate_limit_and_seconds_for_the_rest(monkeypatch):
    assert sum(pauses(529)) == sum(pauses(503)) == sum(pauses(500, "Overloaded")) == 300
    assert sum(pauses(529, **{"retry-after": "1"})) == 300 and pauses(529, **{"retry-after": "120"}) == [120, 120]
    assert sum(pauses(529, seconds=20)) == 20 and not pauses(529, seconds=0)
    assert (sum(pauses(429)), sum(pauses(500)), pauses(400)) == (60.5, 7.5, [])
    monkeypatch.setenv("NETA_WORKER_ID", "ro1")
    assert sum(pauses(429)) == 7.5


def test_an_overload_is_waited_out_in_the_open_and_retries_are_bounded(turn_on, canned):
    played = turn_on(canned(*[failure(529, "Overloaded")] * 9, chat_text("ok")))
    assert played.outcome.text == "ok" and "keeps trying for 5 min" in played.watcher.of(Retrying)[-1].reason
    for status, requests in ((500, 5), (503, 18)):
        played = turn_on(canned(failure(status, "down")))
        assert (played.outcome.error.kind, len(played.requests)) == ("server_error", requests)


@pytest.mark.parametrize(
    ("provider", "beat"),
    [
        ("custom-openai", b": alive\n\n"),
        ("custom-openai", sse(chat_delta(role="assistant", content="")).body),
        ("anthropic", sse({"type": "ping"}).body),
        ("openai", sse({"type": "response.in_progress", "response": {"tools": [{"name": "shell"}]}}).body),
    ],
)
def test_keep_alives_do_not_put_off_the_time_out(turn_on, canned, provider, beat):
    played = turn_on(canned(Reply(b"", drip=repeat(beat))), provider=provider, request_timeout_seconds=0.1)
    assert "sent nothing for 0.1 s" in played.outcome.problem


def test_a_call_that_arrives_slowly_is_progress(turn_on, canned):
    pieces = [WRITE, *[{"function": {"arguments": " "}}] * 100]
    drip = [*(sse(chat_delta(tool_calls=[piece])).body for piece in pieces), sse(chat_delta("stop")).body]
    played = turn_on(canned(Reply(b"", drip=drip), chat_text("ok")), request_timeout_seconds=1.5)
    assert played.failed == [False] and not played.watcher.of(Retrying)


def test_a_wait_of_days_is_reported_and_not_slept(turn_on, canned):
    played = turn_on(canned(failure(429, "spent", retry_after=200_000)))
    assert len(played.requests) == 1 and "It resets at 20" in played.outcome.problem


@pytest.mark.parametrize(
    "broken",
    [
        sse(chat_delta(content="half", tool_calls=[WRITE])),
        sse(chat_delta(tool_calls=[WRITE]), {"error": {"message": "upstream fell over", "code": 502}}),
        sse(chat_delta(content='{"tool": "write_file", "path": "a", "content": "x')),
        Reply(sse(chat_delta(tool_calls=[WRITE])).body + b'data: {"choi'),
        Reply(sse(chat_delta(tool_calls=[WRITE])).body, headers={"content-length": 9999}),
        sse(chat_delta(tool_calls=[WRITE]), hold=True),
    ],
    ids=["no-finish", "error-event", "written-call", "half-an-event", "short-body", "silence"],
)
def test_a_broken_stream_runs_nothing_and_is_asked_again(turn_on, canned, inside, broken):
    played = turn_on(canned(broken, chat_text("whole")), request_timeout_seconds=2 if broken.hold else 60)
    assert played.outcome.text == "whole" and played.watcher.of(Retrying) and not (inside.repo / "a").exists()
    assert played.requests[0].body == played.requests[1].body


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error", "message": "fell over"}})),
        ("openai", sse({"type": "response.failed", "response": {"error": {"message": "fell over"}}})),
        ("gemini", sse({"error": {"code": 500, "message": "fell over"}})),
        ("ollama", ndjson({"error": "fell over"})),
    ],
)
def test_an_error_inside_a_200_is_a_failure(turn_on, canned, provider, reply):
    outcome = turn_on(canned(reply), provider=provider).outcome
    assert outcome.stop == "error" and "fell over" in outcome.problem


@pytest.mark.parametrize(
    "reply", [Reply(b"<html>Log in</html>"), sse({"choices": "none"}), failure(302, "", location="/x")]
)
def test_a_server_that_is_no_provider_points_at_base_url(turn_on, canned, reply):
    played = turn_on(canned(reply))
    assert "base_url" in played.outcome.problem and len(played.requests) == 1


@pytest.mark.parametrize(
    "ending", [{"hold": True}, {"headers": {"content-length": 9999}}], ids=["kept-open", "dropped"]
)
def test_a_finished_reply_stands_whatever_its_connection_does_next(turn_on, canned, monkeypatch, ending):
    monkeypatch.setattr("neta.neo.providers.liveness.TRAILER_SECONDS", 0.05)
    played = turn_on(canned(sse(chat_delta("stop", content="whole"), **ending)))
    assert played.outcome.text == "whole" and len(played.requests) == 1


def test_a_key_that_the_provider_echoes_is_hidden(turn_on, canned):
    problem = turn_on(canned(failure(401, f"Incorrect API key: {KEY}"))).outcome.problem
    assert "Incorrect API key" in problem and "OPENAI_API_KEY" in problem and KEY not in problem


@pytest.mark.parametrize("key", ["sk-two\nlines", "sk-“quoted”"])
def test_a_key_that_cannot_be_sent_is_named_but_not_shown(turn_on, canned, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    outcome = turn_on(canned(chat_text("ok"))).outcome
    assert outcome.error.kind == "auth" and "sk-" not in outcome.problem


def test_a_missing_key_is_named_before_any_request(turn_on, canned, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    played = turn_on(canned(chat_text("ok")), provider="anthropic")
    assert "ANTHROPIC_API_KEY" in played.outcome.problem and not played.requests


def test_a_model_without_native_tools_is_asked_to_write_its_calls(turn_on, canned):
    written = chat_text('{"tool": "read_file", "arguments": {"path": "README.md"}}')
    played = turn_on(canned(failure(400, "small does not support tools"), written, chat_text("ok")))
    body = played.requests[-1].body
    assert "tools" not in body and "- read_file:" in body["messages"][0]["content"]
    assert body["messages"][-1] == {"role": "user", "content": "[read_file result]\nhello"}


def test_half_a_surrogate_pair_in_each_fragment_makes_one_character(turn_on, canned):
    reply = sse(chat_delta(content="\ud83d"), chat_delta("stop", content="\ude00"))
    assert turn_on(canned(reply)).outcome.text == "😀"


def test_events_are_the_same_wherever_the_network_cuts():
    stream = (
        '\ufeff: ping\r\n\r\nevent: x\r\ndata: {"a":\r\ndata: "é\u2028"}\r\n\r\ndata:{"b":1}\n\ndata: [DONE]'.encode()
    )
    chance = random.Random(1)
    for _ in range(200):
        cuts = [0, *sorted(chance.sample(range(len(stream)), 6)), len(stream)]
        frames = Frames()
        events = [event for start, end in pairwise(cuts) for event in frames.feed(stream[start:end])]
        assert [*events, *frames.finish()] == [{"a": "é\u2028"}, {"b": 1}]


def test_a_cost_is_given_only_when_every_request_has_one():
    known = Spend("anthropic", "claude-haiku-4-5", TokenUsage(100_000, 10_000, cache_read=50_000))
    assert total([known]).usd == pytest.approx(0.1 + 0.05 + 0.005)
    assert total([known, Spend("anthropic", "scripted", TokenUsage(1, 1))]).usd is None
    assert set(as_json(total([Spend("ollama", "small", TokenUsage())])).values()) == {None}


def test_every_default_model_has_a_price():
    defaults = [(name, provider.default_model) for name, provider in PROVIDERS.items() if provider.default_model]
    assert defaults and all(is_priced(Config(provider=name), model) for name, model in defaults)
    assert not is_priced(Config(provider="anthropic"), "scripted")


def test_the_users_own_price_outranks_any_other(turn_on, canned):
    usage = {
        "prompt_tokens": 3000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 1000},
        "cost": 9,
    }
    server = canned(sse(chat_delta("stop", content="ok"), {"usage": usage}))
    for price, usd in (({"cache_read": 1}, 0.006), ({}, 0.007)):
        played = turn_on(server, prices={"scripted": {"input": 2, "output": 10, **price}})
        assert total(played.outcome.spent).usd == usd
