"""Herdr and newer Zellij, which cannot be installed for these tests: the calls are checked against their manuals."""

import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from fixtures.panes import configure, eventually, recorder

PLUGIN = Path(__file__).parents[2] / "plugins/herdr/neta-status"
BLOCKS = [["gate", "ask"], ["sh", "neta blocked Which one"], ["gate", "never"]]


def test_in_herdr_a_worker_gets_a_tab_and_a_sidebar_row(world):
    created = {"result": {"tab": {"tab_id": "w1:t2"}, "root_pane": {"pane_id": "w1:p2"}}}
    calls = recorder(world, "their-herdr", {"tab create": json.dumps(created)})
    world.env |= {"HERDR_ENV": "1", "HERDR_WORKSPACE_ID": "w1", "HERDR_BIN_PATH": world.which("their-herdr")}
    configure(world, mux={"mode": "auto"})
    world.script("ro1", *BLOCKS)
    leader = world.lead()
    leader.delegate({"name": "$(odd)"})
    row = ["w1:p2", "--source", "custom:neta", "--agent", "ro1"]
    eventually(lambda: ["pane", "report-agent", *row, "--state", "working"] in [c[:9] for c in calls()], "the row")
    world.open_gate("ask")
    eventually(lambda: ["tab", "rename", "w1:t2", "? ro1 $(odd)"] in calls(), "the mark")
    assert ["pane", "report-agent", *row, "--state", "blocked", "--message", "blocked"] in calls()
    create, run = calls()[:2]
    assert create[:4] == ["tab", "create", "--workspace", "w1"] and create[-3:] == [
        "--label",
        "ro1 $(odd)",
        "--no-focus",
    ]
    assert run[:3] == ["pane", "run", "w1:p2"] and shlex.split(run[3])[0] == "exec" and "odd" not in run[3]
    leader.close()
    assert calls()[-2:] == [["pane", "release-agent", *row], ["tab", "close", "w1:t2"]]


def test_a_newer_zellij_opens_behind_and_renames_by_id(world):
    answers = {
        "new-tab --help": "--no-focus",
        "action --help": "rename-tab-by-id",
        "new-tab": "4",
        "dump": 'tab name="a"',
    }
    calls = recorder(world, "zellij", answers)
    world.env |= {"ZELLIJ": "0", "ZELLIJ_SESSION_NAME": "mine"}
    configure(world, mux={"mode": "auto"})
    world.lead().delegate({})
    eventually(lambda: ["--session", "mine", "action", "rename-tab-by-id", "4", "✓ ro1 scout"] in calls(), "the mark")
    assert [call[-1] for call in calls() if "--layout" in call] == ["--no-focus"]
    assert not any("go-to-tab" in word for call in calls() for word in call)


def monitor(world, **env):
    command = tomllib.loads((PLUGIN / "herdr-plugin.toml").read_text())["panes"][0]["command"]
    return subprocess.check_output([sys.executable, "-S", *command[1:]], cwd=PLUGIN, env=world.env | env, text=True)


def test_the_monitor_lists_live_sessions_with_questions_first(world):
    assert monitor(world) == "No live neta session.\n"
    assert "set NETA_BIN" in monitor(world, NETA_BIN=str(world.root / "absent"))
    world.script("ro1", ["gate", "never"])
    world.script("ro2", *BLOCKS[1:])
    leader = world.lead()
    leader.delegate({"task": "Clear\x1b[2J it."}, {})
    world.saw("at:never", "ro1")
    leader.wait("ro2")
    assert monitor(world).splitlines() == [
        f"{world.json('neta', 'status')['session']}  led by an MCP host",
        f"  {world.repo}",
        "  1 running, 1 blocked",
        "  ? ro2 blocked: Which one",
        "  ● ro1 running: Clear [2J it.",
    ]
