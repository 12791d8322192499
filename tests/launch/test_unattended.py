"""`neta run` and `neta demo`."""

import json

import pytest

pytestmark = pytest.mark.slow

WRITER = {"role": "worker", "tier": "expert", "task": "x", "writer": True}
READER, FAILING = {**WRITER, "writer": False}, {**WRITER, "verify": ["false"], "verifyAttempts": 1}


@pytest.fixture(autouse=True)
def scripted_leader(world):
    world.settings["backends"]["boss"] = world.backend("boss")
    world.settings["leader"] = {"backend": "boss"}
    world.save_settings()


def test_a_leader_that_ends_its_turn_early_is_woken_and_a_failed_check_goes_back_to_it(world):
    delegate = ["mcp", "neta_delegate", {"workers": [WRITER]}]
    world.script(
        "boss",
        *(["sh", "touch by-leader"], ["mcp", "neta_exec", {"argv": ["touch", "by-exec"]}], delegate, ["say", "later"]),
        on={"neta_wait": [["mcp", "neta_wait", {}], ["say", "all done"]], "final checks": [delegate, ["say", "oh"]]},
    )
    world.script("default", ["sh", "touch $NETA_WORKER_ID"], ["say", "ok"])
    done = world.run("neta", "run", "Build it", "--verify", "test -e rw2", "--json", seconds=90)
    verdict = json.loads(done.stdout)
    assert done.returncode == 0 and verdict["ok"] and verdict["result"] == "all done"
    assert verdict["verify"] == [{"command": "test -e rw2", "passed": True}] and "rw2 done" in done.stderr
    assert world.sh("ls").split() == ["README.md", "rw1", "rw2"] and not world.processes()


@pytest.mark.parametrize(
    ("steps", "arguments", "words"),
    [
        ([["say", "trust me"]], ["--verify", "echo 3 failed; false"], "3 failed"),
        ([["say", "half"], ["stop", "max_tokens"]], [], "max_tokens"),
        ([["mcp", "neta_delegate", {"workers": [WRITER]}], ["say", "on it"]], [], "left rw1 blocked: which?"),
        ([["mcp", "neta_delegate", {"workers": [READER, FAILING]}], ["say", "on it"]], [], "rw2 failed its checks"),
        ([["exit", 9]], [], "code 9"),
        ([["gate", "never"]], ["--timeout", "2"], "Timed out"),
    ],
    ids=["a check fails", "cut short", "a worker is blocked", "failed work remains", "a crash", "out of time"],
)
def test_it_succeeds_only_if_the_leader_finished_and_the_checks_passed(world, steps, arguments, words):
    world.script("boss", *steps)
    world.script("rw2", ["sh", "touch broken"], ["say", "ok"])
    world.script("rw1", ["sh", "neta blocked 'which?'"], ["gate", "never"])
    done = world.run("neta", "run", "Build it", *arguments, seconds=90)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(("mine", "code"), [("notes", 0), ("README.md", 1)])
def test_of_several_attempts_only_the_chosen_one_counts(world, mine, code):
    order = {**WRITER, "attempts": 3, "verify": ["true"], "budget": {"usd": 1}}
    world.script("boss", ["mcp", "neta_delegate", {"workers": [order]}], ["mcp", "neta_wait", {}], ["say", "done"])
    world.script("default", ["sh", "echo new > README.md; git commit -qam new"], ["say", "ok"])
    spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 2}}
    world.script("rw2", ["update", spent], ["gate", "never"])
    world.sh(f"echo mine > {mine}")
    done = world.run("neta", "run", "Build it", seconds=90)
    assert done.returncode == code and "land rw3" not in done.stderr, done.stderr
    assert ("rw1 did not land" in done.stderr) == bool(code)


def test_the_demo_shows_a_false_claim_caught_and_fixed_and_touches_nothing(world):
    done = world.run("neta", "demo", seconds=120)
    out = done.stdout
    assert done.returncode == 0 and "SCRIPTED" in out
    assert out.index("all tests pass") < out.index("failed the host's check") < out.index("passed the host's checks")
    assert "Keep every fourth century" in out and "read-only" in out.partition("sed -i")[2]
    assert not list((world.root / "tmp").iterdir()) and not (world.home / ".neta/sessions").exists()
