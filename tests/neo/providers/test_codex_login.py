import base64
import json
import threading
import time

import anyio
import pytest

from fixtures.canned import document, sse
from neta.neo.providers.codex_login import login
from neta.neo.providers.http import Http

FINE = sse({"type": "response.output_text.delta", "delta": "fine"}, {"type": "response.completed", "response": {}})


def token(seconds):
    return (
        "h." + base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds}).encode()).decode().rstrip("=") + ".s"
    )


FRESH = {"access_token": token(9000), "refresh_token": "second"}


@pytest.fixture
def logged_in(inside, canned, monkeypatch):
    def prepare(seconds, *replies):
        file = inside.home / ".codex/auth.json"
        file.parent.mkdir()
        tokens = {"access_token": token(seconds), "refresh_token": "first", "id_token": "id", "account_id": "account"}
        file.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens}))
        issuer = canned(*replies or [document(FRESH)])
        monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", issuer.url)
        return file, issuer

    return prepare


def test_a_live_login_is_used_and_left_alone(turn_on, canned, logged_in):
    file, issuer = logged_in(3600)
    before = file.read_text()
    (request,) = turn_on(canned(FINE), provider="openai-codex", max_output_tokens=9).requests
    assert (request.headers["originator"], request.headers["chatgpt-account-id"]) == ("neo", "account")
    assert request.headers["session-id"] == request.body["prompt_cache_key"]
    assert "max_output_tokens" not in request.body and not issuer.requests and file.read_text() == before


@pytest.mark.parametrize(("seconds", "replies"), [(60, [FINE]), (3600, [document({"detail": "expired"}, 401), FINE])])
def test_a_refresh_is_written_back_with_every_other_key(turn_on, canned, logged_in, seconds, replies):
    file, issuer = logged_in(seconds)
    played = turn_on(canned(*replies), provider="openai-codex")
    saved = json.loads(file.read_text())
    assert saved["tokens"] == {**FRESH, "id_token": "id", "account_id": "account"} and saved["auth_mode"] == "chatgpt"
    assert saved["last_refresh"].endswith("Z") and file.stat().st_mode & 0o077 == 0
    assert [request.body["refresh_token"] for request in issuer.requests] == ["first"]
    assert played.requests[-1].headers["authorization"] == f"Bearer {FRESH['access_token']}"


def test_a_refused_refresh_changes_nothing(turn_on, canned, logged_in):
    file, _ = logged_in(0, document({"error": {"code": "refresh_token_reused"}}, 401))
    before = file.read_text()
    played = turn_on(canned(FINE), provider="openai-codex")
    assert "codex login" in played.outcome.problem and file.read_text() == before and not played.requests


@pytest.mark.anyio
async def test_workers_that_all_see_the_expiry_refresh_once(logged_in):
    _, issuer = logged_in(0)
    http = Http()
    async with anyio.create_task_group() as workers:
        for _ in range(5):
            workers.start_soon(login, http)
    await http.aclose()
    assert len(issuer.requests) == 1


@pytest.mark.anyio
async def test_a_cancellation_in_the_middle_of_a_refresh_loses_no_token(logged_in):
    asked, cancelled, http = threading.Event(), threading.Event(), Http()
    file, _ = logged_in(0, lambda _: (asked.set(), cancelled.wait(30), document(FRESH))[-1])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(login, http)
        await anyio.to_thread.run_sync(asked.wait, 30)
        tasks.cancel_scope.cancel()
        cancelled.set()
    await http.aclose()
    assert json.loads(file.read_text())["tokens"]["refresh_token"] == "second"
