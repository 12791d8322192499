"""What is done ahead or put off, so that leaders and workers start sooner, changes nothing that they see."""

import inspect
import json
import os
import queue
import subprocess
from pathlib import Path

import psutil
import pytest

from fixtures.real_vendors import configure_vendors, launch
from fixtures.rig import until
from neta.hub import mcp_answers
from neta.hub.operations.table import LEADER

pytestmark = pytest.mark.slow

# Holds a hub's import of the library at a gate, and fails it if the gate says so.
HELD_LIBRARY = """
import os, sys, time

class Gate:
    def find_spec(self, name, path, target=None):
        if name == os.environ["HELD"]:
            open(os.environ["GATE"] + ".reached", "w").close()
            while not os.path.exists(os.environ["GATE"]):
                time.sleep(0.01)
            if os.path.getsize(os.environ["GATE"]):
                raise ImportError("the library is broken")

if "neta.hub" in sys.orig_argv:
    sys.meta_path.insert(0, Gate())
"""
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "checks", "version": "1"}}


def hold(world, module="mcp.server"):
    (world.root / "site").mkdir()
    (world.root / "site/sitecustomize.py").write_text(HELD_LIBRARY)
    world.env |= {"PYTHONPATH": str(world.root / "site"), "GATE": str(world.root / "gate"), "HELD": module}
    return world.root / "gate"


def break_at(gate):
    gate.with_suffix(".draft").write_text("broken")
    gate.with_suffix(".draft").rename(gate)


def first_session(world):
    leader = world.lead()
    tools = leader.request("tools/list", {})["result"]
    leader.close()
    return leader.hello, tools


def script(*messages):
    return "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)


def test_a_later_leader_has_the_librarys_answers_and_its_own_instructions_before_the_library_loads(world):
    hello, tools = first_session(world)
    (world.repo / "CHARTER.md").write_text("Ship on Fridays.")
    gate = hold(world)
    leader = world.lead()
    assert leader.request("tools/list", {})["result"] == tools
    assert "Fridays" in leader.hello.pop("instructions") and "Fridays" not in hello.pop("instructions")
    assert leader.hello == hello
    assert world.json("neta", "status")["workers"] == []
    gate.touch()
    leader.ok("neta_status")
    assert leader.request("tools/list", {})["result"] == tools


def test_tools_that_the_first_host_never_asked_for_are_ready_too(world):
    world.lead().close()
    gate = hold(world)
    leader = world.lead()
    ahead = leader.request("tools/list", {})["result"]
    gate.touch()
    leader.ok("neta_status")
    assert leader.request("tools/list", {})["result"] == ahead


@pytest.mark.vendor
@pytest.mark.parametrize("loads", [True, False])
def test_claude_code_starts_beside_its_hub_and_asks_nothing_without_it(world, models, loads):
    configure_vendors(world, model := models({"ZZ": ["hello"]}), "claude")
    gate = hold(world, "neta.hub.opening")
    argv = [world.which("neta"), "--leader", "claude", "--", "-p", "ZZ"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, env=world.env, cwd=world.repo, text=True, **pipes) as launcher:
        until(lambda: world.running("hook conversation"), "the leader waiting for the hub", 90)
        gate.touch() if loads else break_at(gate)
        said = launcher.communicate(timeout=90)[0]
    if loads:
        assert "hello" in said and "mcp__neta__neta_delegate" in model.asked("ZZ")[0].tools
    else:
        assert launcher.returncode == 1 and "The hub did not start" in said and not model.requests
    until(lambda: not world.processes(), "every process ending")


@pytest.mark.vendor
def test_claude_codes_first_prompt_waits_for_tools_that_are_slow_to_come(world, models):
    first_session(world)  # of another host
    configure_vendors(world, model := models({"ZZ": ["hello"]}), "claude")
    gate = hold(world)
    screen = launch(world, "claude")
    screen.type("ZZ")
    until(lambda: world.running("hook prompted"), "the prompt being held")
    gate.touch()
    screen.see("hello", 90)
    assert "mcp__neta__neta_delegate" in model.asked("ZZ")[0].tools


def test_another_protocol_version_gets_its_own_answer(world):
    first_session(world)
    older = script({"id": "a", "method": "initialize", "params": HELLO | {"protocolVersion": "2024-11-05"}})
    for _ in range(2):
        answer = json.loads(world.run("neta", "mcp", stdin=older).stdout)
        assert (answer["id"], answer["result"]["protocolVersion"]) == ("a", "2024-11-05")


def test_a_worker_is_never_given_a_leaders_answers(world):
    first_session(world)
    gate = hold(world)
    leader = world.lead()
    asked = [{"id": 1, "method": "initialize", "params": HELLO}, {"method": "notifications/initialized"}]
    (world.root / "asked").write_text(script(*asked, {"id": 2, "method": "tools/list", "params": {}}))
    world.script("ro1", ["sh", f'neta relay "$NETA_SOCKET" < {world.root}/asked > {world.root}/told'])
    gate.touch()
    leader.wait(*leader.delegate({}).ids)
    told = (world.root / "told").read_text()
    assert "neta_blocked" in told and "neta_delegate" not in told and "instructions" not in told
    assert "neta_blocked" not in (world.home / ".neta/cache/mcp-answers.json").read_text()


def test_a_script_that_closes_its_input_at_once_is_answered_however_long_the_library_takes(world):
    first_session(world)
    gate = hold(world)
    leader = world.lead()
    leader.waiting[9] = box = queue.Queue()
    leader._send({"id": 9, "method": "ping"})
    leader.process.stdin.close()
    until(gate.with_suffix(".reached").exists, "the library being needed")
    with pytest.raises(subprocess.TimeoutExpired):
        leader.process.wait(1.5)
    gate.touch()
    assert box.get(timeout=60)["result"] == {}
    assert leader.process.wait(60) == 0


def test_a_library_that_then_fails_to_load_is_reported(world):
    first_session(world)
    break_at(hold(world))
    reply = world.lead().call("neta_status")
    assert reply.error and "the library is broken" in reply.text


def test_a_hub_that_cannot_open_answers_nothing(world):
    first_session(world)
    (world.home / ".neta/settings.json").write_text('{"tires": {}}')
    done = world.run("neta", "mcp", stdin=script({"id": 1, "method": "initialize", "params": HELLO}))
    assert (done.returncode, done.stdout) == (1, "") and "tires" in done.stderr


def test_a_hub_that_dies_while_it_is_started_ahead_leaves_the_cause_in_its_log(world):
    break_at(hold(world, "neta.hub.opening"))
    done = world.run("neta", "mcp")
    assert done.returncode == 1 and "The hub did not start" in done.stderr
    assert "the library is broken" in Path(done.stderr.split()[-1].rstrip(".")).read_text()


def test_a_launch_that_is_refused_leaves_no_hub(world):
    assert world.run("neta", "--leader", "nobody").returncode == 1
    assert not world.running("neta.hub")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NETA_DIR", str(tmp_path))
    mcp_answers.keep("question", {"result": "true"})
    assert mcp_answers.recall("question") == {"result": "true"}
    return tmp_path / "cache/mcp-answers.json"


def _replace_with_a_pipe(file):
    file.unlink()
    os.mkfifo(file)


DAMAGE = {
    "an edited answer": lambda file: file.write_text(file.read_text().replace("true", "false")),
    "cut short": lambda file: file.write_text(file.read_text()[:-9]),
    "a later format": lambda file: file.write_text(file.read_text().replace('"format": 1', '"format": 2')),
    "another shape": lambda file: file.write_text('{"format": 1, "answers": [1]}'),
    "no text": lambda file: file.write_bytes(b"\xff\x00\x01"),
    "too large": lambda file: file.write_text(file.read_text() + " " * mcp_answers.FILE_LIMIT),
    "others may write it": lambda file: file.chmod(0o666),
    "a pipe": _replace_with_a_pipe,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_gives_nothing_and_is_written_anew(cache, damage):
    DAMAGE[damage](cache)
    assert mcp_answers.recall("question") is None
    mcp_answers.keep("question", {"result": "new"})
    assert mcp_answers.recall("question") == {"result": "new"}


def test_an_answer_serves_only_its_own_question_installation_and_user(cache, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr(mcp_answers, "installation", lambda: "another")
        assert not mcp_answers.has_answers() and mcp_answers.recall("question") is None
    with monkeypatch.context() as other:
        other.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
        assert mcp_answers.recall("question") is None
    cache.write_text(cache.read_text().replace("question", "another"))
    assert mcp_answers.recall("another") is None


def test_the_installation_is_another_once_a_file_that_defines_a_tool_is(tmp_path, monkeypatch):
    assert {Path(inspect.getfile(op.arguments)).parent for op in LEADER.values()} == {mcp_answers._TOOLS}
    monkeypatch.setattr(mcp_answers, "_TOOLS", tmp_path)
    (tmp_path / "tool.py").write_text("limit = 1")
    before = mcp_answers.installation.__wrapped__()
    assert mcp_answers.installation.__wrapped__() == before
    (tmp_path / "tool.py").write_text("limit = 10")
    assert mcp_answers.installation.__wrapped__() != before


def test_only_the_latest_answers_are_kept(cache):
    for number in range(mcp_answers.ANSWERS_KEPT):
        mcp_answers.keep(str(number), {"result": number})
    assert mcp_answers.recall("question") is None and mcp_answers.recall("0") == {"result": 0}


def test_a_tool_that_has_changed_is_listed_as_it_is_now(world):
    first_session(world)
    gate = hold(world)
    change = "from neta.hub.operations import ledger; object.__setattr__(ledger.NOTE, 'description', 'Changed.')"
    with (world.root / "site/sitecustomize.py").open("a") as site:
        site.write(f"    {change}\n")
    leader = world.lead()
    gate.touch()
    assert "Changed." in [tool["description"] for tool in leader.request("tools/list", {})["result"]["tools"]]


def waiting_keeper(world, label):
    (pid,) = until(lambda: world.running(f"keeper.py {label} "), f"a keeper for {label}")
    return psutil.Process(pid)


def test_the_next_workers_keepers_wait_for_them_and_end_with_the_session(world):
    world.script("default", ["sh", "neta progress known"], ["gate", "go"], ["say", "ok"])
    leader = world.lead()
    first, unused = waiting_keeper(world, "rw1"), waiting_keeper(world, "ro1")
    leader.delegate({"writer": True}, {"writer": True})
    assert first in psutil.Process(world.saw("at:go", "rw1")["pid"]).parents()
    second = waiting_keeper(world, "rw2")
    until(lambda: not unused.is_running(), "the keeper that no worker can use any more ending")
    assert "known" in leader.ok("neta_status").text
    world.open_gate("go")
    assert "rw2 done" in leader.wait("rw1", "rw2").text
    until(lambda: not second.is_running(), "the keeper ending with its worker")
    waiting_keeper(world, "ro3")
    leader.close()
    assert not world.processes()


def test_a_waiting_keeper_that_was_ended_costs_no_worker(world):
    leader = world.lead()
    keeper = waiting_keeper(world, "ro1")
    keeper.terminate()
    until(lambda: keeper.status() == psutil.STATUS_ZOMBIE, "its end")
    assert "ro1 done" in leader.wait(*leader.delegate({}).ids).text
