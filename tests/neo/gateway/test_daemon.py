import contextlib
import http.client
import json
import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures.gateway import ROOM, Daemon, Webhook, room
from fixtures.model import call, refusal
from fixtures.needs import skip
from fixtures.neo import configure
from fixtures.rig import until
from neta.neo.history.sessions import Sessions, read_transcript
from neta.repo.layout import find_layout

AUTORUN = "--gateway-autorun"
GOOD = {"envelope": ROOM, "message": "hi"}


def transcript(world, session):
    return [message.text for message in read_transcript(world.repo / f".git/neo/sessions/{session}.jsonl")]


@pytest.fixture
def gate():
    """A step that holds the model's reply back until `gate.set()`."""
    event = threading.Event()
    event.step = lambda request: event.wait(60) and "released"
    yield event
    event.set()


def test_every_acknowledged_message_is_stored_once_though_the_daemon_is_killed(world):
    daemon, acknowledged = Daemon(world), set()

    def send(number):
        with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
            daemon.ingest(f"m{number}", room(number % 4), message_id=number)
            acknowledged.add(f"m{number}")
        if number == 100:
            daemon.process.kill()

    def stored():
        return [one for row in daemon.ok("/sessions")["sessions"] for one in daemon.messages(row["session_id"])]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(200)))
        daemon.kill()
        daemon = Daemon(world)
        assert 90 <= len(acknowledged) < 200 and acknowledged <= {one["message"] for one in stored()}
        list(pool.map(lambda n: daemon.ingest(f"m{n}", room(n % 4), message_id=str(n)), range(200)))
    until(lambda: all(one["state"] == "noted" for one in stored()), "the transcripts catching up")
    rows = daemon.ok("/sessions")["sessions"]
    texts = [text.split("\n")[1] for row in rows for text in transcript(world, row["session_id"])]
    assert [row["messages"] for row in rows] == [50] * 4 and sorted(texts) == sorted(f"m{n}" for n in range(200))


def test_a_crash_between_the_transcript_and_the_records_doubles_nothing(world):
    daemon = Daemon(world)
    taken = daemon.ingest("once")
    daemon.settled(taken)
    daemon.kill()
    with contextlib.closing(sqlite3.connect(world.repo / ".git/neo/gateway/gateway.db")) as database, database:
        database.execute("UPDATE messages SET state = 'received'")
    Daemon(world).settled(taken)
    assert transcript(world, taken["session_id"]) == ["[Message 1, from slack group C1]\nonce"]


def test_an_id_is_a_repeat_only_from_the_same_place_and_a_request_cannot_turn_autorun_on(world, models):
    configure(world, model := models({}))
    daemon = Daemon(world)
    people = [{"channel": "telegram", "peer_kind": "direct", "peer_id": person} for person in (1, 2, "1")]
    replies = [daemon.ingest("hi", person, message_id=7, autorun=True) for person in people]
    assert [(one["number"], one["duplicate"]) for one in replies] == [(1, False), (2, False), (1, True)]
    assert not replies[0]["autorun"] and AUTORUN in replies[0]["warning"]
    assert daemon.settled(replies[1])["state"] == "noted" and not model.requests
    assert "agent:main:main  2 messages" in world.run("neo", stdin="/gateway sessions\n").stdout


def test_a_bad_request_gets_its_cause_and_stores_nothing(world):
    daemon = Daemon(world)
    chunks = iter([b" " * 600_000] * 2)
    for (path, body, headers), status, cause in [
        (("/ingest", b"{nope", {}), 400, "not valid JSON"),
        (("/ingest", b"[" * 100_000, {}), 400, "not valid JSON"),
        (("/ingest", [], {}), 422, "object"),
        (("/ingest", {"message": "hi"}, {}), 422, "'envelope' is required"),
        (("/ingest", GOOD | {"message": " "}, {}), 422, "message is empty"),
        (("/ingest", GOOD | {"envelope": ROOM | {"peer_kind": "crowd"}}, {}), 422, "peer_kind"),
        (("/ingest", GOOD | {"permissions": "auto"}, {}), 422, "Unknown field 'permissions'"),
        (("/ingest", GOOD | {"message": "x" * 5_000_000}, {}), 413, "1,048,576 bytes"),
        (("/ingest", chunks, {}), 413, "1,048,576 bytes"),
        (("/ingest", GOOD, {"Origin": "null"}), 403, "web pages"),
        (("/sessions", None, {"Sec_Fetch_Site": "cross-site"}), 403, "web pages"),
        (("/sessions", None, {"Host": "localhost.example.invalid"}), 403, "Host"),
        (("/ingest", None, {}), 405, "POST /ingest"),
        (("/sessions/none/messages", None, {}), 404, "no session 'none'"),
    ]:
        got, reply = daemon.ask(path, body, **headers)
        assert got == status and cause in reply["error"], (path, reply)
    assert daemon.ok("/sessions") == {"sessions": []} and "Traceback" not in daemon.log
    session = daemon.ingest("odd \ud800 \0 text")["session_id"]
    assert daemon.messages(session)[0]["message"] == "odd ? \0 text"
    assert [daemon.ask(f"/sessions/{session}/messages?{q}")[0] for q in ("after=-1", "limit=0", "aftr=1")] == [422] * 3


def test_a_message_that_cannot_be_saved_is_not_acknowledged(world):
    if not hasattr(resource, "prlimit"):
        skip("needs prlimit")
    daemon = Daemon(world)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    status, reply = daemon.ask("/ingest", GOOD | {"message": "x" * 500_000})
    assert status == 503 and "disk" in reply["error"]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert daemon.ingest("later")["number"] == 1


def test_it_refuses_to_start_on_an_open_address_without_a_token_or_beside_another(world):
    done = world.run("neo", "--gateway-daemon", "--gateway-bind", "0.0.0.0:0")
    assert done.returncode == 1 and "NEO_GATEWAY_TOKEN" in done.stderr
    first = Daemon(world)
    done = world.run("neo", "--gateway-daemon", "--gateway-bind", "127.0.0.1:0")
    assert done.returncode == 1 and f"process {first.process.pid}" in done.stderr


def test_a_token_guards_every_route_and_never_reaches_the_model(world, models):
    configure(world, model := models({"ENV": [call("shell", command="env"), "ok"]}), autonomous=True)
    token = "a-token-for-these-tests"
    daemon = Daemon(world, AUTORUN, env={"NEO_GATEWAY_TOKEN": token})
    assert [daemon.ask("/sessions", Authorization=given)[0] for given in ("", "Bearer é", token)] == [401] * 3
    assert daemon.ask("/health", Authorization=f"Bearer {token}", Origin="null")[0] == 403
    assert (
        daemon.ask("/ingest", GOOD | {"message": "ENV"}, Authorization=f"Bearer {token}", Host="proxy.invalid")[0]
        == 200
    )
    (result,) = until(lambda: model.requests and model.requests[-1].results, "the command's output", 60)
    assert "HOME=" in result and token not in result


def test_a_run_has_only_the_permissions_of_the_config_at_the_start(world, models):
    model = models(
        {"WRITE": [call("write_file", path="made", content="x"), "tried"], "FAIL": [refusal(400, "no good")]}
    )
    configure(world, model)
    daemon = Daemon(world, AUTORUN)
    configure(world, model, autonomous=True)
    daemon.ingest("CONTEXT", autorun=False)
    failed, written = daemon.ingest("FAIL"), daemon.ingest("WRITE")
    assert daemon.settled(written)["reply"] == "tried" and not (world.repo / "made").exists()
    assert "CONTEXT" in model.requests[0].text and "FAIL" in model.requests[0].text
    assert daemon.settled(failed)["state"] == "failed" and "no good" in daemon.settled(failed)["error"]


def test_rooms_run_side_by_side_up_to_the_limit_and_a_full_queue_says_so(world, models, gate):
    configure(world, model := models({"HOLD": [gate.step]}), gateway={"max_parallel_runs": 2, "max_queued": 4})
    daemon = Daemon(world, AUTORUN)
    taken = [daemon.ingest(f"HOLD-{n}", room(peer), message_id=n) for n, peer in enumerate("aabc")]
    until(lambda: len(model.requests) == 2, "two runs", 60)
    status, reply = daemon.ask("/ingest", GOOD)
    assert status == 429 and "max_queued" in reply["error"]
    assert daemon.ingest("HOLD-0", room("a"), message_id=0)["duplicate"]
    assert [row["running"] for row in daemon.ok("/sessions")["sessions"]] == [True, True, False]
    assert daemon.ok("/health")["queued"] == 2
    gate.set()
    assert [daemon.settled(one)["state"] for one in taken] == ["done"] * 4
    assert [text.split("\n")[-1] for text in transcript(world, taken[0]["session_id"])] == [
        *("HOLD-0", "released", "HOLD-1", "released")
    ]


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_after_a_restart_the_cut_run_goes_on_and_the_queue_follows(world, models, gate, ending):
    model = models({"FIRST": [call("shell", command="echo x >> effects"), gate.step], "SECOND": ["second"]})
    configure(world, model, autonomous=True)
    daemon = Daemon(world, AUTORUN)
    first, second = daemon.ingest("FIRST"), daemon.ingest("SECOND")
    until(lambda: len(model.requests) == 2, "the run being half done", 60)
    getattr(daemon.process, ending)()
    assert daemon.process.wait(30) == (0 if ending == "terminate" else -9)
    gate.set()
    daemon = Daemon(world, AUTORUN)
    assert [daemon.settled(one)["reply"] for one in (first, second)] == ["released", "second"]
    assert world.sh("cat effects") == "x\n" and model.requests[-1].text.count("FIRST") == 1


def test_a_restart_ends_the_commands_of_the_killed_daemon(world, models):
    configure(world, models({"SLOW": [call("shell", command="sleep 612"), "gave up"]}), autonomous=True)
    daemon = Daemon(world, AUTORUN)
    taken = daemon.ingest("SLOW")
    until(lambda: world.running("sleep 612"), "the command", 60)
    daemon.kill()
    assert Daemon(world, AUTORUN).settled(taken)["reply"] == "gave up" and not world.running("sleep 612")


def test_a_follower_sees_a_run_live_and_a_cancel_ends_its_command(world, models):
    configure(world, models({"SLOW": [call("shell", command="sleep 613")], "QUICK": ["quick"]}), autonomous=True)
    daemon = Daemon(world, AUTORUN)
    session = daemon.settled(first := daemon.ingest("QUICK")) and first["session_id"]
    events = daemon.events(session, "?after=0")
    for text in ("SLOW", "QUICK", "SLOW", "QUICK"):
        daemon.ingest(text)
    until(lambda: world.running("sleep 613"), "the command", 60)
    assert daemon.ok(f"/sessions/{session}/cancel", b"") == {"cancelled": [2]}
    seen = [
        (name, data["number"], data.get("state") or data.get("text")) for name, data in (next(events) for _ in range(4))
    ]
    assert seen == [
        ("reply", 1, "done"),
        ("started", 2, None),
        ("tool", 2, "shell sleep 613"),
        ("reply", 2, "cancelled"),
    ]
    streamed = "".join(data["text"] for name, data in iter(lambda: _unless_tool(next(events)), None) if name == "text")
    assert streamed == "quick" and until(lambda: world.running("sleep 613"), "the next command", 60)
    assert daemon.ok(f"/sessions/{session}/cancel?queued=true", b"") == {"cancelled": [4, 5]}
    assert not world.running("sleep 613")
    assert next(daemon.events(session, Last_Event_ID="4"))[1]["number"] == 5
    daemon.process.terminate()
    assert [data["number"] for _, data in events] == [4, 5] and daemon.process.wait(30) == 0


def _unless_tool(event):
    return None if event[0] == "tool" else event


def test_a_run_past_its_time_limit_fails(world, models, gate):
    configure(world, models({"HOLD": [gate.step]}), gateway={"run_timeout_seconds": 0.2})
    daemon = Daemon(world, AUTORUN)
    message = daemon.settled(daemon.ingest("HOLD"))
    assert message["state"] == "failed" and "run_timeout_seconds" in message["error"]


def test_messages_wait_while_a_person_has_their_session_open(world, models):
    configure(world, models({}))
    daemon = Daemon(world, AUTORUN)
    daemon.settled(first := daemon.ingest("one"))
    with contextlib.closing(Sessions(find_layout(world.repo)).named(first["session_id"])):
        second = daemon.ingest("two")
        until(lambda: "in use by another Neo" in daemon.log, "the daemon saying why it waits")
    assert daemon.settled(second)["state"] == "done"


def test_a_webhook_gets_replies_in_order_through_failures_and_a_restart(world, models):
    with Webhook() as webhook:
        bindings = [{"agent_id": "ops", "channel": "slack", "webhook": webhook.url}]
        configure(world, models({"ONE": ["one"], "TWO": ["two"]}), gateway={"bindings": bindings})
        webhook.status = 503
        daemon = Daemon(world, AUTORUN)
        first, second = daemon.ingest("ONE", message_id="m1"), daemon.ingest("TWO")
        daemon.settled(second)
        daemon.settled(first, lambda message: message["webhook"]["attempts"] >= 2)
        daemon.kill()
        webhook.status = 200
        daemon = Daemon(world, AUTORUN)
        daemon.settled(second, lambda message: message["webhook"]["state"] == "delivered")
        accepted = [body for status, _, body in webhook.posts if status == 200]
        assert [(body["text"], body["message_id"]) for body in accepted] == [("one", "m1"), ("two", None)]
        assert accepted[0]["envelope"]["peer_id"] == "C1" and len({key for _, key, _ in webhook.posts}) == 2

        webhook.status = 307
        third = daemon.settled(daemon.ingest("ONE"), lambda message: message["webhook"]["state"] != "pending")
        assert third["webhook"] == {"state": "failed", "attempts": 1, "error": "127.0.0.1 answered HTTP 307."}
        assert "secret-path" not in daemon.log + json.dumps(third)
