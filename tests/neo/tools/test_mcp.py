import sys

import psutil
import pytest

from fixtures.model import call
from fixtures.neo import KEY, Recorder, mcp_server
from neta.base.errors import Refused
from neta.neo.base.events import Notice, ToolFinished
from neta.neo.config.model import McpServer

OFFICIAL = """
from mcp.server import MCPServer
server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
"""


def serving(*servers):
    return {"mcp_servers": {"servers": list(servers)}}


def test_a_server_built_on_the_official_sdk_works_natively_and_from_text(turn):
    server = {"name": "sums", "command": sys.executable, "args": ["-c", OFFICIAL]}
    steps = [
        call("mcp__sums__add", a=1, b=2),
        '{"tool": "mcp__sums__add", "a": 3, "b": 4}',
        call("mcp__sums__add", a="x"),
    ]
    played = turn(*steps, **serving(server))
    assert played.results[:2] == ["3", "7"] and played.failed[2]


def test_every_page_of_tools_is_offered_under_a_valid_name_and_the_server_ends_with_us(turn, inside):
    played = turn(call("mcp__toy__picture"), call("mcp__toy__echo"), **serving(mcp_server(inside)))
    request = played.requests[0]
    assert len(offered := [name for name in request.tools if name.startswith("mcp__toy__")]) == 7
    assert all(name.isidentifier() for name in offered) and request.system.count("Mind the toys.") == 1
    assert played.watcher.of(ToolFinished)[0].result.images and KEY not in played.results[1]
    assert not inside.running("toy_mcp")


def test_only_tools_that_say_they_read_run_in_read_only(turn, inside):
    steps = [call("mcp__toy__look"), call("mcp__toy__echo")]
    assert turn(steps, permissions="read-only", **serving(mcp_server(inside))).failed == [False, True]


@pytest.mark.parametrize(
    ("argv", "words"), [(["no-such-program"], "could not start"), (["sh", "-c", "echo bad token >&2"], "bad token")]
)
def test_a_server_that_does_not_start_is_a_warning_unless_it_is_the_host(turn, argv, words):
    played = turn(**serving({"name": "x", "command": argv[0], "args": argv[1:]}))
    assert played.outcome.stop == "done" and words in played.watcher.of(Notice)[0].text
    with pytest.raises(Refused, match=words):
        turn(setup={"mcp_servers": [McpServer("neta", argv[0], argv[1:])]})


def test_a_server_that_dies_fails_its_calls_and_nothing_else(turn, inside):
    played = turn(call("mcp__toy__crash"), call("mcp__toy__echo"), **serving(mcp_server(inside)))
    assert all("the toy broke" in result for result in played.results) and played.outcome.stop == "done"


def test_a_call_has_a_time_limit(turn, inside, monkeypatch):
    monkeypatch.setattr("neta.neo.tools.mcp.CALL_SECONDS", 0.05)
    assert "did not answer" in turn(call("mcp__toy__hang"), **serving(mcp_server(inside))).results[0]


@pytest.mark.parametrize(
    ("setup", "asks"), [({"surface": "chat"}, 1), ({"surface": "chat", "allow_exec": True}, 0), ({"surface": "run"}, 0)]
)
def test_the_hosts_tools_run_in_read_only_and_only_exec_asks_in_chat(turn, inside, setup, asks):
    watcher = Recorder("once")
    setup = {"read_only": True, "mcp_servers": [McpServer(**mcp_server(inside, "neta", "neta_"))], **setup}
    played = turn([call("neta_echo"), call("neta_exec")], setup=setup, watcher=watcher)
    assert "neta_echo" in played.requests[0].tools and played.failed == [False, False] and len(watcher.asked) == asks


def test_a_server_that_a_config_calls_neta_is_not_the_host(turn, inside):
    played = turn(call("neta_exec"), permissions="ask", **serving(mcp_server(inside, "neta", "neta_")))
    assert "mcp__neta__neta_exec" in played.requests[0].tools and "needs approval" in played.results[0]


def test_a_daemon_that_a_server_starts_ends_with_the_conversation(turn, inside):
    server = mcp_server(inside)
    detaching = ["-c", '(setsid sleep 4321 & echo $! > pid); exec "$@"', "sh", server["command"], *server["args"]]
    played = turn(call("mcp__toy__echo"), **serving(server | {"command": "sh", "args": detaching}))
    assert played.failed == [False] and not psutil.pid_exists(int((inside.repo / "pid").read_text()))
