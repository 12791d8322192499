"""The flags with which neta starts Neo as a leader."""

import json
import shlex

from fixtures.model import call
from fixtures.needs import needs
from fixtures.neo import configure, mcp_server
from fixtures.rig import until
from fixtures.terminal import Terminal


def test_nothing_lifts_read_only(world, models):
    model = models({"TASK": [[call("write_file", path="a", content="x"), call("shell", command="touch b")], "tried"]})
    configure(world, model, autonomous=True)
    done = world.run("neo", "--read-only", "--yes", stdin="/permissions auto\nTASK\n")
    assert "--read-only" in done.stdout + done.stderr and world.sh("git status --short") == ""
    assert [
        result for result in model.requests[-1].results if "read-only" not in result
    ] == [] and "tried" in done.stdout


def test_a_leader_resumes_with_fresh_instructions_and_the_hosts_tools(world, models):
    model = models({"FIRST": ["noted"], "SECOND": [call("neta_echo", n=1), "ok"]})
    configure(world, model)
    instructions, servers = world.root / "lead.md", world.root / "mcp.json"
    servers.write_text(json.dumps({"servers": [mcp_server(world, "neta", "neta_")]}))
    flags = [
        "--read-only",
        "--no-agents",
        "--session-id",
        "lead",
        "--instructions-file",
        instructions,
        "--mcp-config",
        servers,
    ]
    instructions.write_text("old orders")
    world.run("neo", "run", "FIRST", *flags)
    instructions.write_text("new orders")
    world.run("neo", *flags, "--prompt", "SECOND")
    last = model.requests[-1]
    assert "new orders" in last.system and "old orders" not in last.text and "FIRST" in last.text
    assert last.results[0].startswith("echo got") and "agent" not in last.tools


def test_the_idle_command_wakes_the_shell_and_the_draft_stays(world, models):
    needs("tmux")
    model = models({"FIRST": ["noted"], "ENDED": ["collected"], "half typed": ["heard"]})
    configure(world, model)
    script = "until rm go 2>/dev/null; do sleep 0.05; done; echo '/exit ENDED' >&2; exit 2"
    screen = Terminal(
        world, shlex.join(["neo", "--prompt", "FIRST", "--idle-command", shlex.join(["sh", "-c", script])])
    )
    screen.see("noted")
    screen.press("-l", "half typed")
    screen.see("half typed")
    world.sh("touch go")
    screen.see("collected")
    until(lambda: "half typed" in screen.text().rpartition("collected")[2], "the draft coming back")
    screen.type(" and whole")
    screen.see("heard")
    assert [text for role, text in model.requests[-1].turns if role == "user"] == [
        "FIRST",
        "/exit ENDED",
        "half typed and whole",
    ]
