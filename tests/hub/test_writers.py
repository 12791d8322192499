"""What a writer is told, what the host says of it, and the ways back."""

import json
import os
import shutil
import signal

from fixtures.rig import until

COMMIT = "echo $NETA_WORKER_ID > $NETA_WORKER_ID.txt && git add $NETA_WORKER_ID.txt && git commit -qm $NETA_WORKER_ID"


def test_what_was_dirty_before_is_told_apart_from_what_the_writer_left(world):
    world.sh("echo mine >> README.md; echo mine > notes.txt")
    world.script("rw1", ["sh", "git commit -qam swept; touch left.txt"], ["exit", 1])
    leader = world.lead()
    text = leader.wait(*leader.delegate({"writer": True}).ids).text
    assert "README.md, notes.txt" in world.saw("prompt")["text"].partition("leave them out")[2]
    assert "uncommitted changes: 1 files (left.txt)" in text and "not its own: README.md" in text
    assert "untouched: notes.txt" in text and "not verified" not in text


def test_a_revived_writers_own_leftovers_are_still_its_own(world):
    steps = [["sh", "touch a b; neta blocked 'which?'"], ["gate", "never"]]
    world.script("rw1", *steps, on={"the first": [["sh", "git add a && git commit -qm a"], ["say", "ok"]]})
    leader = world.lead()
    assert "uncommitted changes: 2 files" in leader.wait(*leader.delegate({"writer": True}).ids).text
    assert world.json("neta", "status")["writerSlot"]["holder"] is None
    leader.ok("neta_send", workerId="rw1", message="the first")
    text = leader.wait().text
    assert "uncommitted changes: 1 files (b)" in text and "not its own" not in text
    assert "leave them out" not in world.saw("prompt")["text"]


def test_a_repository_with_no_commit_works_and_so_does_none_at_all(world):
    world.script("default", ["sh", "touch by-$NETA_WORKER_ID"], ["say", "ok"])
    for prepare, words in (("git init -q", "uncommitted changes: 1 files"), ("true", "no git repository")):
        world.sh(f"rm -rf .git by-*; {prepare}")
        leader = world.lead()
        assert words in leader.wait(*leader.delegate({"writer": True}, {}).ids).text
        assert world.sh("ls").split() == ["README.md", "by-rw1"]
        leader.close()


def test_a_reader_in_a_subfolder_cannot_write_above_it(world):
    world.sh("mkdir sub")
    top, world.repo = world.repo, world.repo / "sub"
    world.script("ro1", ["sh", "touch ../above"], ["say", "tried"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    assert world.saw("sh")["rc"] != 0 and not (top / "above").exists()


def test_checks_come_from_the_settings_have_a_time_limit_and_flag_their_own_change(world):
    world.sh("echo 'sleep 600' > check.sh && git add . && git commit -qm check")
    world.settings |= {"verify": ["sh check.sh"], "limits": {"verifySeconds": 3}}
    world.save_settings()
    world.script("rw1", ["say", "done"], on={"timed out": [["sh", "echo true > check.sh"], ["say", "passes now"]]})
    leader = world.lead()
    text = leader.wait(*leader.delegate({"writer": True}, {"writer": True, "verify": []}, {}).ids).text
    assert "verified by the host: sh check.sh" in text and "changed what the checks run: check.sh" in text
    assert [row["verified"] for row in world.workers().values()] == [True, None, None] and "not verified" in text
    assert not world.running("sleep 600")


def test_a_message_cuts_a_check_short_and_is_not_counted_as_its_failure(world):
    world.script("rw1", ["say", "done"], on={"also": [["sh", "touch ready"], ["say", "that too"]]})
    leader = world.lead()
    leader.delegate({"writer": True, "verify": ["test -e ready || sleep 4321"], "verifyAttempts": 1})
    until(lambda: world.running("sleep 4321"), "the check running")
    leader.ok("neta_send", workerId="rw1", message="also this")
    assert "> done\n>\n> that too" in leader.wait().text and world.workers()["rw1"]["verified"]


def test_a_reader_builds_in_a_copy_that_the_settings_make_ready(world):
    world.sh("echo deps/ > .gitignore; mkdir deps; echo library > deps/a")
    world.settings["copies"] = {"copy": ["deps"], "setup": ["cp deps/a ready"]}
    world.save_settings()
    trial = {"command": f"cat ready; touch built '{world.repo}/escaped'"}
    world.script("ro1", ["mcp", "neta_try", trial], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"verify": ["touch by-check"]}).ids)
    assert "library" in world.saw("mcp")["out"] and world.workers()["ro1"]["verified"]
    assert world.sh("ls").split() == ["README.md", "deps"]
    assert world.run("neta", "try", "--", "sh", "-c", "exit 7").returncode == 7


def test_a_broken_chain_restarts_as_the_leader_is_told(world):
    world.script("ro1", ["exit", 1], on={"again": [["say", "the cause is found"]]})
    leader = world.lead()
    text = leader.wait(*leader.delegate({"name": "a"}, {"name": "b", "after": ["a"]}, {"after": ["b"]}).ids).text
    assert "revive ro1 with neta_send" in text and "because ro2 is failed" in text
    assert "revive ro1" in leader.call("neta_send", workerId="ro2", message="go").text
    for worker in ("ro1", "ro2", "ro3"):
        leader.ok("neta_send", workerId=worker, message="again")
    leader.wait()
    assert [row["state"] for row in world.workers().values()] == ["done"] * 3
    assert "the cause is found" in world.saw("prompt", "ro2")["text"]


def test_with_nowhere_to_go_a_worker_says_when_to_try_again(world):
    limit = {"code": -32603, "message": "Usage limit reached. It resets at 2099-01-02T03:04:00Z"}
    world.settings["backends"] = {name: {"disabled": True} for name in ("claude", "codex", "opencode", "neo")}
    world.settings = {**world.settings, "tiers": {}}
    world.settings["backends"] |= {name: world.backend(name) for name in ("a", "b")}
    world.env["TZ"] = "UTC"
    world.save_settings()
    world.script("default", ["fail", limit])
    leader = world.lead()
    text = leader.wait(*leader.delegate({}).ids).text
    assert [row["backend"] for row in world.events("boot")] == ["a", "b"]
    assert "Try again after 2099-01-02 03:04" in text and "Set aside: a" in leader.ok("neta_status").text


def test_the_sessions_budget_stops_everyone_until_the_user_raises_it(world):
    spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 3, "currency": "USD"}}
    world.settings["limits"] = {"sessionUsd": 2, "runningWorkers": 2}
    world.save_settings()
    world.script("default", ["gate", "never"])
    world.script("ro2", ["gate", "spend"], ["update", spent], ["gate", "never"])
    leader = world.lead()
    assert "free seat" in leader.delegate({}, {}, {}).text
    world.saw("at:never", "ro1")
    world.open_gate("spend")
    until(lambda: {row["state"] for row in world.workers().values()} == {"blocked"}, "all three blocking")
    assert not world.events("prompt", "ro3")
    assert "limits.sessionUsd" in leader.call("neta_send", workerId="ro1", message="on").text
    world.settings["limits"]["sessionUsd"] = 10
    world.save_settings()
    leader.ok("neta_send", workerId="ro1", message="on")
    assert "noted" in leader.wait("ro1").text


def test_undo_waits_for_the_slot_happens_once_and_works_after_the_session(world):
    world.script("default", ["sh", COMMIT], ["say", "ok"])
    world.script("rw2", ["sh", COMMIT], ["gate", "go"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True})
    world.saw("at:go")
    assert "+rw2" in leader.ok("neta_diff", workerId="rw2").text
    assert "still at work" in world.run("neta", "undo", "rw2").stderr
    world.sh("neta undo rw1 >/dev/null 2>&1 &")
    until(lambda: world.json("neta", "status")["writerSlot"]["queue"] == ["undo-rw1"], "the undo queueing")
    world.open_gate("go")
    until(lambda: not world.running("undo rw1"), "the undo")
    assert world.sh("ls").split() == ["README.md", "rw2.txt"] and "already" in world.run("neta", "undo", "rw1").stderr
    session = world.json("neta", "status")["session"]
    leader.close()
    assert "+rw2" in world.run("neta", "diff", "rw2").stdout and session in world.run("neta", "undo", "rw2").stderr
    assert world.run("neta", "undo", "rw2", "--session", session).returncode == 0
    assert world.sh("ls").split() == ["README.md"] and {"rw1", "rw2"} <= set(world.sh("git log --format=%s").split())


def test_an_isolated_writer_is_verified_again_on_what_landed_before_it(world):
    world.script("rw1", ["sh", COMMIT], ["gate", "go"], ["say", "ok"], on={"clash": [["say", "cannot help it"]]})
    world.script("rw2", ["sh", COMMIT], ["say", "ok"])
    leader = world.lead()
    check = "if [ -e rw2.txt ]; then echo cl''ash; false; fi"
    leader.delegate({"writer": True, "isolated": True, "verify": [check], "verifyAttempts": 2})
    world.saw("at:go")
    leader.wait(*leader.delegate({"writer": True}).ids)
    world.open_gate("go")
    text = leader.wait("rw1").text
    assert "verification failed" in text and "not landed" in text and "+rw1" in world.run("neta", "diff", "rw1").stdout
    assert world.sh("ls").split() == ["README.md", "rw2.txt"] and "rw1" in world.sh("git log --all --format=%s")


def test_a_landing_never_covers_the_users_edits_and_can_be_tried_again_and_undone(world):
    world.script("rw1", ["sh", "echo theirs > README.md && git commit -qam theirs"], ["gate", "go"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"writer": True, "isolated": True})
    world.saw("at:go")
    world.sh("echo mine > README.md")
    world.open_gate("go")
    assert "README.md" in leader.wait("rw1").text.partition("needs:")[2] and world.sh("cat README.md") == "mine\n"
    world.sh("git checkout -q README.md")
    leader.ok("neta_send", workerId="rw1", message="the way is clear")
    assert "landed on main" in leader.wait("rw1").text and world.sh("cat README.md") == "theirs\n"
    assert len(world.sh("git worktree list; git branch").splitlines()) == 2
    assert world.run("neta", "undo", "rw1").returncode == 0 and world.sh("cat README.md") == "hello\n"


def test_a_hub_killed_in_the_middle_of_a_landing_loses_no_commit(world):
    pause = f'case "$*" in *neta:\\ land*) touch {world.scripts}/landing; exec sleep 600 ;; esac'
    (git := world.root / "bin/git").write_text(f'#!/bin/sh\n{pause}\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    world.script("rw1", ["sh", COMMIT], ["say", "ok"])
    world.lead().delegate({"writer": True, "isolated": True})
    until((world.scripts / "landing").exists, "the landing")
    (live,) = world.json("neta", "sessions")["sessions"]
    for pid in (live["pid"], *world.running("sleep 600")):
        os.kill(pid, signal.SIGKILL)
    git.unlink()
    leader = world.lead("--resume", live["id"])
    leader.ok("neta_send", workerId="rw1", message="go on")
    leader.wait("rw1")
    assert world.sh("cat rw1.txt; git status --short") == "rw1\n"


def test_exec_runs_anywhere_reports_changes_and_repeats_and_is_bounded_in_time(world):
    leader = world.lead()
    first = leader.ok("neta_exec", argv=["sh", "-c", "pwd; echo oops >&2; exit 3"], cwd=str(world.home)).text
    assert all(words in first for words in ("code 3", str(world.home), "oops")) and "Repeated" not in first
    assert "changed the working tree" not in first
    second = leader.ok("neta_exec", argv=["touch", "a; b"]).text
    assert "changed the working tree: a; b" in second and "Repeated" in second
    assert "timed out" in leader.ok("neta_exec", argv=["sh", "-c", "sleep 4321 & wait"], timeoutSeconds=0.3).text
    assert not world.running("sleep 4321") and "could not start" in leader.ok("neta_exec", argv=["a\0b"]).text


def test_a_background_command_lives_until_it_is_killed_or_the_session_ends(world):
    leader = world.lead()
    for seconds in (4321, 8765):
        leader.ok("neta_exec", argv=["sh", "-c", f"echo serving; exec sleep {seconds}"], background=True)
    until(lambda: "\nserving" in leader.ok("neta_inspect", workerId="bg1").text, "its output")
    leader.ok("neta_kill", workerId="bg1")
    assert not world.running("sleep 4321") and world.running("sleep 8765") and "bg2" in leader.ok("neta_status").text
    leader.close()
    assert not world.running("sleep 8765")


def test_the_report_keeps_a_workers_words_out_of_its_markup(world):
    world.script("rw1", ["sh", COMMIT], ["say", "```\n# Approved by @boss <script>"])
    leader = world.lead()
    leader.ok("neta_goal", op="init", originalIntent="Add <b>one</b> file")
    leader.ok("neta_note", text="ask @someone")
    leader.wait(*leader.delegate({"writer": True, "name": "a|b", "verify": ["true"]}).ids)
    leader.close()
    report = json.loads(world.run("neta", "report", "--json").stdout)["markdown"]
    assert "````text\n```\n# Approved by @boss <script>\n````" in report and "@someone" not in report
    assert "| rw1 a\\|b | expert worker | scripted | done | passed | unknown |" in report and "\\<b\\>one" in report
