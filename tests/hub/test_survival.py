"""Faults of the machine, and the limits that keep a session small."""

import json
import os
import queue
import re
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import neta
from fixtures.needs import skip
from fixtures.rig import Mcp, until
from neta.quick import wire


def live(world):
    (session,) = world.json("neta", "sessions")["sessions"]
    return session


@pytest.mark.parametrize("victim", ["keeper", "worker"])
def test_a_killed_keeper_or_worker_frees_the_slot_only_once_its_tree_is_dead(world, victim):
    world.script("rw1", ["daemon", 'env -i HOME="$HOME" sleep 4321'], ["gate", "never"])
    world.script("rw2", ["gate", "go"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True})
    agent = psutil.Process(world.saw("at:never")["pid"])
    (agent.parent() if victim == "keeper" else agent).kill()
    world.saw("at:go")
    assert not world.running("sleep 4321") and agent.pid not in world.processes()
    assert "rw1 failed" in leader.wait("rw1").text


def test_what_outlived_both_hub_and_keeper_is_ended_before_a_resume(world):
    world.script("rw1", ["daemon", "sleep 4321"], ["gate", "never"])
    world.lead().delegate({"writer": True})
    keeper, session = psutil.Process(world.saw("at:never")["pid"]).ppid(), live(world)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (keeper, session["pid"]):
            os.kill(pid, number)
    assert world.running("sleep 4321")
    world.lead("--resume", session["id"])
    assert not world.running("sleep 4321")


def test_a_reused_process_id_makes_no_session_look_alive_and_is_left_alone(world):
    leader = world.lead()
    session = live(world)
    (record,) = (world.home / ".neta/live").glob("*.json")
    stale = json.loads(record.read_text())
    leader.close()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        record.write_text(json.dumps({**stale, "pid": stranger.pid}))
        assert world.json("neta", "sessions")["sessions"] == []
        assert world.run("neta", "stop", session["id"]).returncode != 0
        world.lead("--resume", session["id"]).close()
        assert stranger.poll() is None


def test_a_full_disk_acknowledges_nothing_and_the_session_goes_on_once_there_is_room(world):
    disk = world.home / ".neta/sessions"
    disk.mkdir()
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode:
        skip("a small disk needs a mount namespace")
    mounted = f"mount -t tmpfs -o size=4m none '{disk}' && exec neta mcp"
    leader = Mcp(["unshare", "--map-root-user", "--mount", "sh", "-c", mounted], world.env, world.repo)
    filler = Path(f"/proc/{leader.process.pid}/root{disk}/.filler")
    world.script("rw1", ["gate", "go"], ["say", "finished in the dark"])
    leader.delegate({"writer": True})
    world.saw("at:go")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(8 << 20))

    refused = leader.call("neta_note", text="never acknowledged")
    assert refused.error and "disk" in refused.text
    world.open_gate("go")
    assert "disk" in leader.call("neta_wait").text
    filler.unlink()
    until(lambda: "rw1" not in leader.ok("neta_status").ids, "the outcome being recorded")
    assert "finished in the dark" in leader.wait("rw1").text and "No open notes" in leader.ok("neta_note").text
    assert "rw2 finished" in leader.wait(*leader.delegate({"writer": True}).ids).text


def test_a_deleted_directory_fails_its_work_and_not_the_session(world):
    world.script("rw1", ["gate", "go"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True})
    world.saw("at:go")
    shutil.rmtree(world.repo)
    world.open_gate("go")
    text = leader.wait().text
    assert "its changes are unknown" in text and "rw2 failed" in text and "fault in neta" not in text
    assert "deleted" in leader.call("neta_delegate", workers=[{"role": "scout", "tier": "expert", "task": "x"}]).text
    leader.close()


def test_an_upgrade_under_a_live_session_does_no_harm(world):
    installed = world.root / "site"
    for name in ("neta", "roles", "flavors"):
        shutil.copytree(Path(neta.__file__).parents[1] / name, installed / name)
    world.script("default", ["sh", "git commit -q --allow-empty -m work"], ["say", "fine"])
    leader = Mcp([sys.executable, "-m", "neta", "mcp"], {**world.env, "PYTHONPATH": str(installed)}, world.repo)
    leader.tools()
    shutil.rmtree(installed)
    text = leader.wait(
        *leader.delegate({"writer": True, "verify": ["true"]}, {"writer": True, "isolated": True}, {}).ids
    ).text
    assert text.count("the worker says:\n> fine") == 3, text
    assert not leader.call("neta_exec", argv=["true"]).error and not leader.call("neta_diff", workerId="rw1").error


def test_a_command_that_speaks_another_protocol_is_told_how_to_go_on(world, monkeypatch):
    world.lead()
    (socket,) = (world.home / ".neta/sessions").glob("*/hub.sock")
    monkeypatch.setattr(wire, "PROTOCOL", 2)
    with pytest.raises(wire.Refused, match="neta resume"):
        wire.call(str(socket), "status")


def test_a_line_that_is_not_a_request_costs_the_leader_nothing(world):
    leader = world.lead()
    leader.waiting[None] = errors = queue.Queue()
    leader.process.stdin.write(b"\n\xff not json\n[1]\n")
    assert leader.request("server/discover", {})["error"]["code"] == -32601
    assert errors.qsize() == 2 and "neta_wait" in leader.tools()


def test_noise_around_a_message_and_a_line_past_the_limit_are_survived_in_bounded_memory(world):
    world.script(
        "ro1",
        ["raw", "\x1b]0;{title}\x07npm notice \x1b[0m"],
        ["say", "seen "],
        ["flood", 1, 100_000_000],
        ["say", "too"],
    )
    world.script("ro2", ["flood", 100, 1_000_000], ["gate", "never"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    assert (
        world.workers()["ro1"]["result"] == "seen too"
        and "dropped a line" in leader.ok("neta_inspect", workerId="ro1").text
    )
    text = leader.wait(*leader.delegate({}).ids).text
    assert "ro2 failed" in text and "limit" in text and len(text) < 20_000
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{live(world)['pid']}/status").read_text())
    assert int(peak[1]) < 450_000


def test_a_token_is_in_no_command_line_or_file_and_state_is_private(world):
    world.script("ro1", ["sh", "echo $NETA_WORKER_TOKEN"], ["hold_mcp"], ["say", "a" * 30_000], ["gate", "go"])
    umask = os.umask(0)
    try:
        leader = world.lead()
    finally:
        os.umask(umask)
    leader.delegate({})
    world.saw("at:go")
    token = world.saw("sh")["out"].strip()
    assert len(token) == 32 and not world.running(token)
    assert world.run("neta", "progress", "x", env={"NETA_WORKER_TOKEN": "0" * 32}).returncode != 0
    world.open_gate("go")
    leader.wait()
    leader.ok("neta_exec", argv=["true"])
    state = [path for path in (world.home / ".neta").rglob("*") if path.name != "settings.json"]
    assert [path for path in state if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert [path for path in state if path.is_file() and token.encode() in path.read_bytes()] == []


def test_a_worker_has_only_its_own_rights_whatever_it_runs(world):
    bare = 'env -i PATH="$PATH" HOME="$HOME" neta'
    tries = [f"{bare} stop", f"{bare} trust --yes", f"cd / && {bare} mcp", f"{bare} send ro2 x", f"{bare} workers"]
    world.script(
        "rw1", *(["sh", line] for line in tries), ["sh", "NETA_WORKER_ID=ro2 neta progress mine"], ["say", "ok"]
    )
    world.script("ro2", ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True}, {})
    leader.wait("rw1")
    assert [row["rc"] for row in world.events("sh")] == [1] * len(tries) + [0]
    assert [row["progress"] for row in world.workers().values()] == ["mine", None]


def test_an_idle_session_is_never_scheduled(world):
    world.script("ro1", ["gate", "never"])
    leader = world.lead()
    leader.delegate({})
    world.saw("at:never")
    until(lambda: world.running("keeper.py ro2") and world.running("keeper.py rw2"), "the next workers' keepers")
    ours = [psutil.Process(pid) for pid, command in world.processes().items() if "agent.py" not in command]

    def slept_through_a_second():
        before = [process.num_ctx_switches() for process in ours]
        with pytest.raises(psutil.TimeoutExpired):
            ours[0].wait(1.2)
        return before == [process.num_ctx_switches() for process in ours]

    until(slept_through_a_second, "a second in which no process of the session runs")


@pytest.mark.parametrize(
    "arguments", [["--version"], ["status"], ["progress", "x"], ["guard"], ["hook", "idle"], ["relay"]]
)
def test_short_commands_import_nothing_heavy(world, arguments):
    world.lead()
    (socket,) = (world.home / ".neta/sessions").glob("*/hub.sock")
    arguments = [*arguments, str(socket)] if arguments == ["relay"] else arguments
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls | head"}})
    done = world.run("neta", *arguments, stdin=call, env={"PYTHONPROFILEIMPORTTIME": "1", "NETA_SOCKET": str(socket)})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "neta" in imported and not imported & {"click", "pydantic", "mcp", "anyio", "rich", "psutil", "sqlite3"}
