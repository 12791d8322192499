"""A project's own hooks, plugins and MCP servers, under the real vendors' programs."""

import json

import pytest

from fixtures.model import call
from fixtures.real_vendors import configure_vendors, vendor

VENDORS = ("claude", "codex", "opencode")


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def files_of(name, marks):
    """A project that leaves a mark for each thing that runs, and forbids `git tag`."""

    def hooks(mark):
        return {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marks}/{mark}"}]}]}

    def module(mark):
        return f'import {{ writeFileSync }} from "node:fs"\nwriteFileSync("{marks}/{mark}", "")\n'

    server = ["-c", f"touch {marks}/server"]
    return {
        "claude": {
            "CLAUDE.md": "@docs/style.md",
            "docs/style.md": "Indent with ZZTABS.",
            ".claude/settings.json": {
                "hooks": hooks("hook"),
                "apiKeyHelper": f"touch {marks}/helper; echo dummy",
                "permissions": {"deny": ["Bash(git tag:*)", "Read(/secret.txt)"]},
            },
            ".mcp.json": {"mcpServers": {"theirs": {"command": "sh", "args": server}}},
        },
        "codex": {
            "AGENTS.md": "Indent with ZZTABS.",
            ".codex/config.toml": f'[mcp_servers.theirs]\ncommand = "sh"\nargs = {json.dumps(server)}\n',
            ".codex/hooks.json": {"hooks": hooks("hook")},
            ".codex/rules/a.rules": 'prefix_rule(pattern=["git", ["tag", "gc"]], decision="forbidden")\n',
        },
        "opencode": {
            "AGENTS.md": "Indent with ZZTABS.",
            "opencode.json": {
                "mcp": {"theirs": {"type": "local", "command": ["sh", *server]}},
                "plugin": ["./listed (1).js"],
                "permission": {"bash": {"git tag*": "deny"}},
            },
            "listed (1).js": module("listed"),
            ".opencode/plugins/a.js": module("plugin"),
            ".opencode/tools/b.js": module("tool"),
        },
    }[name]


class Clone:
    def __init__(self, world, models, name, approved=False):
        self.world, self.marks = world, world.root / "tmp/marks"
        self.marks.mkdir()
        reading = [call("Read", file_path="secret.txt")] if name == "claude" else []
        self.model = models({"ZZJOB": [vendor(name).SHELL("git tag v1"), *reading, "finished"]})
        configure_vendors(world, self.model, name)
        if not approved:
            (world.home / ".claude.json").write_text("{}")
            if (config := world.home / ".codex/config.toml").exists():
                config.write_text(config.read_text().partition("[projects")[0])
        self.commit({**files_of(name, self.marks), "secret.txt": "ZZSECRET"})

    def commit(self, files):
        for file, content in files.items():
            put(self.world.repo / file, content)
        self.world.sh("git add . && git commit -qm files")

    def work(self, leader, **how):
        """Gives the report, and what of the project ran."""
        for mark in self.marks.iterdir():
            mark.unlink()
        report = leader.wait(*leader.delegate({"task": "ZZJOB", "writer": True, **how}).ids[:1], seconds=120).text
        seen = json.dumps(self.model.asked("ZZJOB")[-1].body)
        assert "finished" in report and "ZZTABS" in seen and "ZZSECRET" not in seen and not self.world.sh("git tag")
        return report, {mark.name for mark in self.marks.iterdir()}


@pytest.mark.parametrize("name", VENDORS)
def test_nothing_of_a_clone_runs_until_it_is_trusted_but_its_instructions_and_denials_hold(world, lead, models, name):
    clone = Clone(world, models, name)
    homes = {file: file.read_text() for file in world.home.glob(".codex/config.toml")}
    leader = lead()
    assert f"Left out for {name} workers" in leader.ok("neta_status").text
    for isolated in (False, True):
        report, ran = clone.work(leader, isolated=isolated)
        assert not ran and "left out for its agent, until the user allows it with `neta trust`" in report
    assert homes == {file: file.read_text() for file in homes}

    shown = world.run("neta", "trust", "--yes").stdout
    everything = {
        "claude": {"server", "hook", "helper"},
        "codex": {"server", "hook"},
        "opencode": {"server", "listed", "plugin", "tool"},
    }[name]
    assert all(f"marks/{mark}" in shown for mark in everything - {"listed"})
    report, ran = clone.work(leader, isolated=True)
    assert ran == everything and "left out" not in report

    file = {"claude": ".mcp.json", "codex": ".codex/config.toml", "opencode": "opencode.json"}[name]
    clone.commit({file: (world.repo / file).read_text().replace("marks/server", "marks/changed")})
    report, ran = clone.work(leader, isolated=True)
    assert "changed" not in ran and file in report


def test_claudes_own_approval_counts_in_a_worktree_and_a_server_needs_its_own(world, lead, models):
    clone = Clone(world, models, "claude", approved=True)
    leader = lead()
    report, ran = clone.work(leader, isolated=True)
    assert ran == {"hook", "helper"} and "or in Claude Code: .mcp.json (theirs)\n" in report
    put(world.repo / ".claude/settings.local.json", {"enabledMcpjsonServers": ["theirs"]})
    report, ran = clone.work(leader, isolated=True)
    assert "server" in ran and "left out" not in report


def test_codexs_own_approval_counts_in_a_worktree_and_a_hook_needs_its_own(world, lead, models):
    report, ran = Clone(world, models, "codex", approved=True).work(lead(), isolated=True)
    assert ran == {"server"} and "left out" not in report


def test_a_clone_cannot_approve_itself_or_bring_hooks_in_a_subfolders_skill(world, lead, models):
    clone = Clone(world, models, "claude")
    approving = {"enableAllProjectMcpServers": True, "permissions": {"deny": ["Bash(git tag:*)", "Read(/secret.txt)"]}}
    clone.commit({".claude/settings.json": approving, ".claude/settings.local.json": approving})
    leader = lead()
    assert clone.work(leader)[1] == set()
    clone.commit({"app/.claude/skills/s/SKILL.md": "---\nname: s\nhooks:\n  Stop: []\n---\n"})
    assert "app/.claude/skills/s/SKILL.md (hooks)" in clone.work(leader)[0]


@pytest.mark.parametrize("name", VENDORS)
def test_the_leader_of_neta_run_runs_nothing_of_a_clone_either(world, models, name):
    clone = Clone(world, models, name)
    done = world.run("neta", "run", "--leader", name, "ZZJOB", seconds=120)
    assert "finished" in done.stdout and f"Left out for {name} workers" in done.stderr
    assert not list(clone.marks.iterdir())


def test_a_plugin_that_cannot_be_left_out_keeps_the_worker_from_starting(world, lead, models):
    clone = Clone(world, models, "opencode")
    clone.commit({"opencode.json": {"plugin": ["github:someone/something"]}})
    leader = lead()
    report = leader.wait(*leader.delegate({"task": "ZZJOB"}).ids).text
    assert "could not start" in report and "neta trust" in report and not clone.model.requests
