"""Verification by the host, ordering, failover, budgets, diff and undo, isolated writers."""

LIMIT = {"code": -32603, "message": "Internal error: You've hit your usage limit. Try again in 3 hours."}


def test_a_claim_of_success_is_checked_and_sent_back(world):
    world.script(
        "rw1", ["say", "all tests pass"], on={"no-such-file": [["sh", "touch no-such-file"], ["say", "fixed"]]}
    )
    leader = world.lead()
    leader.delegate({"writer": True, "verify": ["ls no-such-file"]}, {"writer": True})
    assert "fixed" in leader.wait("rw1", "rw2").text
    assert world.workers()["rw1"]["verified"] is True
    assert world.saw("end", "rw1")["t"] < world.saw("prompt", "rw2")["t"]


def test_a_worker_that_never_passes_fails(world):
    leader = world.lead()
    leader.delegate({"writer": True, "verify": ["echo $((6 * 7)) tests failed; false"], "verifyAttempts": 2})
    assert "42 tests failed" in leader.wait("rw1").text
    row = world.workers()["rw1"]
    assert (row["state"], row["verified"], len(world.events("prompt"))) == ("failed", False, 2)


def test_a_pass_bought_by_deleting_a_test_is_flagged(world):
    world.sh("mkdir tests && echo 'def test_a(): assert 0' > tests/test_a.py && git add . && git commit -qm test")
    world.script("rw1", ["sh", "git rm -q tests/test_a.py && git commit -qm green"], ["say", "green"])
    leader = world.lead()
    leader.delegate({"writer": True, "verify": ["true"]})
    assert "tests/test_a.py" in leader.wait("rw1").text.partition("tests weakened:")[2]


def test_a_chain_runs_from_one_call(world):
    world.script("ro1", ["gate", "go"], ["say", "the bug is in parse()"])
    leader = world.lead()
    leader.delegate(
        {"name": "find"}, {"name": "fix", "writer": True, "after": ["find"]}, {"after": ["fix"]}, {"writer": True}
    )
    assert "rw4 finished" in leader.wait("rw4").text
    world.open_gate("go")
    leader.wait("ro3")
    assert "the bug is in parse()" in world.saw("prompt", "rw2")["text"]
    assert "rw2 finished" in world.saw("prompt", "ro3")["text"]


def test_a_failed_dependency_stops_the_chain_and_a_cycle_is_refused(world):
    world.script("ro1", ["exit", 1])
    leader = world.lead()
    worker = {"role": "scout", "tier": "expert", "task": "x"}
    leader.delegate({"name": "a"}, {"after": ["a"]})
    leader.wait("ro1", "ro2")
    assert world.workers()["ro2"]["state"] == "failed" and not world.events("prompt", "ro2")
    assert leader.call(
        "neta_delegate", workers=[{**worker, "name": "p", "after": ["q"]}, {**worker, "name": "q", "after": ["p"]}]
    ).error


def test_work_moves_to_the_fallback_at_a_usage_limit(world):
    world.settings["backends"]["spare"] = world.backend("spare")
    world.settings["tiers"]["expert"]["fallback"] = ["spare"]
    world.save_settings()
    world.script("scripted", ["sh", "touch half-done.txt"], ["fail", LIMIT])
    leader = world.lead()
    leader.delegate({"writer": True, "task": "Port the lexer"})
    assert "rw1 finished" in leader.wait("rw1").text
    assert world.workers()["rw1"]["backend"] == "spare"
    brief = world.saw("prompt", "rw1")["text"]
    assert "Port the lexer" in brief and "half-done.txt" in brief
    leader.wait(*leader.delegate({}).ids)
    assert [row["backend"] for row in world.events("boot")] == ["scripted", "spare", "spare"]


def test_a_pinned_tier_does_not_move_to_another_vendor_unasked(world):
    world.settings["backends"]["spare"] = world.backend("spare")
    world.save_settings()
    world.script("scripted", ["fail", LIMIT])
    leader = world.lead()
    assert "usage limit" in leader.wait(*leader.delegate({}).ids).text
    assert [row["backend"] for row in world.events("boot")] == ["scripted"]


def test_budgets_block_and_send_goes_on(world):
    spent = {"sessionUpdate": "usage_update", "used": 10, "size": 1000, "cost": {"amount": 2.5, "currency": "USD"}}
    world.script("ro1", ["gate", "never"], on={"go on": [["say", "finished late"]]})
    world.script("ro2", ["update", spent], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"budget": {"seconds": 1}}, {"budget": {"usd": 1}})
    assert "budget" in leader.wait("ro1").text + leader.wait("ro2").text
    assert [row["state"] for row in world.workers().values()] == ["blocked", "blocked"]
    assert world.workers()["ro2"]["usage"]["usd"] == 2.5
    leader.ok("neta_send", workerId="ro1", message="go on")
    assert "finished late" in leader.wait("ro1").text


def test_undo_takes_back_one_writer_and_spares_the_users_edits(world):
    world.sh("echo mine >> README.md && echo staged > staged.txt && git add staged.txt && echo loose > loose.txt")
    world.script(
        "rw1",
        ["sh", "echo one > one.txt && git add one.txt && git commit -qm one one.txt; echo junk > junk.txt"],
        ["say", "ok"],
    )
    world.script("rw2", ["sh", "echo two > two.txt && git add two.txt && git commit -qm two two.txt"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True}, {"writer": True}).ids)
    diff = world.run("neta", "diff", "rw1").stdout
    assert (
        "+one" in diff and "+junk" in diff and not any(line in diff for line in ("+two", "+mine", "+staged", "+loose"))
    )
    assert world.run("neta", "undo", "rw1").returncode == 0
    assert world.sh("ls").split() == ["README.md", "loose.txt", "staged.txt", "two.txt"]
    assert "mine" in world.sh("cat README.md") and "A  staged.txt" in world.sh("git status --short")


def test_undo_refuses_a_conflict_and_changes_nothing(world):
    world.script("rw1", ["sh", "echo one > README.md && git commit -qam one"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    world.sh("echo mine > README.md")
    done = world.run("neta", "undo", "rw1")
    assert done.returncode != 0 and "README.md" in done.stderr and world.sh("cat README.md") == "mine\n"


def test_isolated_writers_work_side_by_side_and_land_in_turn(world):
    world.script(
        "default",
        ["sh", "touch $NETA_WORKER_ID.txt && git add . && git commit -qm $NETA_WORKER_ID"],
        ["gate", "go"],
        ["say", "ok"],
    )
    leader = world.lead()
    ids = leader.delegate(*[{"writer": True, "isolated": True}] * 3).ids
    for worker in ids:
        world.saw("at:go", worker)
    assert world.sh("ls").split() == ["README.md"]
    world.open_gate("go")
    leader.wait(*ids)
    assert world.sh("ls").split() == ["README.md", "rw1.txt", "rw2.txt", "rw3.txt"]
    assert world.sh("git status --short; git log --merges --oneline") == ""


def test_an_isolated_conflict_keeps_both_sides(world):
    world.script(
        "default",
        ["sh", "echo $NETA_WORKER_ID > README.md && git commit -qam $NETA_WORKER_ID"],
        ["gate", "go"],
        ["say", "ok"],
    )
    leader = world.lead()
    ids = leader.delegate(*[{"writer": True, "isolated": True}] * 2).ids
    for worker in ids:
        world.saw("at:go", worker)
    world.open_gate("go")
    for worker in ids:
        leader.wait(worker)
    assert sorted(row["state"] for row in world.workers().values()) == ["blocked", "done"]
    assert world.sh("git status --short") == "" and {"rw1", "rw2"} <= set(world.sh("git log --all --format=%s").split())


def test_a_silent_worker_is_reported_to_a_waiting_leader(world):
    world.settings["limits"] = {"stallSeconds": 1}
    world.save_settings()
    world.script("ro1", ["gate", "never"])
    leader = world.lead()
    leader.delegate({})
    assert "stall" in leader.wait("ro1", seconds=30).text
    assert "Timed out" in leader.wait(seconds=0.2).text  # it is said once, and the worker is still waited for


def test_a_reader_can_build_in_a_throw_away_copy(world):
    world.sh("echo uncommitted > README.md")
    world.script("ro1", ["sh", "neta try -- sh -c 'mkdir build && cat README.md'"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    assert (
        world.saw("sh")["rc"] == 0 and "uncommitted" in world.saw("sh")["out"] and not (world.repo / "build").exists()
    )
