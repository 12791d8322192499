"""`notifyUrls`, against a service on loopback."""

import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fixtures.page import PageServer
from fixtures.real_vendors import only_session
from fixtures.rig import until
from tests.hub.test_pulls import hold

pytestmark = pytest.mark.slow

WRITER = {"role": "worker", "tier": "expert", "task": "SECRET task", "name": "SECRET", "writer": True}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.tries.append(self.path)
        if "slow" in self.path:
            server.released.wait(60)
        if server.up:
            server.taken.append((self.path, message["title"], message["message"]))
        self.send_response(200 if server.up else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def service(world):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.tries, server.taken, server.up, server.released = [], [], True, threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        world.settings["backends"]["boss"] = world.backend("boss")
        world.settings |= {
            "leader": {"backend": "boss"},
            "writers": {"ask": ["ls"]},
            "notifyUrls": [f"{server.url}/KEY"],
        }
        world.save_settings()
        yield server
        server.released.set()
        server.shutdown()


def test_a_started_session_sends_one_message_for_a_question_and_one_for_its_end(world, service):
    delegate, wait = ["mcp", "neta_delegate", {"workers": [WRITER]}], ["mcp", "neta_wait", {}]
    world.script("boss", delegate, wait, delegate, wait, ["say", "SECRET result"])
    world.script("rw1", *[["ask", "execute", {"command": "ls SECRET"}]] * 2, ["say", "SECRET report"])
    session = world.json("neta", "start", "SECRET goal")["session"]
    until(lambda: service.taken, "the question")
    for _ in range(2):
        world.sh(f"neta answer {world.question()['id']} allow")
    until(lambda: len(service.taken) > 1, "the end")
    world.sh("neta stop")
    until(lambda: not world.processes(), "nothing left running")
    ended = "The leader has ended its turn. No worker is at work. Done: rw1, rw2."
    assert service.taken == [
        ("/KEY", "neta: repo", f"Your permission is needed by rw1.\nneta questions --session {session}"),
        ("/KEY", "neta: repo", f"{ended}\nneta watch --session {session}"),
    ]


def test_a_message_outlasts_a_dead_service_and_a_killed_hub(world, service):
    service.up = False
    world.settings["notifyUrls"].append("nonsense://KEY")
    world.save_settings()
    world.script("boss", ["mcp", "neta_delegate", {"workers": [WRITER]}], ["say", "on it"])
    world.script("rw1", ["ask", "execute"])
    world.json("neta", "start", "x")
    status = until(lambda: "not sent" in (text := world.sh("neta status")) and text, "a warning")
    assert (
        "notifyUrls[0] (JSON) did not take it" in status and "[1] is no Apprise URL" in status and "KEY" not in status
    )
    os.kill(only_session(world)["pid"], signal.SIGKILL)
    service.up = True
    until(lambda: "Interrupted: rw1" in str(service.taken), "what the crash did")
    assert str(service.taken).count("Your permission is needed by rw1") == 1


def test_a_slow_service_holds_up_neither_the_work_nor_another_service_nor_the_end(world, service):
    world.settings["notifyUrls"].insert(0, f"{service.url}/slow")
    world.save_settings()
    world.script("rw1", ["ask", "execute"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"writer": True})
    until(lambda: service.taken and "/slow" in service.tries, "both tries")
    world.sh("neta answer q1 allow")
    assert " done " in leader.wait("rw1").text
    leader.close()
    assert [path for path, *_ in service.taken] == ["/KEY"]
    service.released.set()
    until(lambda: str(service.taken).count("Done: rw1. The session is closed.") == 2, "the last message")


def test_under_run_a_question_is_refused_at_once_and_the_verdict_is_sent_before_the_command_ends(world, service):
    world.script("boss", ["mcp", "neta_delegate", {"workers": [WRITER]}], ["mcp", "neta_wait", {}], ["say", "ok"])
    world.script("rw1", ["ask", "execute"], ["say", "ok"])
    assert world.run("neta", "run", "x", "--verify", "echo SECRET; false", seconds=90).returncode == 1
    assert not world.saw("ask")["allowed"] and "nobody is here" in world.saw("mcp")["out"]
    ((_, _, message),) = service.taken
    assert message.startswith("The leader's work failed. No worker is at work. Done: rw1.") and "SECRET" not in message


def test_while_the_page_is_served_a_message_links_to_the_question_or_the_change(world, service):
    delegate = ["mcp", "neta_delegate", {"workers": [{**WRITER, "land": "hold"}]}]
    world.script("boss", delegate, ["mcp", "neta_wait", {}], ["say", "held"])
    world.script("rw1", ["ask", "execute"], ["sh", "echo new > new && git add . && git commit -qm new"], ["say", "ok"])
    with PageServer(world) as server:
        session = world.json("neta", "start", "Build it")["session"]
        question = until(lambda: service.taken, "the question")[0][2].split()[-1]
        assert question == f"{server.url}/s/{session}/rw1#q1"
        client = server.paired()
        assert 'id="q1"' in client.get(question).text
        world.sh("neta answer q1 allow")
        change = until(lambda: service.taken[1:], "the end")[0][2].split()[-1]
        assert change.endswith("/rw1/change") and "Held for main" in client.get(change).text


def test_a_pull_request_that_turns_green_is_told(world, service, forge):
    world.env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}  # the forge is reached as a proxy
    hold(world, world.lead)
    world.sh("neta pr rw1 --follow")
    until(lambda: any("Pull request 1 is green." in message for _, _, message in service.taken), "the message")
