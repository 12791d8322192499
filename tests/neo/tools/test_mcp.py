import json
import socket
import subprocess
import sys

import psutil
import pytest

from fixtures.model import call
from fixtures.neo import KEY, Recorder, mcp_server
from fixtures.rig import until
from neta.base.errors import Refused
from neta.neo.base.events import Notice, ToolFinished
from neta.neo.cli.trust import review
from neta.neo.config.load import file_in_force
from neta.neo.config.model import McpServer
from neta.neo.config.servers import expanded, read_mcp_file
from neta.neo.providers.catalog import PROVIDERS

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
    monkeypatch.setattr("neta.neo.tools.mcp.servers.CALL_SECONDS", 0.05)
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


def notices(played):
    return "\n".join(notice.text for notice in played.watcher.of(Notice))


def test_a_projects_mcp_json_runs_once_it_is_trusted_and_until_it_changes(turn, inside):
    def offered(**options):
        return "mcp__toy__echo" in turn(**options).requests[0].tools

    file = inside.repo / ".mcp.json"
    file.write_text(json.dumps({"mcpServers": {"toy": mcp_server(inside) | {"autoApprove": [], "timeout": 5}}}))
    (inside.repo / "neo_config.json").write_text("{}")
    assert ".mcp.json is not trusted" in notices(turn()) and not (inside.root / "toy.log").exists()
    assert file_in_force(inside.repo, PROVIDERS)
    review(inside.repo, yes=True)
    inside.sh("git add .; git commit -qm servers; git worktree add -q ../linked; git clone -q . ../clone")
    assert offered() and offered(setup={"directory": inside.root / "linked"})
    assert not offered(setup={"directory": inside.root / "clone"})
    file.write_text(file.read_text().replace("toy.log", "other.log"))
    assert not offered()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({}, "no command"),
        ("npx thing", "no command"),
        ({"command": "x", "args": "a b"}, "args"),
        ({"comand": "x"}, "Did you mean 'command'"),
        ({"type": "ws", "url": "ws://127.0.0.1"}, "type 'ws'"),
        ({"url": "${NOWHERE}/mcp"}, "${NOWHERE} is not set"),
        ({"command": "true", "cwd": "absent"}, "could not start"),
        ({"command": "a\0b"}, "could not start"),
    ],
)
def test_a_faulty_entry_is_named_and_stops_no_other(turn, inside, entry, words):
    played = turn(mcpServers={"bad": entry, "toy": mcp_server(inside), "off": {"command": "x", "disabled": True}})
    (warning,) = played.watcher.of(Notice)
    assert "'bad'" in warning.text and words in warning.text and "mcp__toy__echo" in played.requests[0].tools


def test_a_slow_server_holds_nothing_up_and_joins_when_it_answers(turn, inside, monkeypatch):
    monkeypatch.setattr("neta.neo.tools.mcp.servers.PATIENCE_SECONDS", 0.05)
    server = mcp_server(inside)
    held = ["-c", 'until [ -e go ]; do sleep 0.02; done; exec "$@"', "sh", server["command"], *server["args"]]
    release = call("shell", command="touch go; until grep -qs next ../toy.log; do sleep 0.02; done; sleep 0.5")
    played = turn(release, **serving(server | {"command": "sh", "args": held}))
    assert ["mcp__toy__echo" in request.tools for request in played.requests] == [False, True]
    assert "still starting" in notices(played)


def test_variables_are_filled_in_once_and_an_unset_one_stays():
    written = McpServer("s", "${A}", ["${B:-b}", "${E:-e}${E}", "${C}", "$A"], {"K": "${A:-x}"}, headers={"H": "${D}"})
    filled = McpServer("s", "a", ["b", "e", "${C}", "$A"], {"K": "a"}, headers={"H": "${A}"})
    assert expanded(written, {"A": "a", "D": "${A}", "E": ""}) == (filled, ["C"])


OVER_HTTP = """
import os, socket, sys, uvicorn
from mcp.server import MCPServer
from starlette.responses import Response
server = MCPServer("sums", instructions="Add with care.")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

@server.tool()
def crash() -> int:
    os._exit(1)

inner = server.sse_app() if sys.argv[2] == "sse" else server.streamable_http_app()

async def app(scope, receive, send):
    allowed = scope["type"] != "http" or (b"authorization", b"Bearer right") in scope["headers"]
    await (inner if allowed else Response(status_code=401))(scope, receive, send)

uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
def test_a_server_over_http_gets_its_headers_and_may_die(turn, monkeypatch, capfd, kind, path):
    monkeypatch.setattr("neta.neo.tools.mcp.servers.PATIENCE_SECONDS", 60)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = [sys.executable, "-c", OVER_HTTP, str(listener.fileno()), kind]
        process = subprocess.Popen(argv, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
    servers = {"sums": {"type": kind, "url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}}
    try:
        for token, words in (("wrong-secret", "HTTP 401"), ("a\nwrong-secret", "header")):
            monkeypatch.setenv("TOKEN", token)
            said = notices(turn(mcpServers=servers))
            assert words in said and "wrong-secret" not in said
        monkeypatch.setenv("TOKEN", "right")
        add = call("mcp__sums__add", a=1, b=2)
        played = turn(add, call("mcp__sums__crash"), add, mcpServers=servers)
        assert played.results[0] == "3" and played.failed == [False, True, True] and "'sums'" in played.results[2]
        assert played.outcome.stop == "done" and "Add with care." in played.requests[0].system
        until(lambda: process.poll() is not None, "the server ending")
        assert "cannot be reached" in notices(turn(mcpServers=servers)) and "Traceback" not in capfd.readouterr().err
    finally:
        process.kill()
        process.wait()


def test_a_result_too_long_for_the_prompt_is_whole_in_a_file(turn, inside):
    (result,) = turn(
        call("mcp__toy__echo", text="a" * 40_000 + "MIDDLE" + "z" * 40_000), **serving(mcp_server(inside))
    ).results
    assert len(result) < 11_000 and "MIDDLE" in (inside.repo / result.partition(" is in ")[2].split()[0]).read_text()


@pytest.mark.parametrize("key", ["mcpServers", "mcp_servers", "servers"])
def test_an_entry_is_read_as_other_programs_write_it(tmp_path, key):
    entry = {"command": "x", "args": [80], "env": {"ON": True}, "cwd": None, "disabledTools": [], "comment": "mine"}
    (file := tmp_path / ".mcp.json").write_text(json.dumps({"$schema": "s", "inputs": [], key: {"a": entry}}))
    assert read_mcp_file(file) == [McpServer("a", "x", ["80"], {"ON": "true"}, type="stdio")]
