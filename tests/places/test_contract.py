"""What every kind of place promises: real OpenSSH, podman and Slurm, a command, and Kubernetes' real API server."""

import json
import os
import re
import signal

import psutil
import pytest

from fixtures.rig import until

KINDS = ["ssh", "container", "slurm", "kubernetes", "command"]
pytestmark = pytest.mark.slow
every_kind = pytest.mark.parametrize("kind", KINDS)
FEATURE = "hostname > where.txt && git add where.txt && git commit -qm feature"
LEASE = 8  # a busy machine must not be silent for that long
PATIENCE = 80


def state(world, worker="rw1"):
    return world.workers()[worker]["state"]


def has_come_home(world):
    return "feature" in world.sh("git log --branches --format=%s")


@every_kind
def test_a_writer_has_its_tools_and_only_listed_variables_is_checked_there_lands_here_and_goes_on(world, place, kind):
    private = {"PRIVATE": "kept-here", "SLURM_JWT": "kept-here", "no_proxy": "kept-here.invalid"}
    world.env |= {"WANTED": "sent-in-the-stream", **private}
    place.set(env=["WANTED"])
    steps = [["sh", "echo $WANTED; env | grep kept-here"], ["mcp", "neta_progress", {"message": "half way"}]]
    steps += [["daemon", "sleep 600"], ["gate", "go"], ["sh", FEATURE], ["say", "built"]]
    second = [["sh", "cp where.txt again.txt && git add . && git commit -qm again"], ["say", "second answer"]]
    world.script("rw1", *steps, on={"once more": second})
    leader = world.lead()
    leader.delegate({"writer": True, "place": "far", "verify": ['test "$(hostname)" = far && test -e where.txt']})
    world.saw("at:go", seconds=PATIENCE)
    assert world.saw("sh")["out"] == "sent-in-the-stream\n"
    assert not world.saw("mcp")["error"] and "neta_exec" not in world.saw("mcp_tools")["tools"]
    records = place.records()
    assert not re.search("kept-here|sent-in-the-stream", records)
    assert kind in ("ssh", "command") or "-rw1-" in records

    world.open_gate("go")
    assert "built" in leader.wait("rw1", seconds=PATIENCE).text
    assert world.sh("cat where.txt") == "far\n" and world.workers()["rw1"]["verified"] is True
    until(place.is_empty, "nothing left there")

    leader.ok("neta_send", workerId="rw1", message="once more")
    assert "second answer" in leader.wait("rw1", seconds=PATIENCE).text
    assert world.sh("cat again.txt; git status --short") == "far\n"


@every_kind
def test_a_reader_sees_uncommitted_work_cannot_change_it_and_a_kill_leaves_nothing(world, place):
    world.sh("echo uncommitted > README.md && echo new > untracked")
    reading, writing = "hostname; cat README.md untracked", f"touch {world.repo}/scribble; touch scribble"
    world.script("ro1", ["sh", reading], ["sh", writing], ["daemon", "sleep 600"], ["stubborn"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"place": "far"})
    world.saw("at:never", seconds=PATIENCE)
    read, wrote = world.events("sh")
    assert read["out"] == "far\nuncommitted\nnew\n" and wrote["rc"] != 0
    until(lambda: "sleep 600" in map(str.strip, place.processes().values()), "its daemon")

    leader.ok("neta_kill", workerId="ro1")
    until(place.is_empty, "nothing left there")
    assert state(world, "ro1") == "killed"
    assert world.sh("git status --short") == " M README.md\n?? untracked\n"


def engine_client(hub):
    [client] = [child for child in psutil.Process(hub).children() if "neta far" in " ".join(child.cmdline())]
    return client.pid


@every_kind
@pytest.mark.parametrize("victim", ["client", "hub"])
def test_a_killed_client_or_hub_leaves_nothing_past_the_lease_and_loses_no_commit(world, place, kind, victim):
    place.set(leaseSeconds=LEASE)
    # Nobody is told of this commit, so it has to be fetched later. A pod takes such a one with it.
    commit = ["tool" if kind == "kubernetes" else "sh", FEATURE]
    world.script("rw1", commit, ["daemon", "sleep 600"], ["gate", "never"], on={"": [["say", "went on"]]})
    leader = world.lead()
    leader.delegate({"writer": True, "place": "far"})
    world.saw("at:never", seconds=PATIENCE)
    until(lambda: "sleep 600" in map(str.strip, place.processes().values()), "its daemon")
    until(lambda: has_come_home(world) == (kind == "kubernetes"), "the commit being where it is expected")

    [session] = world.json("neta", "sessions")["sessions"]
    if victim == "client":
        os.killpg(engine_client(session["pid"]), signal.SIGKILL)
        until(lambda: state(world) == "interrupted", "the hub noticing")
    else:
        os.kill(leader.process.pid, signal.SIGKILL)
        os.kill(session["pid"], signal.SIGKILL)
    until(place.is_empty, "nothing left there", LEASE + 45)

    world.open_gate("never")
    leader = leader if victim == "client" else world.lead("--resume", session["id"])
    leader.ok("neta_send", workerId="rw1", message="go on")
    leader.wait("rw1", seconds=PATIENCE)
    assert world.sh("cat where.txt") == "far\n"


@pytest.mark.parametrize("kind", ["container", "slurm", "kubernetes"])
def test_leftovers_are_swept_but_not_a_live_link_nor_other_peoples(world, place):
    (world.home / ".neta/places").mkdir()
    (world.home / ".neta/places/owner").write_text(ours := "0000aaaa")
    others = {"neta-0000bbbb-old-rw1-000000": "0000bbbb", "made-by-hand": ours}
    for name, owner in {f"neta-{ours}-old-rw1-000000": ours, **others}.items():
        place.plant(name, owner)
    world.script("ro1", ["gate", "go"], ["say", "undisturbed"])
    leader = world.lead()
    leader.delegate({"place": "far"})
    world.saw("at:go", seconds=PATIENCE)
    [live] = set(place.names()) - set(others)
    assert "-ro1-" in live, "the hub has swept before its first link"

    place.plant(later := f"neta-{ours}-old-rw2-000000", ours)
    done = world.run("neta", "places", "--json", seconds=PATIENCE)
    [found] = json.loads(done.stdout)["places"]
    assert found["ok"] and found["checks"][-1]["detail"] == f"Removed 1 leftover: {later}", done.stdout
    until(lambda: set(place.names()) == {live, *others}, "only the leftover being gone")
    world.open_gate("go")
    assert "undisturbed" in leader.wait("ro1", seconds=PATIENCE).text
