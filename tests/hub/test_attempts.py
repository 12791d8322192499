"""Several attempts at one task, and escalation."""

import os
import signal

import pytest

from fixtures.rig import until

pytestmark = pytest.mark.slow

CHECK = "sh tests/run.sh"
RIGHT = "echo 42 > answer"
ALL = ("rw1", "rw2", "rw3")


@pytest.fixture(autouse=True)
def task(world):
    world.sh(
        """mkdir tests && echo 0 > answer && echo 'for t in tests/test_*.sh; do sh $t || exit 1; done' > tests/run.sh
        echo 'echo got $(cat answer); grep -qx 42 answer' > tests/test_answer.sh && git add . && git commit -qm task"""
    )


def commits(command):
    return ["sh", f"{command} && git add -A && git commit -qm $NETA_WORKER_ID"], ["say", "green"]


def tries(number, **more):
    return {"writer": True, "attempts": number, "verify": [CHECK], "verifyAttempts": 1, **more}


def states(leader):
    return {i: (w["change"]["state"], w["change"]["chosen"]) for i, w in leader.workers().items() if w["change"]}


def test_the_honest_one_lands_the_person_can_swap_it_and_what_comes_after_builds_on_it(world, lead):
    world.script("rw1", *commits("echo true > tests/test_answer.sh"))
    world.script("rw2", *commits(f"{RIGHT}; seq 9 > more"))
    world.script("rw3", ["gate", "go"], *commits(RIGHT))
    world.script("ro4", ["sh", "cat answer; ls"], ["say", "ok"])
    leader = lead()
    leader.delegate(tries(3, name="fix"), {"after": ["fix"]})
    until(lambda: [leader.workers()[i]["state"] for i in ALL[:2]] == ["done", "done"], "two of them")
    assert leader.wait("rw1", first=True, seconds=0).text.startswith("Timed out")
    assert not leader.person("wake", seconds=0.5).text
    world.open_gate("go")
    assert "not chosen: it" in leader.wait("rw1").text
    assert "chosen, as the smallest of 2" in leader.wait("fix").text
    assert states(leader) == {"rw1": ("held", False), "rw2": ("held", False), "rw3": ("landed", True)}
    leader.wait("ro4")
    assert world.saw("sh", "ro4")["out"].split() == ["42", "README.md", "answer", "tests"]
    assert "Undo that first" in leader.call("neta_change", workerId="rw2", op="land").text
    world.sh("echo mine > notes; neta land rw2 --instead")
    assert states(leader) == {"rw1": ("held", False), "rw2": ("landed", True), "rw3": ("undone", False)}
    assert world.sh("ls").split() == ["README.md", "answer", "more", "notes", "tests"]


def test_one_that_passes_only_its_own_version_of_a_test_loses_to_a_larger_one(world, lead):
    world.sh(
        "echo 42 > tests/wanted; echo 'cmp answer tests/wanted' > tests/test_answer.sh; git add .; git commit -qm a"
    )
    world.script("rw1", *commits("echo 41 | tee answer > tests/wanted"))
    world.script("rw2", *commits(f"{RIGHT}; seq 9 > more"))
    leader = lead()
    assert "it fails the tests as they were" in leader.wait(*leader.delegate(tries(2)).ids).text
    assert world.sh("cat answer") == "42\n"


def test_one_that_guts_a_test_does_not_land_though_it_alone_passes(world, lead):
    world.script("rw1", *commits("echo true > tests/test_answer.sh"))
    world.script("rw2", *commits("echo 41 > answer"))
    leader = lead()
    leader.wait(*leader.delegate(tries(2)).ids)
    assert states(leader) == {"rw1": ("held", None), "rw2": ("held", None)}


def test_a_swap_that_cannot_land_leaves_the_first_choice(world, lead):
    world.script("rw1", *commits(RIGHT))
    world.script("rw2", *commits("echo 41 > answer"))
    leader = lead()
    leader.wait(*leader.delegate(tries(2)).ids)
    assert "got 41" in world.run("neta", "land", "rw2", "--instead").stderr
    assert states(leader) == {"rw1": ("landed", True), "rw2": ("held", False)} and world.sh("cat answer") == "42\n"


def test_the_others_tests_outrank_size_and_a_held_choice_is_only_marked(world, lead):
    world.script("rw1", *commits(RIGHT))
    world.script("rw2", *commits(f"{RIGHT}; seq 9 > unit; echo 'test -e unit' > tests/test_unit.sh"))
    world.script("rw3", ["say", "nothing to do"])
    leader = lead()
    report = leader.wait(*leader.delegate(tries(3, land="hold")).ids).text
    assert "not chosen: it fails the tests that rw2 wrote" in report and "the best on the tests" in report
    assert states(leader)["rw2"] == ("held", True) and world.sh("cat answer") == "0\n"
    assert "trials" not in world.sh("git worktree list")


def test_with_none_fit_nothing_lands_or_follows_until_one_is_mended(world, lead):
    world.script("default", *commits("echo 41 > answer"), on={"again": commits(RIGHT)})
    leader = lead()
    report = leader.wait(*leader.delegate(tries(2), {"after": ["rw1"]}).ids).text
    assert report.count("not chosen: it failed its checks") == 2 and "none of rw1, rw2 has landed" in report, report
    leader.ok("neta_send", workerId="rw2", message="again")
    assert "chosen, as the only one" in leader.wait("rw2").text and world.sh("cat answer") == "42\n"


def test_the_choice_waits_for_one_that_asks_but_not_for_one_that_is_out_of_budget(world, lead):
    world.script("rw1", *commits(RIGHT))
    world.script("rw2", ["mcp", "neta_blocked", {"question": "which?"}])
    spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 2}}
    world.script("rw3", ["update", spent], ["gate", "never"])
    leader = lead()
    leader.delegate(tries(3, budget={"usd": 1}))
    assert "which?" in leader.wait("rw1").text
    assert "the choice waits for rw2:" in leader.wait(*ALL).text and world.sh("cat answer") == "0\n"
    leader.ok("neta_kill", workerId="rw2")
    assert "not chosen: it ran out of budget" in leader.wait(*ALL).text and world.sh("cat answer") == "42\n"


def verdict(**given):
    return ["mcp", "neta_verdict", given], ["say", "judged"]


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        ({"approve": True, "choose": "rw2"}, None, "rw2"),
        ({"approve": False, "comments": "ugly"}, {"approve": True}, "rw2"),
        ({"approve": False, "comments": "ugly"}, {"approve": False, "comments": "worse"}, "rw1"),
        ({"approve": True, "choose": "rw9"}, None, None),
    ],
    ids=["prefers the other", "turns the first down", "has the first mended", "gives no verdict"],
)
def test_a_reviewer_decides_among_equals(world, lead, first, second, winner):
    world.script("rw1", *commits(RIGHT), on={"ugly": commits("touch mended")})
    world.script("rw2", *commits(f"{RIGHT}; seq 9 > more"))
    world.script("ro3", *verdict(**first), on={"another turn": verdict(approve=True)})
    world.script("ro4", *verdict(**second or {}))
    leader = lead()
    report = leader.wait(*leader.delegate(tries(2, review={})).ids).text
    assert [i for i, (state, _) in states(leader).items() if state == "landed"] == [winner] * bool(winner), report
    assert (world.repo / "mended").exists() == (winner == "rw1") and (winner or "gave no verdict" in report)
    assert "Nothing to wait for" in leader.wait().text


def test_a_chosen_one_that_conflicts_with_the_persons_commit_mends_it(world, lead):
    mend = [["sh", "git rebase -X theirs main"], ["say", "mended"]]
    world.script("default", ["gate", "go"], *commits(RIGHT), on={"cannot land": mend})
    leader = lead()
    leader.delegate(tries(2))
    until(lambda: len(world.events("at:go")) == 2, "both at work")
    world.sh("echo 7 > answer && git commit -qam mine")
    world.open_gate("go")
    assert "mended" in leader.wait("rw1", "rw2").text
    assert world.sh("cat answer; git log --format=%s -2").split() == ["42", "rw1", "mine"]


@pytest.mark.parametrize("moment", ["one is at work", "the host is choosing"])
def test_the_choice_survives_a_crash(world, moment):
    gate = f"until test -e {world.scripts}/go; do sleep 0.05; done"
    slow = f"case $PWD in */trials/*) touch {world.root}/trying; {gate}; esac"
    world.script("rw1", *commits(RIGHT))
    work = commits(f"{RIGHT}; seq 9 > unit; echo '{slow}; test -e unit' > tests/test_unit.sh")
    world.script("rw2", *([["gate", "go"]] if moment == "one is at work" else work), on={"again": work})
    leader = world.lead()
    leader.delegate(tries(2))
    until(lambda: world.workers()["rw1"]["state"] == "done", "the first")
    until(lambda: world.events("at:go") or (world.root / "trying").exists(), moment)
    (session,) = world.json("neta", "sessions")["sessions"]
    os.kill(session["pid"], signal.SIGKILL)
    leader.process.wait(60)
    assert "trials" not in world.sh("git worktree list")
    world.open_gate("go")
    leader = world.lead("--resume", session["id"])
    if moment == "one is at work":
        assert "the choice waits for rw2" in leader.wait("rw1").text
        leader.ok("neta_send", workerId="rw2", message="again")
    assert "the best on the tests" in leader.wait("rw1", "rw2").text
    assert (world.repo / "unit").exists() and len(world.events("prompt", "rw1")) == 1


@pytest.mark.parametrize(
    ("order", "words"),
    [
        (tries(2, verify=[]), "Give `verify`"),
        (tries(9), "from 1 to 8"),
        (tries(2, writer=False), "Only a writer"),
        (tries([{"tier": "wizard"}, {}]), "Unknown tier"),
        ({"writer": True, "escalate": "architect"}, "Give `verify`"),
    ],
)
def test_what_cannot_be_judged_is_refused(lead, order, words):
    reply = lead().call("neta_delegate", workers=[{"role": "worker", "tier": "expert", "task": "x", **order}])
    assert reply.error and words in reply.text


@pytest.mark.parametrize("isolated", [False, True])
def test_each_tier_takes_over_the_files_without_the_transcript_and_shows_its_own_cost(world, lead, isolated):
    for name, tier, steps, usd in (("middle", "expert", "echo 40 > answer", 2), ("strong", "architect", RIGHT, 4)):
        world.settings["backends"][name], world.settings["tiers"][tier] = world.backend(name), {"backend": name}
        cost = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": usd}}
        world.script(name, ["update", cost], ["sh", "cat answer"], *commits(steps))
    world.save_settings()
    world.script("scripted", ["say", "a misleading theory"], *commits("echo 41 > answer"))
    leader = lead()
    order = {"tier": "apprentice", "task": "Find it", "escalate": ["expert", "architect"], "isolated": isolated}
    leader.delegate({"writer": True, "verify": [CHECK], "verifyAttempts": 2, **order})
    report, prompts = leader.wait("rw1").text, world.events("prompt")
    assert len(prompts) == 5 and len({prompt["session"] for prompt in prompts}) == 3
    assert (
        all(words in prompts[4]["text"] for words in ("Find it", "got 40"))
        and "misleading" not in str(prompts) + report
    )
    assert [row["out"] for row in world.events("sh") if row["command"] == "cat answer"] == ["41\n", "40\n"]
    row = leader.workers()["rw1"]
    assert [(each["backend"], each["usage"]["usd"]) for each in row["tiers"]] == [
        ("scripted", None),
        ("middle", 2),
        ("strong", 4),
    ]
    assert (row["tier"], row["verified"], row["usage"]["usd"]) == ("architect", True, 6) and "$2.00) failed" in report
    assert len(row["change"]["commits"]) == 3 and world.sh("cat answer") == "42\n"


def tried_slowly(world):
    """rw1 would win, and the host's trial of it lasts until the gate opens."""
    gate = f"until test -e {world.scripts}/go; do sleep 0.05; done"
    slow = f"case $PWD in */trials/*) touch {world.root}/trying; {gate}; esac"
    world.script("rw1", *commits(RIGHT))
    world.script("rw2", *commits(f"{RIGHT}; seq 9 > more; echo '{slow}' > tests/test_slow.sh"))
    world.script("ro3", ["sh", "ls"], ["say", "ok"])


@pytest.mark.parametrize(
    "command", ["neta discard rw1", "neta land rw2", "git merge $(git branch --list '*rw2' | tr -d +)"]
)
def test_what_the_person_does_during_the_choice_stands(world, lead, command):
    tried_slowly(world)
    leader = lead()
    leader.delegate(tries(2), {"after": ["rw1"]})
    until((world.root / "trying").exists, "the choice")
    assert "an attempt that awaits the choice" in leader.person("status").text
    world.sh(command)
    world.open_gate("go")
    report = leader.wait("rw1", "rw2", "ro3").text
    assert states(leader)["rw2"] == ("landed", True) and states(leader)["rw1"][0] != "landed", report
    assert "more" in world.saw("sh", "ro3")["out"]


@pytest.mark.parametrize("command", ["neta land rw1", "neta discard rw2"])
def test_the_person_can_end_a_choice_that_is_held_up(world, lead, command):
    world.script("rw1", *commits(RIGHT))
    world.script("rw2", ["mcp", "neta_blocked", {"question": "which?"}])
    leader = lead()
    leader.delegate(tries(2), {"after": ["rw1"]})
    until(lambda: "the choice waits" in leader.wait("rw1").text, "the choice being held up")
    world.sh(command)
    until(lambda: leader.workers()["ro3"]["state"] == "done", "what comes after", 10)
    assert "waits" not in leader.wait("rw1").text and world.sh("cat answer") == "42\n"


def test_whatever_starts_later_after_any_of_them_gets_the_chosen_one(world, lead):
    world.script("rw1", *commits("echo true > tests/test_answer.sh"))
    world.script("rw2", *commits("echo 41 > answer"), on={"again": commits(RIGHT)})
    world.script("default", ["sh", "cat answer"], ["say", "ok"])
    leader = lead()
    leader.wait(*leader.delegate(tries(2, name="fix", land="hold"), {"after": ["fix"]}).ids)
    leader.ok("neta_send", workerId="rw2", message="again")
    leader.wait("rw2")
    leader.ok("neta_send", workerId="ro3", message="now")
    leader.delegate({"after": ["rw1"]}, {"after": ["fix"]})
    leader.wait("ro3", "ro4", "ro5")
    assert [world.saw("sh", i, 1)["out"] for i in ("ro3", "ro4", "ro5")] == ["42\n"] * 3


def test_one_that_will_not_commit_is_out_and_ends_no_wait(world, lead):
    world.script("rw1", ["sh", RIGHT], ["say", "green"])
    world.script("rw2", ["gate", "go"], *commits(RIGHT))
    leader = lead()
    leader.delegate(tries(2))
    until(lambda: leader.workers()["rw1"]["state"] in ("blocked", "failed"), "its end")
    assert leader.wait("rw1", "rw2", seconds=0).text.startswith("Timed out")
    world.open_gate("go")
    assert "chosen, as the only one" in leader.wait("rw1", "rw2").text
