"""What a far worker can do, on a place that is only another home on this machine."""

import json
import os
import shutil
import signal

import pytest

from fixtures.needs import needs
from fixtures.rig import until

pytestmark = pytest.mark.slow
FAR = {"writer": True, "place": "far"}
THERE = 'case "$HOME" in */far) ;; *) exit 9;; esac'


def commit(name, text="made"):
    return ["sh", f"echo {text} > {name} && git add -A && git commit -qm {name}"]


@pytest.fixture(autouse=True)
def far(world):
    (home := world.root / "far").mkdir()
    world.settings["places"] = {"far": {"command": ["env", "-i", f"HOME={home}", f"PATH={world.env['PATH']}"]}}
    world.save_settings()
    yield home
    world.kill_all(home)


def configure(world, **sections):
    world.settings |= sections
    world.save_settings()


def trees(far):
    return list(far.glob(".neta/far/*/tree"))


def prompts(world, worker):
    return [row["text"] for row in world.events("prompt", worker)]


def far_side(world, far):
    [pid] = [pid for pid, command in world.processes(far).items() if command.split()[-1:] == ["far"]]
    return pid


def cut_off(world, far, leader):
    world.saw("at:never")
    os.kill(far_side(world, far), signal.SIGTERM)
    assert "may still be on far" in leader.wait("rw1").text


def test_it_is_set_up_and_checked_there_and_again_on_top_of_the_persons_commit(world, lead, far):
    configure(world, copies={"setup": [f"{THERE}; touch tool"]})
    world.script("rw1", ["sh", "echo a > a && git add a && git commit -qm a"], ["gate", "go"], ["say", "built"])
    leader = lead()
    leader.delegate(FAR | {"verify": [f"{THERE}; test -e tool && ls | xargs >> $HOME/checked"]})
    world.saw("at:go")
    assert "scripted on far" in leader.person("workers", brief=True).data["rows"][0]
    world.sh("echo mine > mine; git add mine; git commit -qm mine; echo draft > draft")
    world.open_gate("go")
    report = leader.wait("rw1").text
    assert "on far" in report and "verified by the host" in report, report
    assert (far / "checked").read_text().splitlines() == ["README.md a tool", "README.md a mine tool"]
    assert world.sh("git log --format='%s %an'; git status -s") == "a Check\nmine Check\nfirst Check\n?? draft\n"
    assert leader.workers()["rw1"]["place"] == "far" and not trees(far)
    assert "+a" in leader.ok("neta_diff", workerId="rw1").text
    leader.ok("neta_change", workerId="rw1", op="undo")
    assert world.sh("ls") == "README.md\ndraft\nmine\n"


def test_its_work_comes_home_after_each_call_and_a_kill_keeps_the_rest(world, lead, far):
    later = "git rm -q README.md; mkdir d; echo b > 'd/b c'; chmod +x a; ln -s a link"
    world.script("rw1", ["tool", commit("a")[1]], ["sh", later], ["daemon", "sleep 600"], ["gate", "never"])
    leader = lead()
    leader.delegate(FAR)
    until(lambda: "+made" in leader.call("neta_diff", workerId="rw1").text, "its commit")
    world.saw("at:never")
    leader.ok("neta_kill", workerId="rw1")
    assert leader.workers()["rw1"]["change"]["files"] == ["README.md", "a", "d/b c", "link"]
    assert not world.processes(far) and world.sh("ls") == "README.md\n"


def test_a_conflict_and_uncommitted_files_go_back_to_it_in_terms_of_its_own_machine(world, lead, far):
    mend = "git reset -q --hard main && echo both > README.md && git commit -qam both"
    world.script(
        "rw1", commit("README.md"), ["gate", "go"], ["say", "ok"], on={"conflicts": [["sh", mend], ["say", "ok"]]}
    )
    world.script("rw2", ["sh", "head -c 11000000 /dev/zero > big"], ["say", "ok"], on={"": [["say", "no"]]})
    leader = lead()
    leader.delegate(FAR, FAR)
    world.saw("at:go")
    world.sh("echo mine > README.md; git commit -qam mine")
    world.open_gate("go")
    assert "change: landed" in leader.wait("rw1").text and world.sh("cat README.md") == "both\n"
    assert f"In {far}/.neta/far/" in prompts(world, "rw1")[1]
    assert "uncommitted changes, which cannot land: big" in leader.wait("rw2").text
    assert [(tree / "big").exists() for tree in trees(far)] == [True]


def test_a_held_change_grows_is_built_on_and_is_checked_there_when_landed_from_a_closed_session(world, far):
    world.script("rw1", commit("a"), ["say", "ok"], on={"more": [commit("b"), ["say", "ok"]]})
    world.script("ro2", ["sh", "ls"], ["say", "ok"])
    leader = world.lead()
    leader.delegate(FAR | {"land": "hold", "verify": [f"{THERE}; ls | xargs > $HOME/checked"]})
    leader.wait("rw1")
    leader.ok("neta_send", workerId="rw1", message="more")
    leader.wait("rw1")
    leader.wait(*leader.delegate({"place": "far", "after": ["rw1"]}).ids)
    assert world.saw("sh", "ro2")["out"].split() == ["README.md", "a", "b"] and len(world.events("resume")) == 1
    assert "is on far" in world.run("neta", "attach", "rw1").stderr
    [session] = world.json("neta", "sessions")["sessions"]
    leader.close()
    world.sh("touch mine; git add mine; git commit -qm mine")
    done = world.run("neta", "land", "rw1", "--session", session["id"], seconds=90)
    assert done.returncode == 0, done.stderr
    assert (far / "checked").read_text() == "README.md a b mine\n" and not trees(far)


def test_a_tier_has_a_place_whose_workers_queue_and_whose_reviewer_reads_there(world, lead, far):
    world.settings["places"]["far"]["workers"] = 1
    configure(world, tiers={**world.settings["tiers"], "expert": {"backend": "scripted", "place": "FAR"}})
    world.script("rw1", ["gate", "go"], commit("a"), ["say", "ok"], on={"ugly": [commit("b"), ["say", "ok"]]})
    judge = [["sh", f"{THERE}; ls"], ["mcp", "neta_verdict", {"approve": False, "comments": "ugly"}], ["say", "no"]]
    again = [["sh", "ls"], ["mcp", "neta_verdict", {"approve": True}], ["say", "yes"]]
    world.script("ro4", *judge, on={"another turn": again})
    leader = lead()
    reply = leader.delegate({"writer": True, "review": {}}, {}, {"place": "local"})
    assert "queued for a free seat on far" in reply.text
    assert " done " in leader.wait("ro3").text and leader.workers()["ro2"]["state"] == "queued"
    world.open_gate("go")
    assert "approved by ro4" in leader.wait("rw1", seconds=120).text and world.sh("ls") == "README.md\na\nb\n"
    assert [row["out"] for row in world.events("sh", "ro4")] == ["README.md\na\n", "README.md\na\nb\n"]
    assert {i: w["place"] for i, w in leader.workers().items()} == {
        "rw1": "far",
        "ro2": "far",
        "ro3": None,
        "ro4": "far",
    }


def test_attempts_meet_each_others_tests_there(world, lead, far):
    world.sh("mkdir tests; echo true > tests/test_a.sh; git add .; git commit -qm tests")
    world.script("rw1", ["sh", "echo 'test -e right' > tests/test_b.sh; seq 9 > more"], commit("right"), ["say", "ok"])
    world.script("rw2", commit("wrong"), ["say", "ok"])
    leader = lead()
    leader.delegate(FAR | {"attempts": 2, "verify": [f"{THERE}; for t in tests/*; do sh $t || exit 1; done"]})
    report = leader.wait("rw1", "rw2", seconds=120).text
    assert (world.repo / "right").exists() and "fails the tests that rw1 wrote" in report, report


def test_an_escalation_takes_the_files_to_the_next_tiers_place_and_back(world, lead, far):
    configure(world, tiers={**world.settings["tiers"], "expert": {"backend": "scripted", "place": "far"}})
    world.script("rw1", ["sh", "basename $HOME >> homes; git add homes; git commit -qm step"], ["say", "ok"])
    leader = lead()
    order = {"tier": "journeyman", "escalate": ["expert", "architect"], "verifyAttempts": 1}
    leader.delegate({"writer": True, "verify": ["test $(wc -l < homes) = 3"], **order})
    assert "change: landed" in leader.wait("rw1", seconds=120).text
    assert world.sh("cat homes") == "home\nfar\nhome\n" and not trees(far)


def test_it_is_steered_asks_the_person_and_keeps_to_its_budget(world, lead):
    configure(world, writers={"ask": ["ls"]})
    spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 2}}
    turn = [["ask", "execute"], ["sh", "neta progress hello; neta kill rw1"], ["gate", "never"]]
    world.script("rw1", *turn, on={"turn left": [["update", spent], ["gate", "ever"]]})
    leader = lead()
    leader.delegate(FAR | {"budget": {"usd": 1}})
    [question] = until(lambda: leader.person("questions").data["questions"], "a question")
    leader.person("answer", id=question["id"], allow=True)
    world.saw("at:never")
    assert world.saw("ask")["allowed"] and "Only the leader or the user can use 'kill'" in world.saw("sh")["out"]
    assert leader.workers()["rw1"]["progress"] == "hello"
    leader.ok("neta_send", workerId="rw1", message="turn left")
    assert "its budget of $1" in leader.wait("rw1").text


def test_a_writer_keeps_to_its_bounds_there_and_the_report_says_what_it_did(world, lead, far):
    configure(world, writers={"confine": True})
    steps = ["echo x > ~/.bashrc", f"echo x > {world.repo}/README.md", "git commit -q --allow-empty --no-verify -m a"]
    world.script("rw1", *(["tool", step] for step in steps), ["say", "ok"])
    leader = lead()
    report = leader.wait(*leader.delegate(FAR).ids).text
    assert f"writing {far}/.bashrc" in report and "skipped git hooks" in report, report
    assert not (far / ".bashrc").exists() and world.sh("cat README.md") == "hello\n"


def test_a_reader_gets_the_checkout_as_it_is_each_time_and_tries_things_in_a_copy(world, lead, far):
    configure(world, copies={"setup": ["touch tool"]})
    world.sh("echo secret > .env; echo .env > .gitignore; echo new > new; rm README.md")
    look = ["sh", "git status -s; ls -A"]
    trial = ["mcp", "neta_try", {"command": f"{THERE}; touch made; ls"}]
    world.script("ro1", look, trial, ["say", "ok"], on={"again": [look, ["say", "ok"]]})
    leader = lead()
    leader.wait(*leader.delegate({"place": "far", "task": f"Read {world.repo}/new."}).ids)
    assert world.saw("sh")["out"] == " D README.md\n?? .gitignore\n?? new\n.git\n.gitignore\nnew\n"
    assert world.saw("mcp")["out"].split()[-3:] == ["made", "new", "tool"]
    assert f"Read {far}/.neta/far/" in prompts(world, "ro1")[0]
    world.sh("git checkout -q README.md; rm new")
    leader.ok("neta_send", workerId="ro1", message="again")
    leader.wait("ro1")
    assert world.saw("sh")["out"] == "?? .gitignore\n.git\n.gitignore\nREADME.md\n"
    until(lambda: not trees(far), "its folder going")


def test_what_the_person_does_in_its_worktree_meanwhile_is_kept_and_so_is_its_own(world, lead):
    pick = ["sh", "git cherry-pick $(git branch --list 'neta/*-rw1-*')"]
    world.script("rw1", commit("a"), ["gate", "go"], ["say", "ok"], on={"cherry-pick": [pick, ["say", "ok"]]})
    leader = lead()
    leader.delegate(FAR)
    world.saw("at:go")
    [here] = world.home.glob(".neta/sessions/*/worktrees/rw1")
    world.sh(f"cd {here}; touch mine; git add mine; git commit -qm mine")
    world.open_gate("go")
    assert "had changed. The copy is on the branch neta/" in leader.wait("rw1").text
    leader.ok("neta_send", workerId="rw1", message="go on")
    assert "change: landed" in leader.wait("rw1").text and world.sh("ls") == "README.md\na\nmine\n"


@pytest.mark.parametrize(
    ("work", "told"),
    [
        ("git bisect start; echo mine > README.md", "a bisect is unfinished"),
        ("(echo mine; head -c 11000000 /dev/zero) > README.md", "README.md is uncommitted, and too large"),
    ],
    ids=["half-way", "too large"],
)
def test_work_of_the_persons_that_cannot_be_carried_is_not_overwritten(world, lead, work, told):
    world.script("rw1", commit("a"), ["gate", "go"], ["say", "ok"])
    leader = lead()
    leader.delegate(FAR)
    world.saw("at:go")
    [here] = world.home.glob(".neta/sessions/*/worktrees/rw1")
    world.sh(f"cd {here}; {work}")
    world.open_gate("go")
    assert "had changed. The copy is on the branch neta/" in leader.wait("rw1").text
    leader.ok("neta_send", workerId="rw1", message="go on")
    assert told in leader.wait("rw1").text and world.sh(f"head -n 1 {here}/README.md") == "mine\n"


def test_checks_that_ran_beside_its_branch_verify_nothing(world, lead, far):
    astray = ["sh", "git checkout -q --detach HEAD~ && git commit -q --allow-empty -m beside"]
    world.script("rw1", commit("bad"), astray, ["say", "ok"], on={"": [["say", "no"]]})
    leader = lead()
    report = leader.wait(*leader.delegate(FAR | {"verify": ["test ! -e bad"]}).ids).text
    assert "verified by" not in report and "unproven" in report, report
    assert "no longer on the branch" in leader.call("neta_change", workerId="rw1", op="land").text
    leader.ok("neta_change", workerId="rw1", op="discard")
    assert str(trees(far)[0]) in world.run("neta", "places", "far").stdout


def test_a_kill_that_cannot_be_confirmed_says_so(world, lead, far):
    world.settings["places"]["far"] |= {"leaseSeconds": 5}
    world.settings["places"]["far"]["command"][:0] = ["setsid", "-fw"]
    world.save_settings()
    world.script("ro1", ["gate", "never"])
    leader = lead()
    leader.delegate({"place": "far"})
    world.saw("at:never")
    os.kill(far_side(world, far), signal.SIGSTOP)
    assert "the end of its processes on far is not confirmed" in leader.ok("neta_kill", workerId="ro1").text


def test_discarded_work_that_had_not_come_home_does_not_come_back(world, lead, far):
    world.script("rw1", commit("unwanted"), ["gate", "never"], on={"": [commit("b"), ["say", "ok"]]})
    leader = lead()
    leader.delegate(FAR)
    cut_off(world, far, leader)
    leader.ok("neta_change", workerId="rw1", op="discard")
    leader.ok("neta_send", workerId="rw1", message="afresh")
    report = leader.wait("rw1").text
    assert world.sh("ls") == "README.md\nb\n" and "had work that never came home" in report, report


def test_a_node_with_an_older_copy_takes_nothing_back(world, lead, far):
    world.script("rw1", commit("a"), ["say", "ok"], on={"more": [commit("b"), ["say", "ok"]], "": [["say", "ok"]]})
    leader = lead()
    leader.wait(*leader.delegate(FAR | {"land": "hold"}).ids)
    for message, nodes in (("more", "mv .neta first"), ("rest", "mv .neta second; mv first .neta")):
        world.sh(f"cd {far}; {nodes}")
        leader.ok("neta_send", workerId="rw1", message=message)
        leader.wait("rw1")
        assert leader.workers()["rw1"]["change"]["files"] == ["a", "b"]


def test_what_is_ignored_here_is_ignored_there_and_is_never_sent(world, lead, far):
    configure(world, copies={"copy": [".env"]})
    world.sh("mkdir -p ~/.config/git; echo '*.cache' > ~/.config/git/ignore; echo '*.own' > .git/info/exclude")
    world.sh("echo .env > .gitignore; git add .; git commit -qm ignore; echo hush > .env")
    bare = [["sh", "git rm -q .gitignore; git commit -qm bare"], ["say", "ok"]]
    world.script("rw1", ["sh", "touch a.own"], commit("a"), ["say", "ok"], on={"bare": bare, "": [["say", "no"]]})
    leader = lead()
    leader.wait(*leader.delegate(FAR | {"land": "hold", "verify": ["touch check.cache"]}).ids)
    assert leader.workers()["rw1"]["change"]["files"] == ["a"] and len(prompts(world, "rw1")) == 1
    leader.ok("neta_send", workerId="rw1", message="bare")
    leader.wait("rw1")
    [here] = world.home.glob(".neta/sessions/*/worktrees/rw1")
    world.sh(f"git -C {here} commit -q --allow-empty -m mine")
    leader.ok("neta_send", workerId="rw1", message="look")
    leader.wait("rw1")
    assert "hush" not in world.sh(f"cd {far}/.neta/far/.repositories/*/; git cat-file --batch-all-objects --batch")


def test_an_unusual_repository_is_served_from_a_subfolder(world, far):
    odd = "\"$(printf 'caf\\351 \\n-x')\""
    world.sh(
        """rm -rf .git README.md; git init -q --object-format=sha256 -b main ../source; cd ../source; mkdir 'a b'
        for n in 1 2; do echo $n > 'a b/n'; git add .; git commit -qm $n; done
        git clone -q --depth 1 -c core.autocrlf=true file://$PWD ../repo; git -C ../repo checkout -q --detach"""
    )
    world.script("rw1", ["tool", f"echo x > {odd}; cat n"], commit("new"), ["gate", "go"], ["say", "ok \ud800"])
    world.repo /= "a b"
    leader = world.lead()
    leader.delegate(FAR | {"verify": ["test -e new && git log"]})
    world.saw("at:go")
    world.sh("touch mine; git add mine; git commit -qm mine")
    world.open_gate("go")
    report = leader.wait("rw1").text
    assert "verified by the host" in report and "change: landed" in report, report
    assert (world.repo / "new").read_bytes() == b"made\r\n" and world.sh(f"test -e {odd} && git status -s") == ""


def test_a_pull_request_is_checked_there_with_what_others_pushed(world, lead, far, forge):
    world.script("rw1", commit("a"), ["say", "ok"])
    leader = lead()
    leader.wait(*leader.delegate(FAR | {"land": "hold", "verify": [f"{THERE}; ls | xargs > ~/checked"]}).ids)
    branch = leader.person("pr", workerId="rw1").data["branch"]
    forge.commit(branch, "touch theirs")
    assert not leader.person("pr", workerId="rw1").error
    assert (far / "checked").read_text().split() == forge.files(branch) == ["README.md", "a", "theirs"]


def test_a_place_that_has_lost_everything_goes_on_from_what_came_home(world, lead, far):
    world.script("rw1", commit("a"), ["say", "ok"], offers=["amnesia"])
    leader = lead()
    leader.wait(*leader.delegate(FAR | {"land": "hold"}).ids)
    shutil.rmtree(far / ".neta")
    world.script("rw1", commit("b"), ["say", "ok"], offers=["amnesia"])
    leader.ok("neta_send", workerId="rw1", message="more")
    assert "a new one took over" in leader.wait("rw1").text and "You are taking over" in prompts(world, "rw1")[-1]
    assert leader.workers()["rw1"]["change"]["files"] == ["a", "b"]


def test_a_file_that_git_would_encrypt_here_does_not_land_from_there(world, lead):
    world.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'")
    world.sh("echo '*.key filter=rot' > .gitattributes; git add .; git commit -qm attributes")
    world.script("rw1", commit("a.key"), ["say", "ok"])
    leader = lead()
    assert "a.key, which git passes through a filter" in leader.wait(*leader.delegate(FAR).ids).text
    assert leader.call("neta_change", workerId="rw1", op="land").error and not (world.repo / "a.key").exists()


@pytest.mark.parametrize("end", ["steered", "cut off"])
def test_its_commits_are_signed_here_before_they_are_checked(world, lead, far, end):
    needs("ssh-keygen")
    world.sh(
        """ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key
        git config commit.gpgSign true"""
    )
    world.script("rw1", commit("a"), ["gate", "ever"], on={"more": [commit("b"), ["gate", "never"], ["say", "ok"]]})
    leader = lead()
    leader.delegate(FAR | {"verify": ["git rev-parse HEAD >> ~/checked"]})
    world.saw("at:ever")
    leader.ok("neta_send", workerId="rw1", message="more")
    if end == "steered":
        world.open_gate("never")
        assert "change: landed" in leader.wait("rw1").text
    else:
        cut_off(world, far, leader)
        leader.ok("neta_change", workerId="rw1", op="land")
    assert (far / "checked").read_text() == world.sh("git rev-parse HEAD")
    assert world.sh("git rev-list HEAD | git cat-file --batch").count("gpgsig") == 2


def test_a_usage_limit_there_moves_the_worker_and_leaves_this_machines_backend_alone(world, lead):
    world.settings["backends"]["spare"] = world.backend("spare")
    configure(world, tiers={"expert": {"backend": "scripted", "fallback": ["spare"]}})
    world.script("scripted", ["fail", {"code": -32603, "message": "usage limit reached"}])
    world.script("ro2", ["say", "ok"])
    leader = lead()
    assert "moved to spare" in leader.wait(*leader.delegate({"place": "far"}).ids).text
    assert "(expert scout; scripted" in leader.wait(*leader.delegate({}).ids).text


@pytest.mark.parametrize(
    ("prefix", "told"),
    [
        (["env", "PATH=/usr/bin:/bin"], "`neta places far --install`"),
        (["no-such-program"], "no-such-program cannot be run here"),
        (["sh", "-c", "echo closed for the night >&2; exit 3"], "exited with code 3. It said: closed for the night."),
        (["sh", "-c", "exec sleep 600"], "did not answer within 2 s (startSeconds)"),
        (["sh", "-c", 'read line; echo "$0"; cat', json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"answer": {"protocol": 1, "version": "0.0"}}})], "has neta 0.0"),  # noqa: E501
    ],
    ids=["no neta", "no program", "refused", "silent", "another version"],
)  # fmt: skip
def test_a_place_that_cannot_be_used_says_why_and_leaves_nothing(world, lead, prefix, told):
    configure(world, places={"far": {"command": prefix, "startSeconds": 2 if "startS" in told else 60}})
    leader = lead()
    assert told in leader.wait(*leader.delegate(FAR).ids).text
    assert world.sh("git branch") == "* main\n" and not world.running("sleep 600")


def test_a_place_must_be_known_and_a_projects_must_be_trusted(world, lead):
    (world.repo / ".neta").mkdir()
    theirs = {"places": {"theirs": {"command": ["env"]}}, "tiers": {"expert": {"place": "far"}}}
    (world.repo / ".neta/settings.json").write_text(json.dumps(theirs))
    leader = lead()
    order = {"role": "scout", "tier": "expert", "task": "x", "place": "theirs"}
    assert "place 'theirs'" in leader.call("neta_delegate", workers=[order]).text
    leader.wait(*leader.delegate({}).ids)
    assert leader.workers()["ro1"]["place"] is None
    assert "places.theirs, tiers.expert.place" in world.run("neta", "doctor").stdout
