"""Permission questions: who answers them, what waits meanwhile, and what the agent hears."""

import os
import signal
import time

import pytest

from fixtures.rig import until
from neta.repo.observer import SLACK

ASK = ["ask", "execute"]


@pytest.fixture(autouse=True)
def asking(world):
    world.settings["writers"] = {"ask": ["ls"]}
    world.save_settings()


def question(leader):
    return until(lambda: leader.person("questions").data["questions"], "a question")[0]


def test_it_shows_all_of_the_command_and_each_answer_counts_once(world, lead):
    sly = "ls #\r\x1b[2K\u202eharmless\nq9: rw1 asks"
    world.script("rw1", ["ask", "execute", {"command": sly}], ["ask", "edit"], ASK, ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    assert question(leader)["text"] == "ls #\\r\\x1b[2K\\u202eharmless\nq9: rw1 asks"
    assert "\n  │ q9: rw1 asks" in leader.person("questions").text
    assert "rw1 waits for the user's permission (q1" in leader.wait("rw1", seconds=0).text
    assert "rw1 waits for the user's permission (q1" in leader.person("status").text
    assert "no question 'q7'" in leader.person("answer", id="q7", allow=True).text
    assert not leader.person("answer", id="1", allow=True).error
    assert question(leader)["id"] == "q2"
    assert "q1 was answered or withdrawn" in leader.person("answer", id="q1", allow=True).text
    leader.person("answer", id="q2", allow=False)
    assert "the user denied it" in leader.wait("rw1").text
    assert [row["allowed"] for row in world.events("ask")] == [True, True, False]


@pytest.mark.parametrize(("offers", "event"), [([], "prompt"), (["steering"], "steer")])
def test_a_denial_carries_its_reason(world, lead, offers, event):
    world.script("rw1", ASK, ["say", "ok"], offers=offers)
    leader = lead()
    leader.delegate({"writer": True})
    leader.person("answer", id=question(leader)["id"], allow=False, message="use find")
    assert " done " in leader.wait("rw1").text
    assert "the user denied it, saying: use find" in world.events(event)[-1]["text"]
    assert len(world.events("prompt")) == (1 if offers else 2)


@pytest.mark.slow
def test_while_it_waits_no_clock_runs_and_the_persons_edits_are_their_own(world, lead):
    world.settings["limits"] = {"stallSeconds": 1.5}
    world.save_settings()
    world.script("rw1", ASK, ["sh", "touch made"], ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True, "budget": {"seconds": 2.5}})
    asked = question(leader)
    time.sleep(SLACK + 1)  # spans of time have to pass: the clocks', and the slack on each side of a call
    world.sh("echo mine > notes")
    time.sleep(SLACK + 0.3)
    assert not leader.workers()["rw1"]["stalled"]
    leader.person("answer", id=asked["id"], allow=True)
    assert " done " in leader.wait("rw1").text and leader.workers()["rw1"]["change"]["files"] == ["made"]


@pytest.mark.parametrize("tool", ["neta_send", "neta_kill"])
def test_it_is_withdrawn_with_its_turn(world, lead, tool):
    world.script("rw1", ASK, ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    question(leader)
    leader.ok(tool, workerId="rw1", **({"message": "turn left"} if tool == "neta_send" else {}))
    leader.wait("rw1")
    assert "withdrawn" in leader.person("answer", id="q1", allow=True).text
    assert not leader.person("questions").data["questions"] and not any(row["allowed"] for row in world.events("ask"))


def test_the_host_runs_no_such_command_unasked(world, lead):
    world.script("ro1", ["mcp", "neta_try", {"command": "ls -l"}], ["say", "ok"])
    leader = lead()
    order = {"role": "worker", "tier": "expert", "task": "x", "writer": True, "verify": ["true && ls"]}
    assert "writers.ask" in leader.call("neta_delegate", workers=[order]).text
    leader.delegate({})
    leader.person("answer", id=question(leader)["id"], allow=False, message="not now")
    assert "not now" in world.saw("mcp")["out"] and "README" not in world.saw("mcp")["out"]


def test_no_agent_can_answer_and_an_id_is_not_given_again_after_a_crash(world):
    world.script("rw1", ASK, ["say", "ok"], on={"again": [ASK]})
    world.script("ro2", ["sh", "env -u NETA_WORKER_ID -u NETA_WORKER_TOKEN neta answer q1 allow"], ["say", "tried"])
    leader = world.lead()
    leader.delegate({"writer": True})
    world.question()
    bare = ["env", "-i", f"HOME={world.home}", world.which("neta")]
    for argv in (["neta", "answer", "q1", "allow"], [*bare, "answer", "q1", "allow"], ["neta", "send", "leader", "hi"]):
        assert "Only the user" in leader.ok("neta_exec", argv=argv).text
    leader.delegate({})
    assert "Only the user" in world.saw("sh", "ro2")["out"] and not world.events("ask")
    (session,) = world.json("neta", "sessions")["sessions"]
    os.kill(session["pid"], signal.SIGKILL)
    leader.process.wait(60)
    assert world.json("neta", "questions", "--session", session["id"]) == {"questions": []}
    leader = world.lead("--resume", session["id"])
    assert world.json("neta", "questions") == {"questions": []}
    leader.ok("neta_send", workerId="rw1", message="again")
    assert world.question()["id"] == "q2"


def test_a_wait_in_which_a_worker_was_at_work_was_not_idle(world, lead):
    leader = lead()
    leader.delegate({})
    until(lambda: leader.workers()["ro1"]["state"] == "done", "its end")
    assert not leader.person("wake", seconds=0.1).data["standstill"]
    leader.wait("ro1")
    until(lambda: leader.person("wake", seconds=0.1).data["standstill"], "a standstill")


def test_a_leader_in_its_own_cli_gets_a_message_with_its_next_reply(world, lead):
    world.script("ro1", ["gate", "never"])
    leader = lead()
    leader.delegate({})
    assert "next tool reply" in world.sh("neta send leader use tabs")
    assert "Pending for the leader: 1 message" in world.sh("neta status")
    assert "neta_status" in leader.person("wake").text and not leader.person("wake", seconds=0).text
    assert leader.wait("ro1", seconds=40).text.endswith("use tabs")
    assert "use tabs" not in leader.ok("neta_status").text and "Pending" not in world.sh("neta status")
    assert "use tabs" in world.sh("neta watch leader")
    assert leader.call("neta_send", workerId="leader", message="hi").error
