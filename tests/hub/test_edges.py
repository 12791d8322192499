"""Endings that could pass for something else, and commands that could reach the wrong place."""

import json
import os
import resource
import signal
import socket

from fixtures.rig import until

COMMIT = "touch $NETA_WORKER_ID.txt && git add $NETA_WORKER_ID.txt && git commit -qm $NETA_WORKER_ID"


def test_a_turn_cut_by_its_budget_is_blocked_whatever_the_agent_calls_it(world, lead):
    spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 3, "currency": "USD"}}
    world.script("ro1", ["say", "Let me begin."], ["gate", "never"], offers=["end_turn on cancel"])
    world.script("ro2", ["say", "All of it."], ["update", spent])
    leader = lead()
    leader.delegate({"budget": {"seconds": 0.5}}, {"budget": {"usd": 1}})
    leader.wait("ro1")
    leader.wait("ro2")
    assert [row["state"] for row in leader.workers().values()] == ["blocked", "done"]


def test_a_revival_that_crashes_keeps_the_earlier_result_and_stays_in_the_summary(world, lead):
    world.script("ro1", ["say", "the report"], on={"again": [["exit", 1]]})
    leader = lead()
    leader.wait(*leader.delegate({}).ids)
    leader.ok("neta_send", workerId="ro1", message="again")
    assert "before this, the worker said:\n> the report" in leader.wait().text and leader.ok("neta_status").ids == [
        "ro1"
    ]


def test_a_wait_that_only_a_blocked_worker_could_end_says_so_at_once(world, lead):
    world.script("ro1", ["sh", "neta blocked why"], ["gate", "never"])
    leader = lead()
    leader.delegate({}, {"after": ["ro1"]}, {"after": ["ro2"]})
    leader.wait("ro1")
    text = leader.wait("ro3", seconds=600).text
    assert "Held up by ro1" in text and "Timed out" not in text


def test_what_the_checks_leave_is_not_the_writers_and_does_not_stop_a_landing(world, lead):
    world.script("default", ["sh", COMMIT], ["say", "ok"])
    leader = lead()
    for order in ({"isolated": True}, {}):
        text = leader.wait(*leader.delegate({"writer": True, "verify": ["touch generated"], **order}).ids).text
        assert " done (" in text and "uncommitted changes" not in text
    assert "while they ran: generated" in text and len(world.sh("git worktree list").splitlines()) == 1


def test_a_blank_check_verifies_nothing(world, lead):
    world.settings["verify"] = " "
    world.save_settings()
    leader = lead()
    assert "not verified" in leader.wait(*leader.delegate({"writer": True}).ids).text


def test_undo_and_report_never_take_another_directorys_session_unasked(world):
    world.script("default", ["sh", COMMIT], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    elsewhere, world.repo = world.repo, world.scripts
    assert [world.run("neta", *words).returncode for words in (["undo", "rw1"], ["report"])] == [1, 1]
    assert (elsewhere / "rw1.txt").exists() and str(elsewhere) in world.run("neta", "inspect", "rw1").stderr


def test_after_its_hub_dies_a_bare_session_ends_what_is_left_and_its_writer_can_be_undone(world):
    world.script("rw1", ["sh", COMMIT], ["daemon", "sleep 4321"], ["stubborn"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True})
    world.saw("at:never")
    (live,) = world.json("neta", "sessions")["sessions"]
    for pid in (live["pid"], *world.running("keeper.py rw1")):
        os.kill(pid, signal.SIGKILL)
    assert leader.process.wait(90) == 1 and not world.processes()
    assert world.run("neta", "undo", "rw1", "--session", live["id"]).returncode == 0
    assert world.sh("ls").split() == ["README.md"]


def test_running_out_of_descriptors_does_not_end_the_session(world):
    world.script("ro1", ["gate", "go"], ["say", "unharmed"])
    leader = world.lead()
    leader.delegate({})
    world.saw("at:go")
    (live,) = world.json("neta", "sessions")["sessions"]
    resource.prlimit(live["pid"], resource.RLIMIT_NOFILE, (64, 64))
    folder = world.home / ".neta/sessions" / live["id"]
    callers = [socket.socket(socket.AF_UNIX) for _ in range(80)]
    for caller in callers:
        caller.connect(str(folder / "hub.sock"))
    until(lambda: "cannot accept" in (folder / "hub.log").read_text(), "the hub running out")
    for caller in callers:
        caller.close()
    world.open_gate("go")
    assert "unharmed" in leader.wait("ro1").text


def test_fields_that_a_model_fills_in_or_combines_are_neither_refused_nor_dropped(world, lead):
    leader = lead()
    leader.ok("neta_note", text="x", close="")
    leader.ok("neta_note", text="", close="n1")
    leader.ok("neta_goal", op="init", originalIntent="a")
    text = leader.ok("neta_goal", op="revise", workingObjective="b", discoveryPolicy="locked").text
    assert "revision 2, discoveries locked" in text
    leader.delegate({}, team="", seed="")
    assert "ro1 finished" in leader.ok("neta_wait", workerIds="ro1", roomEvents="").text
    world.run("neta", "send", "ro1", "use", "-h", "here")
    until(lambda: "use -h here" in world.saw("prompt")["text"], "the message arriving")


def test_requests_piped_into_neta_mcp_are_answered_before_it_ends(world):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "neta_note", "arguments": {"text": "x"}}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    assert "Opened note n1" in world.run("neta", "mcp", stdin=lines).stdout


def test_a_move_to_a_backend_that_cannot_start_goes_on_or_comes_back_whole(world, lead):
    limit = {"code": -32603, "message": "Usage limit reached. Try again in 2 hours."}
    world.settings["backends"] |= {"broken": {"command": "false"}, "spare": world.backend("spare")}
    world.settings["tiers"]["expert"]["fallback"] = ["broken"]
    world.settings["tiers"]["architect"]["fallback"] = ["broken", "spare"]
    world.save_settings()
    world.script("scripted", ["say", "first report"], on={"new order": [["fail", limit]]})
    leader = lead()
    leader.wait(*leader.delegate({}, {"tier": "architect"}).ids)
    for worker in ("ro1", "ro2"):
        leader.ok("neta_send", workerId=worker, message="a new order")
    assert "Try again after" in leader.wait().text
    stayed, moved = leader.workers().values()
    assert (stayed["backend"], stayed["result"]) == ("scripted", "first report")
    assert stayed["conversationId"] == world.saw("new", "ro1")["session"]
    assert (moved["state"], moved["backend"]) == ("done", "spare") and "a new order" in world.saw("prompt", "ro2")[
        "text"
    ]


def test_a_queued_worker_does_not_try_a_backend_that_has_been_set_aside(world, lead):
    world.settings["backends"]["spare"] = world.backend("spare")
    world.settings["tiers"]["expert"]["fallback"] = ["spare"]
    world.save_settings()
    world.script("scripted", ["fail", {"code": -32603, "message": "usage limit"}])
    leader = lead()
    leader.wait(*leader.delegate({"writer": True}, {"writer": True}).ids)
    assert [row["backend"] for row in world.events("boot")] == ["scripted", "spare", "spare"]


def test_a_message_reaches_an_isolated_writer_before_its_commits_land(world, lead):
    world.script("rw1", ["gate", "go"], ["say", "ok"])
    world.script(
        "rw2", ["sh", COMMIT], ["say", "ok"], on={"wrong": [["sh", "git reset --hard HEAD~"], ["say", "gone"]]}
    )
    leader = lead()
    leader.delegate({"writer": True}, {"writer": True, "isolated": True})
    until(lambda: world.json("neta", "status")["writerSlot"]["queue"] == ["rw2"], "it queueing to land")
    leader.ok("neta_send", workerId="rw2", message="that is wrong")
    until(lambda: len(world.events("end", "rw2")) == 2, "its second turn")
    world.open_gate("go")
    leader.wait()
    assert world.sh("git log --format=%s") == "first\n"


def test_an_agent_that_dies_during_a_check_still_gets_the_checks_output(world, lead):
    world.script("rw1", ["say", "done"], on={"not yet": [["sh", "touch ready"], ["say", "mended"]]})
    leader = lead()
    check = f"test -e ready || {{ until test -e {world.scripts}/go; do sleep 0.02; done; echo not yet; false; }}"
    leader.delegate({"writer": True, "verify": [check]})
    until(lambda: world.running("until test"), "the check running")
    os.kill(world.saw("end")["pid"], signal.SIGKILL)
    until(lambda: len(world.running("keeper.py")) == 1, "its keeper leaving")
    world.open_gate("go")
    assert "mended" in leader.wait().text


def test_a_dependency_that_is_revived_is_waited_for_again(world, lead):
    world.script("ro1", ["say", "a finding"], on={"wrong": [["gate", "never"]]})
    world.script("rw2", ["gate", "go"], ["say", "ok"])
    leader = lead()
    leader.delegate({}, {"writer": True}, {"writer": True, "after": ["ro1"]})
    leader.wait("ro1")
    leader.ok("neta_send", workerId="ro1", message="that is wrong")
    world.open_gate("go")
    leader.wait("rw2")
    leader.ok("neta_kill", workerId="ro1")
    assert "because ro1 is killed" in leader.wait("rw3").text and not world.events("boot", "rw3")


def test_a_name_means_one_worker_or_is_refused_and_a_rooms_is_taken_as_it_was_given(world, lead):
    world.script("default", ["gate", "never"])
    leader = lead()
    leader.delegate({"name": "twin"}, {"name": "twin"}, team="a  b")
    assert "ro1, ro2" in leader.call("neta_kill", workerId="twin").text
    leader.ok("neta_send", room="a  b", message="hello")
    assert "leader: hello" in leader.ok("neta_inspect", workerId="a  b").text
