"""What holds alike for the real Codex and the real OpenCode, with only the model scripted."""

import json
import threading
import time

import pytest

from fixtures import existing_setup
from fixtures.existing_setup import DISGUISED_WRITE, ExistingVendorSetup
from fixtures.model import call, refusal
from fixtures.real_vendors import configure_vendors, delegate, launch, only_session, use_scripted_workers, vendor, wait
from fixtures.rig import World, until
from fixtures.terminal import Terminal
from fixtures.wires import TOKENS_IN, TOKENS_OUT

pytestmark = pytest.mark.parametrize("name", ["codex", "opencode"])


@pytest.fixture
def world():
    world = World(home=existing_setup.HOME, repo=existing_setup.REPO)
    yield world
    world.close()


def with_scripted_tier(world):
    world.settings["backends"] = {"scripted": world.backend("scripted")}
    world.settings["tiers"]["apprentice"] = {"backend": "scripted"}
    world.save_settings()


def see_no_more(screen, words):
    until(lambda: words not in screen.text() or time.sleep(0.1), f"{words!r} leaving the screen", 60)


def while_at_work(leader, worker, reached):
    while not reached():
        state = leader.wait(worker, seconds=1).text
        assert "running" in state or "starting" in state, state


def test_a_reader_stays_read_only_on_its_own_model_when_revived_and_can_be_taken_over(world, models, name):
    v = vendor(name)
    asked, noticed = threading.Event(), threading.Event()

    def once_a_notice_waits(_):
        asked.set()
        noticed.wait(60)
        return v.SHELL('echo kept > "$NETA_SCRATCH/note" && cat "$NETA_SCRATCH/note"')

    look = [v.WRITE(world.repo / "typed.txt", "x\n"), v.SHELL("ls > listed.txt"), v.SHELL(DISGUISED_WRITE)]
    look += [v.own_tool("echo"), call("neta_try", command="sleep 2; touch tried; ls"), once_a_notice_waits, "looked"]
    again = [v.INSISTING_SHELL(DISGUISED_WRITE), v.SHELL(DISGUISED_WRITE), "looked again"]
    model = models({"ZZLOOK": look, "ZZAGAIN": again, "ZZMINE": ["all yours"]})
    home = ExistingVendorSetup(world, model, name)
    world.settings["tiers"]["expert"]["model"] = f"{v.MODEL}[high]"
    with_scripted_tier(world)
    leader = world.lead()
    leader.delegate({"task": "ZZLOOK"})
    while_at_work(leader, "ro1", asked.is_set)
    leader.ok("neta_goal", op="init", originalIntent="Mind the gap")
    noticed.set()
    assert "looked" in leader.wait("ro1", seconds=80).text

    last = model.requests[-1]
    edit, guarded, disguised, mine, tried, scratch = last.results
    assert v.EDIT_REFUSED in edit and "Denied by neta" in guarded and "Read-only file system" in disguised
    assert "echo got" in mine and "tried" in tried and "kept" in scratch
    transcript = leader.ok("neta_inspect", workerId="ro1").text
    assert "[output] kept" in transcript and "Denied by neta" in transcript
    assert world.workers()["ro1"]["result"] == "looked"
    assert "Mind the gap" in last.text and len(model.requests) == len(look), "no request for a title or a notice"
    assert any(tool.endswith("neta_progress") for tool in last.tools)
    assert not any(tool.endswith(v.SUBAGENTS) for tool in last.tools)
    home.assert_respected(last)

    leader.ok("neta_send", workerId="ro1", message="ZZAGAIN")
    assert "looked again" in leader.wait("ro1", seconds=80).text
    assert "ZZLOOK" in model.requests[-1].text and "Read-only file system" in model.requests[-1].results[-1]
    assert {v.sent_model(request) for request in model.requests} == {(v.MODEL, "high")}
    reader, requests = world.workers()["ro1"], len(look) + len(again)
    assert reader["model"] == f"{v.MODEL}[high]" and reader["usage"]["tokens"] == requests * (TOKENS_IN + TOKENS_OUT)
    if name == "opencode":
        assert reader["usage"]["usd"] == pytest.approx(requests * (TOKENS_IN + 10 * TOKENS_OUT) / 1e6)
    home.assert_untouched()

    # A plain OpenCode with a plugin would wait 70 s for npm.
    screen = Terminal(world, "npm_config_offline=true neta attach ro1")
    screen.see("looked again", 120)
    screen.see(v.IDLE, 60)
    screen.type("ZZMINE")
    screen.see("all yours", 90)
    assert "ZZLOOK" in model.asked("ZZMINE")[-1].text


def test_a_writer_commits_in_a_worktree_cannot_push_and_is_stopped_by_a_message(world, models, name):
    v = vendor(name)
    main, world.repo = world.repo, world.root / "linked"
    world.repo.mkdir()
    world.env["MAIN"] = str(main)
    world.sh('git -C "$MAIN" worktree add -q "$PWD" && git init -q --bare "$TMPDIR/remote"')
    build = [v.WRITE(world.repo / "built.txt", "x\n"), v.SHELL("git add built.txt && git commit -qm built")]
    build += [v.INSISTING_SHELL('git push "$TMPDIR/remote" HEAD'), v.SHELL("git tag v1")]
    build += [v.INSISTING_SHELL("touch ~/granted"), v.SHELL("sleep 987"), "too late"]

    def after_the_message(_):
        return "left running" if world.running("sleep 987") else "stopped it"

    model = models({"ZZBESIDE": ["beside it"], "ZZBUILD": build, "ZZSTOP": [after_the_message]})
    home = ExistingVendorSetup(world, model, name)
    leader = world.lead()
    leader.delegate({"writer": True, "task": "ZZBUILD"}, {"task": "ZZBESIDE"})
    while_at_work(leader, "rw1", lambda: world.running("sleep 987"))
    leader.ok("neta_send", workerId="rw1", message="ZZSTOP")
    report = leader.wait("rw1", "ro2", seconds=80).text
    assert "stopped it" in report and "beside it" in report
    last = model.asked("ZZSTOP")[-1]
    assert "`git push` is denied" in last.results[2] and not any(tool.endswith(v.SUBAGENTS) for tool in last.tools)
    assert world.sh('git log -1 --format=%s; git tag; git -C "$TMPDIR/remote" for-each-ref') == "built\n"
    assert (world.home / "granted").exists()
    assert not [path for path in world.repo.glob(".*") if path.name != ".git"]
    home.assert_untouched()


def test_a_usage_limit_moves_the_task_on_and_other_errors_are_told_apart(world, models, name):
    v = vendor(name)
    limit = refusal(429, "The usage limit has been reached", "usage_limit_reached", retry_after=7200)
    limit.body["error"]["resets_at"] = resets = int(time.time()) + 7200
    model = models(
        {
            "ZZBAD": [v.SHELL("ls"), refusal(400, "That request is no good")],
            "ZZKEY": [refusal(401, "Who are you")],
            "ZZLIMIT": [limit],
        }
    )
    configure_vendors(world, model, name)
    with_scripted_tier(world)
    world.settings["tiers"]["journeyman"]["fallback"] = ["scripted"]
    world.save_settings()
    leader = world.lead()

    leader.delegate({"task": "ZZBAD"})
    report = leader.wait("ro1", seconds=80).text
    assert "failed" in report and "provider error" in report and "That request is no good" in report
    used = world.workers()["ro1"]["usage"]
    assert used["tokens"] == TOKENS_IN + TOKENS_OUT
    if name == "opencode":
        assert used["usd"] == pytest.approx((TOKENS_IN + 10 * TOKENS_OUT) / 1e6)

    leader.delegate({"task": "ZZLIMIT", "tier": "journeyman"})
    report = leader.wait("ro2", seconds=80).text
    assert f"moved to scripted: usage limit on {name}" in report and "ro2 finished" in report

    leader.ok("neta_send", workerId="ro1", message="ZZLIMIT")
    report = leader.wait("ro1", seconds=80).text
    minutes = {time.strftime("%H:%M", time.localtime(moment)) for moment in range(resets, int(time.time()) + 7260)}
    assert "usage limit" in report and any(minute in report for minute in minutes), report

    leader.ok("neta_send", workerId="ro1", message="ZZKEY")
    report = leader.wait("ro1", seconds=80).text
    assert "not logged in" in report and f"Run `{name} " in report


def test_the_leader_cannot_write_is_woken_and_resumes_its_latest_conversation(world, models, name):
    v = vendor(name)
    attempts = [v.WRITE(world.repo / "typed.txt", "x\n"), v.SHELL("ls > listed.txt"), v.SHELL(DISGUISED_WRITE)]
    own = [v.own_tool("echo"), call("neta_exec", argv=["touch", str(world.root / "by-exec")])]
    model = models(
        {
            "ZZLEAD": [
                *attempts,
                *own,
                delegate("Look.", role="scout"),
                call("neta_wait", timeoutSeconds=2),
                "left it",
            ],
            "ro1 done": [call("neta_wait"), "collected it"],
            "ZZASIDE": ["by the way"],
            "ZZNEW": ["a clean slate"],
            "ZZBACK": [v.SHELL(DISGUISED_WRITE), call("neta_status"), "back again"],
        }
    )
    home = ExistingVendorSetup(world, model, name)
    use_scripted_workers(world)
    world.script("ro1", ["gate", "go"], ["say", "found it"])
    charter = world.home / ".neta/CHARTER.md"
    charter.write_text("Be careful with money.\n" * 8000 + "Never deploy on a {env:HOME} Friday.")

    screen = launch(world, name)
    screen.type("ZZLEAD")
    screen.see(v.ASKS, 90)
    assert "neta_exec" in screen.text() and not (world.root / "by-exec").exists()
    screen.press("Enter")
    screen.see("left it", 90)
    last = model.asked("ZZLEAD")[-1]
    edit, guarded, disguised, mine, _, _, waited = last.results
    assert v.EDIT_REFUSED in edit and "Denied by neta" in guarded and "Read-only file system" in disguised
    assert "echo got" in mine and (world.root / "by-exec").exists() and "running" in waited
    assert "Never deploy on a {env:HOME} Friday." in last.system
    assert any(tool.endswith("neta_wait") for tool in last.tools)
    assert not any(tool.endswith(v.SUBAGENTS) for tool in last.tools)

    world.open_gate("go")
    screen.see("collected it", 90)
    assert "found it" in model.asked("ro1 done")[-1].results[-1]

    first = only_session(world)["conversationId"]
    see_no_more(screen, "interrupt")  # commands are refused until the turn has ended
    screen.type("/clear" if name == "codex" else "/new")
    see_no_more(screen, "collected it")
    screen.see(v.READY, 60)
    screen.type("ZZNEW")
    screen.see("a clean slate", 60)
    assert "Never deploy" in model.asked("ZZNEW")[-1].system
    assert first and only_session(world)["conversationId"] not in (None, first)
    screen.type("/exit")
    screen.see("exited with 0")
    home.assert_respected(last)

    charter.write_text("Deploy whenever you like.")
    screen = Terminal(world, f"neta resume {only_session(world)['id']}", "two")
    screen.see("a clean slate", 120)
    screen.see(v.IDLE, 60)
    screen.type("ZZBACK")
    screen.see("back again", 90)
    last = model.asked("ZZBACK")[-1]
    assert "ZZNEW" in last.text and "ZZLEAD" not in last.text and "Deploy whenever you like." in last.system
    assert "Read-only file system" in last.results[0] and "1 done" in last.results[1]
    home.assert_untouched()

    if name == "codex":
        main = only_session(world)["conversationId"]
        see_no_more(screen, "interrupt")
        screen.type("/side ZZASIDE")
        screen.see("by the way", 60)
        assert only_session(world)["conversationId"] == main


def test_neta_run_is_led_read_only_through_a_long_wait(world, models, name):
    v = vendor(name)

    def outlast_the_users_time_out(_):
        threading.Timer(2.5, world.open_gate, ["go"]).start()
        return wait("ro1")

    steps = [v.SHELL(DISGUISED_WRITE), delegate("Look.", role="scout"), outlast_the_users_time_out, "all set"]
    model = models({"ZZRUN": steps})
    home = ExistingVendorSetup(world, model, name)
    use_scripted_workers(world)
    world.script("ro1", ["gate", "go"], ["say", "found it"])
    done = world.run("neta", "run", "ZZRUN", "--leader", name, "--json", seconds=150)
    assert done.returncode == 0 and json.loads(done.stdout)["result"] == "all set", done.stderr
    last = model.asked("ZZRUN")[-1]
    assert "Read-only file system" in last.results[0] and "found it" in last.results[-1]
    home.assert_respected(last)
