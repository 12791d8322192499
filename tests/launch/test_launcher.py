"""`neta` and `neta resume`, around a stand-in for the leader's CLI."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from fixtures.needs import needs
from fixtures.rig import until
from fixtures.stand_in import Launched, install_stand_in, leaders, option, relay
from fixtures.terminal import Terminal


@pytest.fixture(autouse=True)
def stand_in(world):
    install_stand_in(world)


def sessions(world):
    return world.json("neta", "sessions", "--all")["sessions"]


def refusal(world, *arguments):
    done = world.run("neta", *arguments)
    assert done.returncode != 0 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def test_the_tier_selector_is_remembered_enforced_by_the_hub_and_cancelled_by_esc(world):
    needs("tmux")
    screen = Terminal(world, "neta")
    screen.see("apprentice")
    screen.press("Escape")
    screen.see("exited with 130")
    assert not sessions(world) and not leaders(world)

    screen = Terminal(world, "neta", "two")
    screen.see("apprentice")
    screen.press("Space", "Enter")
    reply = relay(world).call("neta_delegate", workers=[{"role": "scout", "tier": "intern", "task": "x"}])
    assert reply.error and "Use journeyman, expert, architect" in reply.text
    assert "- apprentice" not in Path(option(leaders(world)[0], "--append-system-prompt-file")).read_text()
    screen.type("0")
    screen.see("exited with 0")

    Terminal(world, "neta", "three").see("○ apprentice")


def test_the_leader_selector_appears_only_when_there_is_a_choice(world):
    needs("tmux")
    (world.home / ".neo").mkdir()
    config = {"provider": "custom-openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"}
    (world.home / ".neo/config.json").write_text(json.dumps(config))
    screen = Terminal(world, "neta")
    screen.see("Who leads?")
    screen.press("Down", "Enter")
    screen.see("apprentice")
    screen.press("Escape")
    screen.see("exited with")
    assert json.loads((world.home / ".neta/startup.json").read_text())["leader"] == "neo"
    screen = Terminal(world, "neta --leader claude", "two")
    screen.see("apprentice")
    assert "Who leads?" not in screen.text()


def test_a_piped_launch_asks_nothing_and_passes_on_arguments_and_the_exit_code(world):
    (world.home / ".neta/startup.json").write_text('{"tiers": ["expert"]}')
    launched = Launched(world, "--", "--model", "opus", "status")
    assert launched.leader["argv"][-3:] == ["--model", "opus", "status"]
    assert launched.relay().delegate({"tier": "apprentice"}).ids == ["ro1"]
    assert launched.id in refusal(world) and len(leaders(world)) == 1
    assert f"neta resume {launched.id}" in launched.quit(3) and launched.process.returncode == 3


def test_a_yes_at_launch_trusts_the_project_and_quitting_offers_to_let_workers_finish(world):
    needs("tmux")
    (world.repo / ".neta").mkdir()
    (world.repo / ".neta/settings.json").write_text('{"verify": ["echo checked"]}')
    world.script("rw1", ["gate", "go"], ["say", "finished late"])
    screen = Terminal(world, "neta")
    screen.see("echo checked")
    screen.see("Allow these?")
    screen.press("y", "Enter")
    screen.see("apprentice")
    screen.press("Enter")
    relay(world).delegate({"writer": True})
    world.saw("at:go")
    screen.type("0")
    screen.see("Let them finish?")
    screen.press("Enter")
    screen.see("Waiting")
    world.open_gate("go")
    screen.see("exited with 0")
    row = world.workers("--session", sessions(world)[0]["id"])["rw1"]
    assert (row["state"], row["verified"]) == ("done", True)


@pytest.mark.slow
def test_what_is_missing_or_mistyped_gets_one_line(world):
    assert "Did you mean 'claude'" in refusal(world, "--leader", "cluade")
    assert "Did you mean 'status'" in refusal(world, "stauts")
    assert "neta resume" in refusal(world, "--", "--continue")
    assert "No session is live" in refusal(world, "status")
    assert "--help" in refusal(world, "--mux", "screen")
    (node := world.root / "bin/node").write_text("#!/bin/sh\necho v18.19.0\n")
    node.chmod(0o755)
    world.settings = {"backends": {name: {"disabled": True} for name in ("codex", "opencode")}}
    world.save_settings()
    assert "Node 18 is too old" in refusal(world)
    world.env["PATH"] = os.path.dirname(world.which("neta"))
    assert "npm install -g" in refusal(world)
    assert not sessions(world)


def test_of_launches_that_race_exactly_one_leads(world):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    racers = [subprocess.Popen([world.which("neta")], env=world.env, cwd=world.repo, **pipes) for _ in range(3)]
    until(lambda: sum(racer.poll() is not None for racer in racers) == 2 and leaders(world), "two giving way")
    (session,) = sessions(world)
    assert all(session["id"].encode() in racer.stderr.read() for racer in racers if racer.returncode)
    assert len(leaders(world)) == 1


def test_the_leaders_tools_come_back_by_themselves_after_the_hub_is_killed(world):
    world.script("rw1", ["sh", "touch half"], ["daemon", "sleep 4321"], ["gate", "never"])
    launched = Launched(world)
    leader, second = launched.relay(), launched.relay()
    leader.delegate({"writer": True})
    world.saw("at:never")
    (world.home / ".neta/settings.json").write_text("{ in the middle of an edit")
    killing = leader.call("neta_exec", argv=["sh", "-c", f"kill -9 {launched.hub()}; sleep 600"])
    assert killing.error and "hub stopped" in killing.text
    text = leader.wait().text
    assert "rw1 interrupted" in text and "uncommitted changes: 1 files (half)" in text
    assert not world.running("sleep 4321") and len(world.events("boot")) == 1
    assert "1 interrupted" in second.ok("neta_status").text
    assert "ro2 finished" in leader.wait(*leader.delegate({}).ids).text


def test_a_relay_may_die_and_come_back_without_the_session_noticing(world):
    world.script("ro1", ["gate", "go"], ["say", "carried on"])
    launched = Launched(world)
    first = launched.relay()
    first.delegate({})
    first.process.kill()
    world.open_gate("go")
    assert "carried on" in launched.relay().wait().text


@pytest.mark.parametrize("end", ["launcher killed", "leader killed", "terminal closed", "neta stop"])
def test_however_a_session_ends_nothing_is_left_and_it_resumes(world, end):
    needs("tmux")
    world.script("rw1", ["daemon", "sleep 4321"], ["gate", "never"], on={"go on": [["say", "revived"]]})
    if end == "terminal closed":
        screen = Terminal(world, "neta")
        screen.see("apprentice")
        screen.press("Enter")
    else:
        launched = Launched(world)
    relay(world).delegate({"writer": True})
    world.saw("at:never")
    match end:
        case "launcher killed":
            launched.process.kill()
        case "leader killed":
            os.kill(launched.leader["pid"], signal.SIGKILL)
        case "terminal closed":
            screen.tmux("kill-server")
        case "neta stop":
            assert world.run("neta", "stop", launched.id[:4]).returncode == 0 and not world.running("agent.py")
    until(lambda: not world.processes(), "every process ending")

    (session,) = sessions(world)
    resumed = Launched(world, "resume", session["id"])
    assert option(resumed.leader, "--resume") == session["conversationId"] == option(leaders(world)[0], "--session-id")
    leader = resumed.relay()
    assert "rw1 interrupted" in leader.wait().text and len(world.events("boot")) == 1
    leader.ok("neta_send", workerId="rw1", message="go on")
    assert "revived" in leader.wait().text


def test_resume_refuses_rather_than_guesses(world):
    launched = Launched(world)
    assert "already live" in refusal(world, "resume", launched.id)
    launched.quit()
    assert f"Did you mean {launched.id}" in refusal(world, "resume", launched.id[:6])
    again = Launched(world, "resume", launched.id)
    assert "--session-id" in again.leader["argv"]  # it was never prompted, so its CLI has nothing to resume
    again.quit()

    world.lead().close()
    assert "neta mcp --resume" in refusal(world, "resume", sessions(world)[-1]["id"])
    shutil.rmtree(world.repo)
    world.repo = world.home
    assert "is gone" in refusal(world, "resume", launched.id)


def test_a_session_whose_conversation_never_arrived_says_so_and_is_not_resumed(world):
    launched = Launched(world)
    with closing(sqlite3.connect(world.home / ".neta/sessions" / launched.id / "session.db")) as store, store:
        # As under a CLI that was to report its id by a hook, which never ran.
        store.execute("UPDATE facts SET value = json_set(value, '$.conversation', NULL) WHERE key = 'about'")
    assert "conversation-id:no" in launched.relay().ok("neta_note", text="x").text
    assert "conversation-id:no" in world.run("neta", "status").stdout
    launched.quit()
    assert "conversation-id:no" in world.run("neta", "sessions", "--all").stdout
    assert "conversation-id:no" in refusal(world, "resume", launched.id)
    assert "You lead a team" in world.lead("--resume", launched.id).hello["instructions"]
