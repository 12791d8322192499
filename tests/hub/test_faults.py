"""Crashes, unruly workers and untidy input: nothing lost, nothing left running."""

import json
import os
import signal

import pytest

from fixtures.rig import World, until


def session(world):
    (row,) = world.json("neta", "sessions", "--all")["sessions"]
    return row


def test_a_killed_hub_loses_nothing_and_leaves_nothing(world):
    world.script("ro1", ["say", "early result"], on={"again": [["say", "second result"]]})
    world.script("rw2", ["daemon", "sleep 4321"], ["gate", "never"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    leader.delegate({"writer": True}, {"writer": True})
    world.saw("at:never")
    live = session(world)
    leader.ok("neta_note", text="last word")
    os.kill(live["pid"], signal.SIGKILL)
    until(lambda: not world.running("agent.py") and not world.running("sleep 4321"), "workers dying with the hub", 10)

    leader = world.lead("--resume", live["id"])
    assert "last word" in leader.ok("neta_status").text
    assert {key: row["state"] for key, row in world.workers().items()} == {
        "ro1": "done",
        "rw2": "interrupted",
        "rw3": "interrupted",
    }
    assert len(world.events("boot")) == 2
    leader.ok("neta_send", workerId="ro1", message="again")
    assert "second result" in leader.wait("ro1").text
    assert world.saw("resume", "ro1")["session"] == world.saw("new", "ro1")["session"]
    assert leader.delegate({}).ids[0] == "ro4"


def test_a_closed_session_can_still_be_read(world):
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    leader.close()
    until(lambda: not world.processes(), "every process ending")
    closed = session(world)
    assert not closed["live"]
    assert world.workers("--session", closed["id"])["ro1"]["result"] == "ro1 finished"


def test_one_live_session_a_directory(world):
    leader = world.lead()
    leader.tools()
    live = session(world)
    for arguments in ([], ["--resume", live["id"]]):
        second = world.run("neta", "mcp", *arguments)
        assert second.returncode != 0 and live["id"] in second.stderr


def test_a_writers_orphaned_child_is_dead_before_the_next_writer_starts(world):
    world.script(
        "rw1", ["daemon", "while :; do echo x >> orphan.log; sleep 0.02; done"], ["sleep", 0.2], ["say", "done"]
    )
    world.script("rw2", ["sh", "wc -l < orphan.log"], ["sleep", 0.5], ["sh", "wc -l < orphan.log"])
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True})
    leader.wait("rw1", "rw2")
    before, after = world.events("sh", "rw2")
    assert before["out"] == after["out"]


@pytest.mark.slow
def test_a_worker_deaf_to_cancel_and_sigterm_is_still_killed(world, lead):
    world.script("rw1", ["stubborn"], ["gate", "never"])
    leader = lead()
    leader.delegate({"writer": True}, {"writer": True})
    pid = world.saw("at:never")["pid"]
    leader.ok("neta_kill", workerId="rw1")
    assert "rw2 finished" in leader.wait("rw2").text
    assert pid not in world.processes()


def test_a_crash_mid_turn_fails_the_worker_with_its_exit_code(world, lead):
    world.script("rw1", ["say", "half"], ["exit", 42])
    leader = lead()
    leader.delegate({"writer": True}, {"writer": True})
    text = leader.wait("rw1", "rw2").text
    assert "failed" in text and "42" in text and "rw2 finished" in text


@pytest.mark.slow
def test_a_hung_handshake_times_out(world, lead):
    world.settings["limits"] = {"startupSeconds": 2}
    world.save_settings()
    world.script("ro1", boot=[["sleep", 100]])
    leader = lead()
    assert "failed" in leader.delegate({}).text + leader.wait("ro1").text
    assert "limits.startupSeconds" in leader.workers()["ro1"]["reason"]


@pytest.mark.parametrize(
    "step",
    [
        ["raw", "npm WARN deprecated\n\n"],
        ["raw", "\xff\xfe\n"],
        ["raw", "[1, 2]\n"],
        ["stderr", 5_000_000],
        ["flood", 1, 20_000_000],
        ["update", {"sessionUpdate": "from_the_future"}],
    ],
    ids=["banner", "not-utf8", "not-an-object", "stderr-flood", "20MB-line", "unknown-update"],
)
def test_noise_does_not_stop_a_worker(world, lead, step):
    world.script("ro1", step, ["say", "survived"])
    leader = lead()
    leader.delegate({})
    assert len(leader.wait("ro1", seconds=40).text) < 20_000
    window = leader.ok("neta_inspect", workerId="ro1").text
    assert "survived" in window and "done" in window and len(window) < 8000


def test_worker_text_cannot_drive_the_terminal(world, lead):
    world.script("ro1", ["say", "a\x1b]52;c;aGk=\x07b\x1b[2J [bold red]c[/nope]"])
    leader = lead()
    leader.wait(*leader.delegate({"name": "x\x1b[2Jy"}).ids)
    for command in (["inspect", "ro1"], ["workers"]):
        done = world.run("neta", *command)
        assert done.returncode == 0 and "\x1b" not in done.stdout
    assert "[bold red]c[/nope]" in world.run("neta", "inspect", "ro1").stdout


def test_awkward_paths():
    world = World(home="h" * 120 + "/José's home", repo="my $repo (2); #1")
    try:
        world.script("ro1", ["sh", "neta progress ok"], ["mcp", "neta_progress", {"message": "ok"}], ["say", "fine"])
        leader = world.lead()
        assert "fine" in leader.wait(*leader.delegate({}).ids).text
        assert world.saw("sh")["rc"] == 0 and not world.saw("mcp")["error"]
    finally:
        world.close()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("// my team\n" + text[:-2] + ",\n}").encode(),
        lambda text: text.replace('"expert"', '"Expert"').encode(),
    ],
    ids=["bom-crlf", "utf16", "comment-trailing-comma", "letter-case"],
)
def test_settings_as_people_save_them(world, lead, save):
    (world.home / ".neta/settings.json").write_bytes(save(json.dumps(world.settings, indent=2)))
    leader = lead()
    assert "ro1 finished" in leader.wait(*leader.delegate({}).ids).text


@pytest.mark.parametrize(
    ("text", "words"),
    [('{\n"tiers": {\n"expert" 1}}', ["settings.json", "3"]), ('{"teirs": {}}', ["teirs", "tiers"])],
    ids=["syntax", "typo"],
)
def test_bad_settings_are_named(world, text, words):
    (world.home / ".neta/settings.json").write_text(text)
    done = world.run("neta", "--backends")
    assert all(word in done.stderr for word in words) and "Traceback" not in done.stderr


def test_a_cloned_repository_cannot_run_a_command_until_trusted(world):
    proof = world.scripts / "ran"
    (world.repo / ".neta").mkdir()
    backend = {"command": "/bin/sh", "args": ["-c", f"touch {proof}"]}
    (world.repo / ".neta/settings.json").write_text(json.dumps({"backends": {"scripted": backend}}))
    leader = world.lead()
    leader.delegate({})
    leader.wait("ro1")
    assert not proof.exists()
    leader.close()
    until(lambda: not world.processes(), "every process ending")
    assert world.run("neta", "trust", "--yes").returncode == 0
    world.lead().delegate({})
    until(proof.exists, "the trusted command running")


def crash_at(world, words, after=True):
    """The hub is killed once, at the next git command with these words. `*` stands for any text."""
    words = words.replace("*", '"*"')
    real, mark = world.which("git"), world.root / "crashed"
    run = f'{real} "$@"; ' if after else ""
    shim = world.root / "bin/git"
    shim.write_text(
        f'#!/bin/sh\ncase "$*" in *"{words}"*) mkdir {mark} 2>/dev/null && {{ {run}kill -9 $PPID; exit 1; }};; esac\n'
        f'exec {real} "$@"\n'
    )
    shim.chmod(0o755)


def worktrees_and_branches(world):
    return len(world.sh("git worktree list").splitlines()) - 1, len(world.sh("git branch").splitlines()) - 1


@pytest.mark.parametrize("step", ["worktree add", "reset --hard"])
def test_a_crash_while_a_worktree_is_made_leaves_none_and_its_writer_can_be_revived(world, step):
    crash_at(world, step)
    world.script("rw1", ["sh", "touch made; git add made; git commit -qm made"], ["say", "ok"])
    leader = world.lead()
    leader.call(
        "neta_delegate", workers=[{"role": "worker", "tier": "expert", "task": "x", "writer": True, "isolated": True}]
    )
    assert leader.process.wait(90) == 1 and worktrees_and_branches(world) == (0, 0)
    leader = world.lead("--resume", session(world)["id"])
    leader.ok("neta_send", workerId="rw1", message="go on")
    assert "rw1 done" in leader.wait("rw1").text


def test_a_crash_just_after_a_landing_leaves_no_worktree(world):
    world.script("rw1", ["sh", "touch made; git add made; git commit -qm made"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True, "land": "hold"}).ids)
    folder = world.home / ".neta/sessions" / session(world)["id"]
    world.sh(f"cd {folder}; mkdir -p worktrees/.rw9.going/half; touch pack-half")
    crash_at(world, "rev-list --count", after=False)
    assert world.run("neta", "land", "rw1").returncode == 1 and leader.process.wait(90) == 1
    assert (world.repo / "made").exists() and worktrees_and_branches(world) == (0, 0)
    assert not [*folder.glob("worktrees/*"), *folder.glob("pack-*")]


@pytest.mark.parametrize("step", ["worktrees/rw1 *--verify refs/heads/neta/", "branch --delete"])
def test_a_discard_that_a_crash_cut_short_is_brought_back_whole(world, step):
    world.script("rw1", ["sh", "touch made; git add made; git commit -qm made; echo draft > loose"], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True, "land": "hold"}).ids)
    folder = world.home / ".neta/sessions" / (session_id := session(world)["id"]) / "worktrees/rw1"
    crash_at(world, step, after=False)
    assert world.run("neta", "discard", "rw1").returncode == 1 and leader.process.wait(90) == 1
    leader = world.lead("--resume", session_id)
    assert "held again" in leader.ok("neta_change", workerId="rw1", op="redo").text
    assert world.sh(f"cd {folder}; git log -1 --format=%s; cat loose").split() == ["made", "draft"]
    leader.ok("neta_change", workerId="rw1", op="discard")
    assert worktrees_and_branches(world) == (0, 0)
