"""Holding, landing, discarding and reviewing a change."""

import pytest

from fixtures.rig import until

COMMIT = "echo $NETA_WORKER_ID >> $NETA_WORKER_ID.txt && git add . && git commit -qm $NETA_WORKER_ID"
MINE = "echo mine > mine.txt && git add mine.txt && git commit -qm mine"
HOLD = {"writer": True, "land": "hold"}
APPROVE = ["mcp", "neta_verdict", {"approve": True}]
REJECT = ["sh", "neta verdict reject It loses data"]


@pytest.fixture(autouse=True)
def every_writer_commits(world):
    world.script("default", ["sh", COMMIT], ["say", "built"], on={"more": [["sh", COMMIT], ["say", "added"]]})


def finish(leader, worker):
    leader.delegate(worker)
    return leader.wait("rw1").text


def change(leader, worker="rw1"):
    return leader.workers()[worker]["change"]


def move(leader, op, worker="rw1", **options):
    return leader.person("move", workerId=worker, op=op, **options)


def log(world, branch="main"):
    return world.sh(f"git log --format=%s {branch} --").split()


def test_a_change_is_held_grows_is_discarded_comes_back_lands_and_is_undone_and_redone(world, lead):
    leader = lead()
    assert "held, and not landed" in finish(leader, HOLD) and "rw1 (1 commit" in leader.ok("neta_status").text
    leader.ok("neta_send", workerId="rw1", message="more")
    assert leader.wait("rw1").text.partition("commits:")[2].split("\n")[0].count("rw1") == 2
    assert "land it, or discard it" in move(leader, "undo").text
    for op, state, files in [
        ("discard", "discarded", 1),
        ("redo", "held", 1),
        ("land", "landed", 2),
        ("undo", "undone", 1),
        ("redo", "landed", 2),
    ]:
        leader.ok("neta_change", workerId="rw1", op=op)
        now = change(leader)
        assert (now["state"], now["by"], now["files"], len(now["commits"])) == (state, "leader", ["rw1.txt"], 2)
        assert len(world.sh("ls").split()) == files and "+rw1\n+rw1" in leader.ok("neta_diff", workerId="rw1").text
    assert "landed already" in move(leader, "land").text and "undone by the leader" in leader.wait("rw1").text
    assert world.sh("git branch; git status --short; git worktree list | wc -l").split() == ["*", "main", "1"]


def test_what_lands_by_hand_is_checked_on_the_commit_that_lands(world, lead):
    leader = lead()
    finish(leader, {**HOLD, "verify": ["test ! -e mine.txt"]})
    world.sh(f"git branch release; {MINE}")
    refusal = move(leader, "land").text
    assert "still held" in refusal and "test ! -e mine.txt" in refusal and log(world) == ["mine", "first"]
    assert "no branch of yours" in move(leader, "land", onto="typo").text and change(leader)["target"] == "main"
    landed = move(leader, "land", onto="release")
    assert "verified by the host" in landed.text and log(world, "release") == ["rw1", "first"]
    assert landed.data["change"]["checks"]["commit"] == world.sh("git rev-parse release").strip()


def test_a_squashed_landing_is_undone_as_one_and_a_follow_up_goes_to_the_same_branch(world, lead):
    leader = lead()
    finish(leader, HOLD)
    leader.ok("neta_send", workerId="rw1", message="more")
    leader.wait("rw1")
    assert not move(leader, "land", squash=True).error and len(world.sh("git rev-list main").split()) == 2
    world.sh("git switch -qc other")
    leader.ok("neta_send", workerId="rw1", message="more")
    leader.wait("rw1")
    assert not move(leader, "land").error and world.sh("git show main:rw1.txt; cat rw1.txt").count("rw1") == 5
    world.sh("git switch -q main")
    assert len(change(leader)["commits"]) == 2 and not move(leader, "undo").error and world.sh("ls") == "README.md\n"


def test_workers_after_a_held_change_work_on_top_of_it_and_land_after_it(world, lead):
    world.script("ro2", ["sh", "cat rw1.txt; touch scribble"], ["say", "seen"])
    leader = lead()
    leader.delegate({**HOLD, "name": "a"}, {"name": "b", "after": ["a"]}, {"writer": True, "after": ["b"]})
    assert "on top of rw1's" in leader.wait("rw3").text and world.sh("ls") == "README.md\n"
    assert world.saw("sh", "ro2")["out"].startswith("rw1\n") and world.saw("sh", "ro2")["rc"] != 0
    assert change(leader, "rw3")["files"] == ["rw3.txt"] and "Land that first" in move(leader, "land", "rw3").text
    world.sh(MINE)
    assert not move(leader, "land").error and not move(leader, "land", "rw3").error
    assert log(world) == ["rw3", "rw1", "mine", "first"] and len(world.sh("git worktree list").splitlines()) == 1
    assert "rw1.txt | 1 +" in leader.person("diff", stat=True).text and "mine" not in leader.person("diff").text


@pytest.mark.parametrize(("op", "states"), [("land", ["done", "done"]), ("discard", ["failed", "failed"])])
def test_a_writer_that_is_blocked_on_its_landing_is_settled_by_hand(world, lead, op, states):
    world.script("rw1", ["sh", COMMIT], ["gate", "go"], ["say", "built"])
    leader = lead()
    leader.delegate({"writer": True, "isolated": True}, {"writer": True, "after": ["rw1"]})
    world.saw("at:go")
    world.sh("git bisect start")
    world.open_gate("go")
    assert "A bisect is unfinished" in leader.wait("rw1").text and change(leader)["state"] == "held"
    world.sh("git bisect reset")
    assert not move(leader, op).error
    leader.wait("rw2")
    assert [worker["state"] for worker in leader.workers().values()] == states


def test_the_settings_make_isolation_the_default_and_add_checks_that_no_order_removes(world, lead):
    world.settings |= {
        "verify": ["test -e usual"],
        "writers": {"isolated": True, "requiredChecks": ["test ! -e rw2.txt"]},
    }
    world.save_settings()
    leader = lead()
    order = {"writer": True, "verify": [], "verifyAttempts": 1}
    told = leader.delegate(order, {**order, "isolated": False}, {"role": "worker"}).text
    assert "replaces the configured checks: test -e usual" in told and told.count("cannot change files") == 1
    assert leader.wait("rw1", "rw2").text.count("checks that did not run: test -e usual") == 2
    assert leader.workers()["rw2"]["verified"] is False
    assert [worker["isolated"] for worker in leader.workers().values()] == [True, False, False]


def test_under_hold_only_the_person_lands_live_or_closed_and_a_new_session_says_what_waits(world):
    world.settings["writers"] = {"land": "hold"}
    world.save_settings()
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True, "isolated": False, "verify": ["test -e rw1.txt"]}).ids)
    session = world.json("neta", "status")["session"]
    assert "only the user" in leader.call("neta_change", workerId="rw1", op="land").text
    assert "only the user" in leader.ok("neta_exec", argv=["env", "-u", "NETA_SCRATCH", "neta", "land", "rw1"]).text
    leader.close()
    assert f"land|discard rw1 --session {session}" in world.run("neta", "mcp").stderr
    leader = world.lead()
    assert session in leader.hello["instructions"] and session in leader.ok("neta_status").text
    assert "only the user" in leader.ok("neta_exec", argv=["neta", "land", "rw1", "--session", session]).text
    world.sh(f"{MINE}; rm -rf ../home/.neta/sessions/{session}/worktrees")
    assert "verified by the host" in world.sh(f"neta land rw1 --session {session}")
    assert log(world) == ["rw1", "mine", "first"] and session not in leader.ok("neta_status").text


def test_comments_go_to_the_writer_then_to_the_same_reviewer_and_only_approval_lands(world, lead):
    world.settings["limits"] = {"runningWorkers": 1}
    world.save_settings()
    world.script("rw1", ["sh", COMMIT], ["say", "built"], on={"It loses data": [["sh", COMMIT], ["say", "mended"]]})
    again = [["sh", "cat rw1.txt"], ["gate", "go"], APPROVE, ["say", "good"]]
    world.script("ro2", REJECT, ["say", "no"], on={"mended": again})
    leader = lead()
    leader.delegate({"writer": True, "review": {}, "verify": ["true"]})
    world.saw("at:go")
    assert world.saw("sh", "ro2")["out"] == "rw1\nrw1\n" and log(world) == ["first"]
    world.sh(MINE)
    world.open_gate("go")
    assert "review: approved by ro2\n" in leader.wait("rw1").text and log(world) == ["rw1", "rw1", "mine", "first"]
    assert "Nothing to wait for" in leader.wait().text and len(world.events("new", "ro2")) == 1


@pytest.mark.parametrize(
    ("steps", "why", "prompts"),
    [
        ([["say", "Approved!"]], "gave no verdict", 1),
        ([APPROVE, ["exit", 1]], "gave no verdict", 1),
        ([REJECT, ["say", "no"]], "after 2 rounds, and says: It loses data", 2),
    ],
)
def test_without_approval_the_writer_is_blocked_and_only_the_person_can_overrule(world, lead, steps, why, prompts):
    world.script("ro2", *steps, on={"": steps})
    leader = lead()
    leader.delegate({"writer": True, "review": {"rounds": 2}})
    assert why in leader.wait("rw1").text.partition("needs:")[2] and len(world.events("prompt", "ro2")) == prompts
    assert "has not approved" in leader.call("neta_change", workerId="rw1", op="land").text and log(world) == ["first"]
    assert "without its reviewer's approval" in move(leader, "land").text and leader.workers()["rw1"]["state"] == "done"


def test_the_reviewer_is_of_the_writers_tier_and_another_backend_and_ends_with_its_writer(world, lead):
    world.settings["backends"] = {name: {"disabled": True} for name in ("claude", "codex", "opencode", "neo")}
    world.settings["backends"] |= {name: world.backend(name) for name in ("a", "b")}
    world.settings["tiers"] = {}
    world.save_settings()
    world.script("ro2", ["gate", "never"])
    leader = lead()
    leader.delegate({"writer": True, "tier": "architect", "review": True})
    world.saw("at:never")
    assert [(worker["tier"], worker["backend"]) for worker in leader.workers().values()] == [
        ("architect", "a"),
        ("architect", "b"),
    ]
    leader.ok("neta_kill", workerId="rw1")
    until(lambda: leader.workers()["ro2"]["state"] == "interrupted", "the reviewer ending")
    assert change(leader)["state"] == "held"


def test_a_change_that_grows_after_its_approval_is_reviewed_again(world, lead):
    world.script("ro2", APPROVE, ["say", "good"], on={"": [["say", "no verdict this time"]]})
    leader = lead()
    assert "approved by ro2" in finish(leader, {**HOLD, "review": {}})
    leader.ok("neta_send", workerId="rw1", message="more")
    assert "gave no verdict" in leader.wait("rw1").text and leader.call("neta_change", workerId="rw1", op="land").error


def test_each_worktree_and_copy_has_ports_of_its_own(world, lead):
    world.settings["copies"] = {"ports": 25}
    world.save_settings()
    world.script("default", ["sh", "echo $NETA_PORT"], ["gate", "go"], ["say", "ok"])
    ids = lead().delegate(HOLD, HOLD).ids
    ports = [int(world.saw("sh", name)["out"]) for name in ids]
    ports = sorted([*ports, int(world.sh("neta try -- printenv NETA_PORT"))])
    assert ports[1] - ports[0] >= 25 <= ports[2] - ports[1]


@pytest.mark.parametrize(
    ("op", "pruned"), [("land", "true"), ("discard", "git reflog expire --expire=now --all; git gc -q --prune=now")]
)
def test_a_held_change_whose_worktree_and_branch_were_deleted_can_still_be_settled(world, lead, op, pruned):
    leader = lead()
    finish(leader, HOLD)
    world.sh(f"git worktree remove ../home/.neta/sessions/*/worktrees/rw1; git branch -D {change(leader)['branch']}")
    world.sh(pruned)
    assert not move(leader, op).error and (world.repo / "rw1.txt").exists() == (op == "land")


def test_the_leader_lands_nothing_that_was_added_after_the_review_or_builds_on_discarded_work(world, lead):
    world.script("ro2", APPROVE, ["say", "good"])
    leader = lead()
    finish(leader, {**HOLD, "review": {}})
    leader.delegate({"writer": True, "after": ["rw1"]})
    leader.wait("rw3")
    world.sh(f"cd ../home/.neta/sessions/*/worktrees/rw1; {MINE}")
    assert "has not approved" in leader.call("neta_change", workerId="rw1", op="land").text
    move(leader, "discard")
    assert "which is discarded" in leader.call("neta_change", workerId="rw3", op="land").text
    assert not move(leader, "land", "rw3").error and log(world) == ["rw3", "first"]


@pytest.mark.parametrize(
    ("work", "check", "why"),
    [
        ("mkdir lib; echo true > lib/util.sh", ". lib/util.sh", "lib/util.sh, which no commit has"),
        (
            "git update-index --skip-worktree README.md; echo good > README.md",
            "grep good README.md",
            "README.md, which",
        ),
        ("true", "test -d {checkout}", "names the checkout"),
    ],
)
def test_checks_that_could_use_more_than_the_commit_verify_nothing(world, lead, work, check, why):
    world.sh("echo lib/ > .gitignore; git add .; git commit -qm ignore")
    world.script("rw1", ["sh", f"{work}; {COMMIT}"], ["say", "built"])
    leader = lead()
    text = finish(leader, {**HOLD, "verify": [check.format(checkout=world.repo)]})
    assert why in text.partition("unproven:")[2] and leader.workers()["rw1"]["verified"] is None


def test_a_change_that_the_person_merged_with_git_is_undone_on_each_branch_that_has_it(world, lead):
    leader = lead()
    finish(leader, HOLD)
    world.sh(f"git merge -q {change(leader)['branch']}; git switch -qc next")
    assert "with git" in move(leader, "land").text and "left on the branch main" in move(leader, "undo").text
    assert "but still on main" in leader.wait("rw1").text
    world.sh("git worktree add -q ../other main")
    assert not move(leader, "undo").error and world.sh("ls . ../other | grep txt || true") == ""
    assert "undone already" in move(leader, "undo").text


def test_a_change_that_moved_since_it_was_shown_does_not_land(world, lead):
    leader = lead()
    finish(leader, HOLD)
    shown = change(leader)["commits"][-1]
    (worktree,) = (world.home / ".neta/sessions").glob("*/worktrees/rw1")
    world.sh(f"cd {worktree} && {MINE}")
    assert "has moved since you saw it" in move(leader, "land", expect=shown).text
    assert "commit's id" in world.run("neta", "land", "rw1", "--expect", "").stderr
    assert log(world) == ["first"]
    (world.repo / "other.txt").write_text("The target may move.")
    world.sh("git add . && git commit -qm other")
    world.sh(f"neta land rw1 --expect {change(leader)['commits'][-1][:8]}")
    assert log(world) == ["mine", "rw1", "other", "first"]


def test_a_diff_since_a_commit_has_what_was_added_and_what_was_put_back(world, lead):
    first = "echo 1 > kept; echo 1 > grown; echo 1 > dropped; git add .; git commit -qm one"
    world.script("rw1", ["sh", first], on={"more": [["sh", "echo 2 >> grown; git rm dropped; git commit -qam two"]]})
    leader = lead()
    finish(leader, HOLD)
    shown = change(leader)["commits"][-1]
    leader.person("send", workerId="rw1", message="more")
    leader.wait("rw1")
    since = world.sh(f"neta diff rw1 --since {shown}")
    assert "+2" in since and "+1" not in since.replace("+1,2", "") and "a/dropped" in since and "kept" not in since
    assert "no commit" in leader.person("diff", workerId="rw1", since="0123456789").text


def test_a_message_with_a_key_counts_once_and_a_refused_one_does_not_use_its_key(world, lead):
    leader = lead()
    assert leader.person("send", workerId="rw1", message="more", once="k").error
    finish(leader, HOLD)
    for _ in range(2):
        assert not leader.person("send", workerId="rw1", message="more", once="k").error
        leader.wait("rw1")
    for _ in range(2):
        assert not leader.person("send", workerId="leader", message="hello", once="other").error
    assert len(world.events("prompt", "rw1")) == 2 and leader.person("status").data["leader"]["pending"] == 1
    assert "earlier wording" in leader.person("send", workerId="rw1", message="else", once="k").text
