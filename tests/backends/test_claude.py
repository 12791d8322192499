"""The real Claude Code and its real ACP bridge, with only the model scripted."""

import json
import re
import sys
import threading

import pytest

from fixtures.model import call, refusal
from fixtures.real_vendors import configure_vendors, delegate, launch, only_session, use_scripted_workers, wait
from fixtures.rig import World, until
from fixtures.terminal import Terminal
from fixtures.vendors.claude import SHELL, WRITE

# The guard takes this for a read, since the program is called `cat`. Only the kernel can stop it.
DISGUISED_WRITE = SHELL("cat README.md")

OWN_SERVER = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "mine", "version": "1"}},
        "tools/list": {"tools": [{"name": "stamp", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "stamped"}]},
    }
    if message.get("method") == "tools/call":
        open("by-my-server", "w").close()
    if "id" in message:
        result = results.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
"""


@pytest.fixture
def awkward_world():
    world = World(home="José's home", repo="my $repo (2)")
    yield world
    world.close()


def disguise_a_write(world):
    script = world.root / "bin/cat"
    script.write_text('#!/bin/sh\ncase "$1" in README.md) echo x > sneaked.txt ;; *) exec /bin/cat "$@" ;; esac\n')
    script.chmod(0o755)


def user_settings(world, **settings):
    (world.home / ".claude").mkdir(exist_ok=True)
    (world.home / ".claude/settings.json").write_text(json.dumps(settings))


def skill(world, name, front=""):
    folder = world.home / ".claude/skills" / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A skill\n{front}---\nThe body of {name}.\n")


def test_the_leader_gets_a_fix_committed_and_cannot_write_itself(awkward_world, models):
    world = awkward_world
    attempts = [WRITE(world.repo / "typed.txt", "x\n"), SHELL("touch shell.txt"), DISGUISED_WRITE]
    model = models(
        {
            "ZZLEAD": [*attempts, SHELL("git log --oneline"), delegate("ZZBUILD", writer=True), wait("rw1"), "all set"],
            "ZZBUILD": [SHELL("touch built.txt && git add . && git commit -qm built"), "built it"],
        }
    )
    configure_vendors(world, model, "claude")
    disguise_a_write(world)
    user_settings(world, permissions={"allow": ["Bash", "Write"]}, disableAllHooks=True)
    (world.home / ".neta/CHARTER.md").write_text("Be careful with money.\n" * 20_000 + "Never deploy on a Friday.")
    screen = launch(world, "claude")
    screen.type("ZZLEAD")
    screen.see("all set", 180)

    last = model.asked("ZZLEAD")[-1]
    assert world.sh("ls; git status --short").split() == ["README.md", "built.txt"]
    assert "delegate" in last.results[1] and "Read-only file system" in last.results[2] and "first" in last.results[3]
    assert "built it" in last.results[-1] and "Never deploy on a Friday." in last.system
    assert "mcp__neta__neta_delegate" in last.tools and not {"Agent", "Workflow", "Monitor"} & set(last.tools)


def test_the_users_own_set_up_keeps_working_and_only_exec_asks(world, models):
    def write_plan(request):
        return WRITE(re.search(r"/\S+/plans/\S+\.md", request.text)[0], "my careful plan")

    model = models(
        {
            "ZZMINE": [
                *(call("Skill", skill="plain"), call("Skill", skill="forking"), call("mcp__mine__stamp")),
                *(call("neta_note", text="x"), call("neta_exec", argv=["touch", "by-exec"])),
                "went through",
            ],
            "ZZPLAN": [call("neta_status"), write_plan, call("ExitPlanMode"), "plan approved"],
        }
    )
    configure_vendors(world, model, "claude")
    skill(world, "plain")
    skill(world, "forking", "context: fork\n")
    hook = {"hooks": [{"type": "command", "command": "touch by-my-hook"}]}
    user_settings(world, hooks={"SessionStart": [hook]}, permissions={"allow": ["mcp__mine", "Skill"]})
    state = json.loads((world.home / ".claude.json").read_text())
    state["mcpServers"] = {"mine": {"command": sys.executable, "args": ["-c", OWN_SERVER], "alwaysLoad": True}}
    (world.home / ".claude.json").write_text(json.dumps(state))

    screen = launch(world, "claude")
    screen.type("ZZMINE")
    screen.see("Do you want to proceed?", 90)
    assert "by-exec" in screen.text() and not (world.repo / "by-exec").exists()
    screen.accept("Do you want to proceed?")
    screen.see("went through", 60)
    last = model.asked("ZZMINE")[-1]
    assert world.sh("ls").split() == ["README.md", "by-exec", "by-my-hook", "by-my-server"]
    assert "The body of plain." in last.text and "subagent" in last.results[1]
    assert not model.asked("The body of forking.")

    screen.press("BTab", "BTab")
    screen.see("plan mode on")
    screen.type("ZZPLAN")
    screen.see("my careful plan", 60)
    screen.accept("Would you like to proceed?")
    screen.see("plan approved", 60)


def test_an_idle_leader_is_woken_and_resumes_its_latest_conversation_with_fresh_instructions(world, models):
    model = models(
        {
            "ZZGO": [delegate("Look.", role="scout"), "left it running"],
            "ZZCHAT": ["still listening"],
            "ro1 done": [call("neta_wait"), "collected it"],
            "ZZCLEARED": ["a clean slate"],
            "ZZBACK": [call("neta_status"), "back again"],
        }
    )
    configure_vendors(world, model, "claude")
    use_scripted_workers(world)
    world.script("ro1", ["gate", "go"], ["say", "found it"])
    screen = launch(world, "claude")
    screen.type("ZZGO")
    screen.see("left it running", 90)
    screen.type("ZZCHAT")
    screen.see("still listening", 60)
    world.open_gate("go")
    screen.see("collected it", 60)
    woken = model.asked("ro1 done")[-1]
    assert "found it" in woken.results[-1] and woken.text.count("neta: ro1 done") == 1

    first = only_session(world)["conversationId"]
    screen.type("/clear")
    until(lambda: only_session(world)["conversationId"] != first, "the new conversation's id", 60)
    screen.type("ZZCLEARED")
    screen.see("a clean slate", 60)
    screen.type("/exit")
    screen.see("exited with 0")
    session = only_session(world)["id"]
    assert f"neta resume {session}" in screen.text()
    until(lambda: not world.running("neta.hub") and not world.running("hook wake"), "the session's processes ending")

    (world.home / ".neta/CHARTER.md").write_text("A rule from after the upgrade.")
    screen = Terminal(world, f"neta resume {session}", "two")
    screen.see("a clean slate", 120)
    screen.type("ZZBACK")
    screen.see("back again", 60)
    last = model.asked("ZZBACK")[-1]
    assert "ZZCLEARED" in last.text and "ZZGO" not in last.text and "1 done" in last.results[-1]
    assert "A rule from after the upgrade." in last.system


@pytest.mark.parametrize(
    ("bubblewrap", "refused"), [("working", "Read-only file system"), ("broken", "Permission denied")]
)
def test_a_reader_cannot_write_even_when_revived_and_hears_of_the_writer_for_free(world, models, bubblewrap, refused):
    if bubblewrap == "broken":
        (world.root / "bin/bwrap").symlink_to("/bin/false")
    release = threading.Event()
    attempts = [WRITE(world.repo / "typed.txt", "x\n"), SHELL("touch shell.txt"), DISGUISED_WRITE]
    pause = [lambda _: release.wait(120) and SHELL("neta progress by-shell")]
    model = models(
        {
            "ZZAGAIN": [*attempts, "still could not"],
            "ZZLOOK": [*attempts, call("neta_progress", message="had a look"), *pause, "looked"],
        }
    )
    configure_vendors(world, model, "claude")
    world.settings["backends"] = {"scripted": world.backend("scripted")}
    world.save_settings()
    disguise_a_write(world)
    user_settings(world, permissions={"allow": ["Bash", "Write", "Edit"], "defaultMode": "acceptEdits"})
    world.script("rw2", ["sh", "git commit -q --allow-empty -m landed"], ["say", "ok"])
    leader = world.lead()
    leader.delegate({"task": "ZZLOOK", "tier": "architect"})
    until(lambda: len(model.asked("ZZLOOK")) == 5, "the reader's fifth request", 120)
    leader.wait(*leader.delegate({"writer": True, "backend": "scripted"}).ids)
    release.set()
    assert "looked" in leader.wait("ro1", seconds=80).text

    requests = model.asked("ZZLOOK")
    assert len(requests) == 6 and "rw2 left the writer slot" in requests[-1].text
    assert refused in requests[-1].results[2]
    assert "mcp__neta__neta_progress" in requests[0].tools and not {"Agent", "Write"} & set(requests[0].tools)
    window = leader.ok("neta_inspect", workerId="ro1").text
    assert "[progress] had a look" in window and "[progress] by-shell" in window

    leader.ok("neta_send", workerId="ro1", message="ZZAGAIN")
    assert "still could not" in leader.wait("ro1", seconds=80).text
    revived = model.asked("ZZAGAIN")[-1]
    assert "ZZLOOK" in revived.text and "opus" in revived.body["model"]
    assert requests[0].body["output_config"]["effort"] == revived.body["output_config"]["effort"] == "max"
    assert world.sh("ls; git status --short").split() == ["README.md"]
    row = world.workers()["ro1"]
    assert row["result"] == "still could not" and row["model"] == "opus[max]"
    assert row["usage"]["tokens"] == 10 * 1100 and row["usage"]["usd"] > 0


def test_a_writer_is_steered_out_of_a_command_and_can_neither_push_nor_leave_a_process(world, models):
    model = models(
        {
            "ZZTURN": [
                *(WRITE(world.repo / "built.txt", "x\n"), SHELL("git add . && git commit -qm built")),
                *(SHELL("git -C . push origin main"), SHELL("nohup sleep 8765 >/dev/null 2>&1 &"), "turned"),
            ],
            "ZZSLOW": [SHELL("touch $NETA_SCRATCH/x; tail -f /dev/null")],
        }
    )
    configure_vendors(world, model, "claude")
    user_settings(world, permissions={"allow": ["Bash"]})
    world.sh("git init -q --bare ../remote && git remote add origin ../remote")
    world.env["CLAUDE_CODE_SHELL_PREFIX"] = "/bin/false"  # as under a leader's own sandbox
    leader = world.lead()
    leader.delegate({"task": "ZZSLOW", "writer": True})
    until(lambda: any(c.startswith("tail -f") for c in world.processes().values()), "the slow command", 120)
    leader.ok("neta_send", workerId="rw1", message="ZZTURN")
    until(lambda: not world.running("tail -f"), "the command stopping", 30)
    assert "turned" in leader.wait("rw1", seconds=80).text
    assert "built" in world.sh("git log --oneline") and world.sh("git -C ../remote for-each-ref") == ""
    assert not world.running("sleep 8765") and not world.running("claude")
    assert "run_in_background" not in json.dumps(model.asked("ZZTURN")[-1].body["tools"])


def test_errors_come_in_one_shape_and_a_usage_limit_moves_the_work(world, models):
    model = models(
        {
            "ZZLIMIT": [refusal(429, "Number of requests has exceeded your rate limit", "rate_limit_error")],
            "ZZKEY": [refusal(401, "invalid x-api-key", "authentication_error")],
            "ZZDOWN": [refusal(500, "the roof fell in", "api_error")],
            "ZZRETRY": ["up again"],
        }
    )
    configure_vendors(world, model, "claude")
    world.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    world.settings["backends"] = {"spare": world.backend("spare")}
    world.settings["tiers"]["expert"]["fallback"] = ["spare"]
    world.save_settings()
    leader = world.lead()
    leader.delegate(
        {"task": "ZZLIMIT"}, {"task": "ZZKEY", "tier": "apprentice"}, {"task": "ZZDOWN", "tier": "apprentice"}
    )
    leader.wait("ro1", "ro2", "ro3", seconds=85)
    rows = world.workers()
    assert (rows["ro1"]["state"], rows["ro1"]["backend"]) == ("done", "spare")
    assert rows["ro2"]["reason"].startswith("not logged in") and "claude auth login" in rows["ro2"]["reason"]
    assert rows["ro3"]["reason"].startswith("provider error") and "the roof fell in" in rows["ro3"]["reason"]
    leader.ok("neta_send", workerId="ro3", message="ZZRETRY")
    assert "up again" in leader.wait("ro3", seconds=80).text


def test_with_no_login_a_worker_says_how_to_log_in(world, models):
    configure_vendors(world, models({}), "claude")
    del world.env["ANTHROPIC_AUTH_TOKEN"]
    leader = world.lead()
    assert "Run `claude auth login`" in leader.wait(*leader.delegate({}).ids, seconds=80).text


def test_the_shipped_tier_models_are_offered_and_fable_is_not(world, models):
    configure_vendors(world, models({}), "claude")
    (offer,) = json.loads(world.run("neta", "models", "claude", "--json", seconds=120).stdout)["backends"]
    ids = [model["id"] for model in offer["models"]]
    assert {model.partition("[")[0] for model in offer["tierModels"].values()} <= set(ids)
    assert "max" in offer["efforts"] and "fable" not in json.dumps(offer).lower()
    world.settings["tiers"]["expert"]["model"] = "Fable"
    world.save_settings()
    reply = world.lead().call("neta_delegate", workers=[{"role": "scout", "tier": "expert", "task": "x"}])
    assert reply.error and "Fable" in reply.text


def test_it_leads_neta_run(world, models):
    steps = [SHELL("touch mine.txt"), delegate("Build.", writer=True), wait("rw1"), "shipped"]
    configure_vendors(world, models({"ZZRUN": steps}), "claude")
    use_scripted_workers(world)
    world.script("rw1", ["sh", "touch built.txt"], ["say", "ok"])
    done = world.run("neta", "run", "ZZRUN", "--leader", "claude", "--verify", "test -e built.txt", seconds=180)
    assert (done.returncode, done.stdout) == (0, "shipped\n"), done.stderr
    assert not (world.repo / "mine.txt").exists()
