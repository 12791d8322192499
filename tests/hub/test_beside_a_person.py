"""A person works in the checkout while writers do, through faults too."""

import os
import shutil
import signal
import time

import pytest

from fixtures.rig import Mcp, until
from fixtures.small_disk import small_disk
from fixtures.terminal import Terminal
from neta.repo.observer import SLACK

pytestmark = pytest.mark.slow

COMMIT = "echo w > w.txt && git add w.txt && git commit -qm writer w.txt"
LINES = "".join(f"line {number}\n" for number in range(20))


def call(command):
    about = {"toolCallId": command, "title": "shell", "kind": "execute", "rawInput": {"command": command}}
    began = ["update", {"sessionUpdate": "tool_call", "status": "in_progress", **about}]
    return [began, ["sh", command], ["update", {"sessionUpdate": "tool_call_update", "status": "completed", **about}]]


def in_a_pause(world, gate, command):
    """The slack on each side of a call is a span of time, so it has to pass."""
    world.saw(f"at:{gate}")
    time.sleep(SLACK + 1)
    world.sh(command)
    time.sleep(SLACK + 0.3)
    world.open_gate(gate)


def test_what_the_person_saves_between_tool_calls_is_theirs_even_in_the_writers_file(world, lead):
    (world.repo / "text").write_text(LINES)
    world.sh("git add . && git commit -qm text")
    world.script("rw1", *call("sed -i 's/line 0/writer/' text; touch made"), ["gate", "go"], ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    in_a_pause(world, "go", "echo mine >> text; echo mine > notes; rm README.md")
    assert "by somebody else: README.md, notes, text" in leader.wait("rw1").text
    change = leader.workers()["rw1"]["change"]
    assert (change["files"], change["unsure"]) == (["made", "text"], []) and "mine" not in leader.person("diff").text
    leader.person("undo", workerId="rw1")
    assert world.sh("ls; cat text") == f"notes\ntext\n{LINES}mine\n"


def test_the_persons_line_is_kept_when_the_next_call_overwrites_the_file_at_once(world, lead):
    world.script("rw1", *call("true"), ["gate", "go"], *call("echo writer > README.md"), ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    world.saw("at:go")
    time.sleep(SLACK + 1)
    world.sh("echo mine >> README.md")
    until(lambda: "README.md" not in leader.person("diff", workerId="rw1").text, "the hub seeing the edit in the pause")
    world.open_gate("go")
    leader.wait("rw1")
    leader.person("undo", workerId="rw1")
    assert world.sh("cat README.md") == "hello\nmine\n"


def test_a_file_of_the_same_name_in_another_folder_is_unsure(world, lead):
    began, command, ended = call("mkdir a b; touch a/index.js")
    world.script("rw1", began, command, ["gate", "go"], ended, ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    world.saw("at:go")
    world.sh("touch b/index.js")
    world.open_gate("go")
    assert "counted as its own: b/index.js\n" in leader.wait("rw1").text


def test_a_pause_proves_nothing_while_a_command_of_the_writers_is_alive(world, lead):
    began, _, ended = call("serve")
    world.script("rw1", began, ["daemon", "sleep 600"], ended, ["gate", "go"], ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True})
    in_a_pause(world, "go", "touch output")
    assert "unsure, and counted as its own: output" in leader.wait("rw1").text


def test_what_the_person_saves_while_the_checks_run_is_not_undone(world, lead):
    world.script("rw1", ["sh", COMMIT], ["say", "ok"])
    leader = lead()
    leader.delegate({"writer": True, "verify": ["touch ../checking; until test -e notes; do sleep 0.01; done"]})
    until((world.root / "checking").exists, "the check")
    world.sh("echo mine >> README.md; echo mine > notes")
    leader.wait("rw1")
    leader.person("undo", workerId="rw1")
    assert world.sh("git status --short; ls").split() == ["M", "README.md", "??", "notes", "README.md", "notes"]


@pytest.mark.parametrize(("answer", "left"), [("", ["maybe", "w.txt"]), ("s", ["maybe"]), ("y", [])])
def test_on_a_terminal_undo_shows_its_plan_and_asks_about_what_is_unsure(world, lead, answer, left):
    world.script("rw1", ["sh", f"{COMMIT}; touch maybe"], ["say", "ok"])
    leader = lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    terminal = Terminal(world, "neta undo rw1")
    terminal.see("spare them")
    assert "meanwhile: maybe" in terminal.text()
    terminal.press(*answer, "Enter")
    terminal.see(f"exited with {0 if answer else 1}")
    assert world.sh("ls").split() == ["README.md", *left]


def test_reports_keep_every_commit_and_caveat_and_the_next_writer_hears_of_a_failure(world, lead):
    world.sh("mkdir tests; echo 'def test_a(): pass' > tests/test_a.py; git add .; git commit -qm test")
    steps = [["sh", "git rm -rq tests; git commit -qm weaken"], ["say", "ok"]]
    world.script("rw1", *steps, on={"more": [["sh", COMMIT], ["say", "ok"]]})
    leader = lead()
    leader.wait(*leader.delegate({"writer": True, "verify": ["test ! -e w.txt", "true"], "verifyAttempts": 1}).ids)
    leader.ok("neta_send", workerId="rw1", message="more")
    text = leader.wait("rw1").text
    assert all(
        words in text for words in ("weaken, ", " writer", "tests weakened: tests/test_a.py", "did not run: true")
    )
    leader.wait(*leader.delegate({"writer": True}).ids)
    told = world.saw("prompt", "rw2")["text"]
    assert "rw1 failed the check `test ! -e w.txt`" in told and world.sh("git rev-parse --short HEAD").strip() in told
    summary = leader.person("report").text.partition("## Who did what")[0]
    assert all(words in summary for words in ("2 commits", "checks **failed**", "Branch: main", "2 files changed"))


def test_sessions_in_two_subfolders_write_one_after_the_other(world):
    world.sh("mkdir a b")
    world.script("rw1", ["gate", "go"], ["sh", "touch made"], ["say", "ok"])
    first, second = (Mcp([world.which("neta"), "mcp"], world.env, world.repo / name) for name in "ab")
    first.delegate({"writer": True})
    world.saw("at:go")
    second.delegate({"writer": True})
    until(lambda: "rw1 waits for rw1 of session" in second.ok("neta_status").text, "the second writer waiting")
    assert len(world.events("boot")) == 1
    world.open_gate("go")
    assert "(a/made)" in first.wait("rw1").text and "1 files (b/made)" in second.wait("rw1").text


def kill_hub_and_owner(world, leader):
    (session,) = world.json("neta", "sessions")["sessions"]
    for pid in (leader.process.pid, session["pid"]):
        os.kill(pid, signal.SIGKILL)
    return session["id"]


def test_after_the_hub_and_its_owner_die_only_what_the_writer_did_is_undone(world):
    world.sh("echo mine >> README.md")
    world.script("rw1", ["sh", f"{COMMIT}; echo other > README.md"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True})
    world.saw("at:never")
    session = kill_hub_and_owner(world, leader)
    until(lambda: not world.running("keeper.py"), "the writer ending")
    time.sleep(0.02)  # one tick of the file system's clock
    world.sh("echo later > later; echo c > c; git add c; git commit -qm later c")
    assert "-mine" in (shown := world.sh("neta diff rw1")) and "+later" not in shown
    assert "rw1 interrupted" in world.lead("--resume", session).ok("neta_status").text
    world.sh("neta undo rw1")
    assert world.sh("ls; cat README.md").split() == ["README.md", "c", "later", "hello", "mine"]


@pytest.mark.parametrize("op", ["land", "undo"])
@pytest.mark.parametrize(("step", "begun"), [("*update-ref\\ -m*", False), ("*--index-info*", True)])
def test_a_landing_or_an_undo_that_a_crash_cut_short_is_finished_or_forgotten(world, op, step, begun):
    world.script("rw1", ["sh", COMMIT], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True, "land": "hold" if op == "land" else "auto"}).ids)
    pause = f'case "$GIT_INDEX_FILE$*" in -C{step}) touch {world.scripts}/paused; exec sleep 600 ;; esac'
    (git := world.root / "bin/git").write_text(f'#!/bin/sh\n{pause}\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    world.sh(f"neta {op} rw1 >/dev/null 2>&1 &")
    until((world.scripts / "paused").exists, f"the {op}")
    session = kill_hub_and_owner(world, leader)
    for pid in world.running("sleep 600"):
        os.kill(pid, signal.SIGKILL)
    git.unlink()
    world.lead().close()  # whichever session comes next mends the tree
    assert world.sh("git status --short") == ""
    world.lead("--resume", session)
    landed = (op == "land") == begun
    assert (world.workers()["rw1"]["change"]["state"] == "landed") == (world.repo / "w.txt").exists() == landed
    assert world.run("neta", {"land": "undo", "undo": "redo"}[op] if begun else op, "rw1").returncode == 0


def test_on_a_full_disk_nothing_is_truncated_and_all_works_once_there_is_room(world):
    with small_disk(world):
        world.sh("seq 5000 >> README.md")
        world.script("rw1", ["sh", "echo other > README.md; cat /dev/zero > .git/filler"], ["say", "ok"])
        leader = world.lead()
        assert "unknown so far" in leader.wait(*leader.delegate({"writer": True}).ids).text
        assert world.run("neta", "undo", "rw1").returncode == 1 and world.sh("cat README.md") == "other\n"
        world.sh("rm .git/filler")
        assert "-5000" in world.sh("neta diff rw1")
        world.sh("neta undo rw1; cat /dev/zero > .git/filler || true")
        assert "Traceback" not in (done := world.run("neta", "redo", "rw1")).stderr and done.returncode == 1
        assert world.sh("tail -1 README.md; rm .git/filler; neta redo rw1 >/dev/null; cat README.md") == "5000\nother\n"
