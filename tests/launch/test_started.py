"""`neta start`."""

import os
import signal

import pytest

from fixtures.model import call
from fixtures.neo import configure
from fixtures.real_vendors import configure_vendors, delegate, only_session, use_scripted_workers, vendor
from fixtures.rig import until
from fixtures.terminal import Terminal

pytestmark = pytest.mark.slow

DELEGATE = ["mcp", "neta_delegate", {"workers": [{"role": "worker", "tier": "expert", "task": "x", "writer": True}]}]


def start(world, *steps, settings=(), **more):
    world.settings["backends"]["boss"] = world.backend("boss")
    world.settings |= {"leader": {"backend": "boss"}, **dict(settings)}
    world.save_settings()
    world.script("boss", *steps, **more)
    return world.json("neta", "start", "Build it")["session"]


def leader_is(world, state):
    until(lambda: world.json("neta", "status")["leader"]["state"] == state, f"a leader that is {state}")


def prompts(world):
    return [row["text"] for row in world.events("prompt", "none")]


def test_it_survives_its_hub_and_takes_messages_in_turn(world):
    revive = [["mcp", "neta_send", {"workerId": "rw1", "message": "again"}], ["say", "revived"]]
    later = {"interrupted": revive, "rw1 done": [["mcp", "neta_wait", {}], ["say", "all built"]]}
    world.script("rw1", ["gate", "never"])
    session = start(world, DELEGATE, ["gate", "go"], ["say", "on it"], on=later)
    world.saw("at:never")
    assert "when its turn ends" in world.sh("neta send leader first; neta send leader second")
    os.kill(only_session(world)["pid"], signal.SIGKILL)
    assert world.json("neta", "status")["leader"] == {"backend": "boss", "state": "running", "pending": 2}
    world.open_gate("go")
    until(lambda: len(prompts(world)) == 4, "the news of its writer")
    leader_is(world, "idle")
    assert prompts(world)[1] == "first\n\nsecond" and "rw1 interrupted" in prompts(world)[2]
    world.sh("neta stop")
    until(lambda: not world.processes(), "nothing left running")
    shown = world.sh(f"neta watch leader --session {session}")
    assert "[prompt] Build it\non it\n[prompt] first" in shown and "all built" in shown and "You lead" not in shown


def test_a_leader_that_crashes_is_started_again_and_one_that_fails_waits_for_the_person(world):
    failure = ["fail", {"code": -32000, "message": "Authentication required"}]
    start(world, ["say", "so far"], ["exit", 9], on={"try now": [["say", "fine"]], "cut off": [failure]})
    leader_is(world, "failed")
    assert "not logged in" in world.sh("neta status") and len(prompts(world)) == 2
    world.sh("neta send leader try now")
    leader_is(world, "idle")
    assert "cut off" in prompts(world)[-1] and len({row["session"] for row in world.events("prompt")}) == 1


@pytest.mark.parametrize("offers", ["nothing", "amnesia"])
def test_a_leader_that_cannot_reopen_its_conversation_begins_a_new_one(world, offers):
    start(world, ["say", "hello"], on={"be brief": [["say", "so far"], ["exit", 9]]}, offers=[offers])
    world.sh("neta send leader be brief")
    until(lambda: len(prompts(world)) == 3, "a new conversation")
    leader_is(world, "idle")
    assert [prompts(world)[2].count(words) for words in ("You lead", "Build it", "be brief", "was lost")] == [1] * 4


@pytest.mark.parametrize("broken", ["boot", "start"])
def test_a_message_that_does_not_reach_the_leader_stays_pending_and_arrives_once(world, broken):
    failure = ["fail", {"code": -32000, "message": "Authentication required"}]
    start(world, failure)
    leader_is(world, "failed")
    world.script("boss", failure, boot=[["exit", 3]] if broken == "boot" else [])
    world.sh("neta send leader alpha")
    until(lambda: world.sh("neta watch leader").count("failed:") == 2, "another failure")
    assert world.json("neta", "status")["leader"]["pending"] == 1 and len(world.events("boot")) == 2
    world.script("boss", ["say", "fine"])
    world.sh("neta send leader beta")
    leader_is(world, "idle")
    assert prompts(world)[-1].endswith("# The task\n\nBuild it\n\nalpha\n\nbeta")
    assert world.json("neta", "status")["leader"]["pending"] == 0


def test_a_command_of_the_leader_waits_for_the_person(world):
    start(world, *(["mcp", "neta_exec", {"argv": ["touch", name]}] for name in ("a b", "c")), ["say", "ok"])
    assert (world.question()["workerId"], world.question()["text"]) == ("leader", "touch 'a b'")
    world.sh("neta answer q1 allow")
    world.sh(f"neta answer {world.question()['id']} deny -m 'not c'")
    leader_is(world, "idle")
    assert "not c" in world.saw("mcp")["out"] and world.sh("ls").splitlines() == ["README.md", "a b"]


def test_it_ends_when_idle_but_not_while_a_worker_works_and_can_be_started_again(world):
    world.script("rw1", ["sleep", 2], ["say", "ok"])
    session = start(world, DELEGATE, ["say", "on it"], settings={"limits": {"idleSeconds": 0.5}})
    until(lambda: not world.processes(), "its end")
    assert world.workers("--session", session)["rw1"]["state"] == "done"
    assert "limits.idleSeconds" in world.sh(f"neta watch leader --session {session}")
    assert world.json("neta", "start", "And more", "--resume", session)["session"] == session
    until(lambda: not world.processes(), "its second end")
    assert "And more" in prompts(world)[-1] and len({row["session"] for row in world.events("prompt", "none")}) == 1


def test_what_keeps_it_from_starting_is_said_by_the_command(world):
    world.script("scripted", boot=[["exit", 7]])
    for arguments, words in (
        (["x", "--leader", "scripted"], "code 7"),
        (["x", "--leader", "nope"], "nope"),
        ([" "], "empty"),
    ):
        done = world.run("neta", "start", *arguments)
        assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    assert world.json("neta", "sessions", "--all") == {"sessions": []} and not world.processes()
    session = start(world, ["say", "ok"])
    assert f"neta stop {session}" in world.run("neta", "start", "x").stderr


@pytest.mark.vendor
@pytest.mark.parametrize("backend", ["claude", "codex", "opencode", "neo"])
def test_a_real_leader_outlives_its_terminal_and_is_resumed_in_its_own_cli(world, models, backend):
    plays = {"ZZGO": [delegate("Look."), "left it running"], "ro1 done": [call("neta_wait"), "collected it"]}
    model = models(plays | {"ZZBACK": [call("neta_status"), "back again"]})
    configure(world, model) if backend == "neo" else configure_vendors(world, model, backend)
    use_scripted_workers(world)
    world.script("ro1", ["gate", "go"], ["say", "found it"])
    screen = Terminal(world, f"neta start ZZGO --leader {backend}")
    screen.see("exited with 0", 120)
    screen.tmux("kill-server")
    world.saw("at:go", seconds=90)
    leader_is(world, "idle")
    world.open_gate("go")
    until(lambda: model.asked("found it"), "the leader reading the report")
    leader_is(world, "idle")
    assert "collected it" in world.sh("neta watch leader")
    world.sh("neta stop")
    screen = Terminal(world, f"neta resume {only_session(world)['id']}", "two")
    screen.see("collected it", 120)
    screen.see("neo>" if backend == "neo" else getattr(vendor(backend), "IDLE", vendor(backend).READY))
    screen.type("ZZBACK")
    screen.see("back again", 90)
    last = model.asked("ZZBACK")[-1]
    assert "ZZGO" in last.text and "1 done" in last.results[-1]


def test_a_start_with_a_key_counts_once_and_its_hold_outlasts_a_resume(world):
    world.settings["backends"]["boss"] = world.backend("boss")
    world.save_settings()
    world.script("boss", ["say", "ready"], on={"Go on": [DELEGATE, ["mcp", "neta_wait", {}]]})
    world.script("rw1", ["sh", "echo new > new.txt && git add . && git commit -qm new"])
    order = ("neta", "start", "Build it", "--leader", "boss", "--hold", "--once", "key")
    session = world.json(*order)["session"]
    leader_is(world, "idle")
    world.sh("neta stop")
    assert world.json(*order)["session"] == session and not world.json("neta", "sessions")["sessions"]
    for _ in range(2):
        world.json("neta", "start", "Go on", "--resume", session, "--once", "another")
    until(lambda: world.json("neta", "status")["held"] == ["rw1"], "a held change")
    assert "Every change is held" in prompts(world)[0] and not (world.repo / "new.txt").exists()


def test_replies_gives_each_turns_last_message_once_and_waits_for_the_next(world):
    long = "word " * 8000 + "end"
    steps = [["say", "looking"], ["tool", "true"], ["say", long]]
    session = start(world, *steps, on={"more": [["say", "second"]]})
    first = world.json("neta", "replies", "--wait", "30")
    assert first["replies"] == [{"from": "leader", "text": long}] and first["leader"]["state"] == "idle"
    assert world.json("neta", "replies", "--after", first["cursor"], "--wait", "0.1")["replies"] == []
    world.sh("neta send leader more")
    assert world.sh(f"neta replies --after {first['cursor']} --wait 30").strip() == "leader: second"
    world.sh("neta stop")
    closed = world.json("neta", "replies", "--session", session, "--wait", "30")
    assert len(closed["replies"]) == 2 and not closed["live"]
