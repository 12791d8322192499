"""Taking over a worker's conversation."""

import pytest

from fixtures import neo, real_vendors
from fixtures.needs import needs
from fixtures.panes import configure, install
from fixtures.terminal import Terminal

REOPEN = '#!/bin/sh\necho "opened $1 as $SCRIPT_BACKEND in $PWD"; [ ! -e "/proc/$AGENT" ] || echo "too soon"; exit 5'


@pytest.fixture
def reopens(world):
    world.settings["backends"]["scripted"]["resume"] = {"command": "reopen", "args": ["{session}"]}
    world.save_settings()
    return install(world, "reopen", REOPEN)


def attach(world, *arguments):
    return world.run("neta", "attach", *arguments, env={"AGENT": str(world.saw("boot")["pid"])})


def test_it_waits_for_the_last_process_and_the_handover_outlasts_the_session(world, reopens):
    world.script("ro1", ["stubborn"], ["say", "over to you"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    done = attach(world, "ro1")
    assert (done.returncode, done.stdout) == (5, f"opened {world.saw('new')['session']} as scripted in {world.repo}\n")
    session = world.json("neta", "status")["session"]
    leader.close()
    assert "taken over" in world.lead("--resume", session).call("neta_send", workerId="ro1", message="more").text


def test_a_refusal_hands_nothing_over(world, reopens):
    world.script("ro1", ["gate", "go"], ["say", "ok"])
    world.script("ro2", boot=[["exit", 1]])
    leader = world.lead()
    leader.delegate({}, {})
    leader.wait("ro2")
    assert "it is still" in attach(world, "ro1").stderr
    assert "never began a conversation" in attach(world, "ro2").stderr
    world.open_gate("go")
    leader.wait("ro1")
    assert "no multiplexer" in leader.call("neta_attach", workerId="ro1").text
    reopens.unlink()
    assert "'reopen' was not found" in attach(world, "ro1").stderr
    assert not any(worker["attached"] for worker in world.workers().values())


def test_a_closed_session_gives_up_an_interrupted_worker_in_its_own_worktree(world, reopens):
    world.script("rw1", ["sh", "echo half > draft"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True, "isolated": True})
    world.saw("at:never")
    session = world.json("neta", "status")["session"]
    leader.close()
    assert attach(world, "rw1", "--session", session).stdout.endswith(f"{session}/worktrees/rw1\n")
    assert world.workers("--session", session)["rw1"]["attached"]
    world.lead()  # another session now holds the directory
    assert attach(world, "rw1", "--session", session).returncode == 5


def test_a_worker_cannot_attach(world, reopens):
    world.script("ro2", ["sh", "neta attach ro1"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({}, {"after": ["ro1"]}).ids)
    assert "only the user can attach" in world.saw("sh")["out"]


def test_claude_codes_own_interface_shows_what_its_worker_said(world, models):
    needs("tmux")
    real_vendors.configure_vendors(world, models({"Count the herons": ["Eleven herons."]}), "claude")
    leader = world.lead()
    leader.delegate({"task": "Count the herons.", "tier": "journeyman"})
    assert "Eleven herons." in leader.wait("ro1", seconds=85).text
    Terminal(world, "neta attach ro1").see("Eleven herons.", 120)


def test_neo_carries_on_its_workers_conversation(world, models):
    model = models({"Count the herons": ["Eleven herons."], "And the egrets": ["Two egrets."]})
    neo.configure(world, model)
    configure(world, tiers={"expert": {"backend": "neo"}})
    leader = world.lead()
    leader.wait(*leader.delegate({"task": "Count the herons."}).ids)
    done = world.run("neta", "attach", "ro1", stdin="And the egrets?\n")
    assert "Two egrets." in done.stdout, done.stderr
    assert "Count the herons" in model.requests[-1].text
