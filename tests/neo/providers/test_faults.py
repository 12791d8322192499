import json
import random
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from fixtures.canned import Reply, chat_delta, chat_text, document, ndjson, sse
from fixtures.neo import KEY
from neta.neo.base.events import Notice, Retrying
from neta.neo.base.messages import Image, Spend, TokenUsage
from neta.neo.providers.errors import from_response
from neta.neo.providers.http import Frames
from neta.neo.providers.prices import as_json, total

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


def test_retries_are_bounded(turn_on, canned):
    played = turn_on(canned(failure(503, "busy")))
    assert (played.outcome.stop, played.outcome.error.kind, len(played.requests)) == ("error", "server_error", 5)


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
    monkeypatch.setattr("neta.neo.providers.client.TRAILER_SECONDS", 0.05)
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


def test_a_refused_image_does_not_spoil_the_session(turn_on, canned):
    server = canned(failure(400, "this model does not support image input"), chat_text("ok"))
    played = turn_on(server, images=[Image("image/png", "aGk=")])
    assert played.outcome.stop == "done" and "left out" in played.watcher.of(Notice)[0].text
    assert "aGk=" not in json.dumps(turn_on(server, setup={"resume": played.session}).requests[-1].body)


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
