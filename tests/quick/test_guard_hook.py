import io
import json
import sys

import pytest

from neta.quick.guard import main


@pytest.fixture
def hook(world, monkeypatch, capsys):
    """Returns the reason for a denial, or None."""
    for name in ("NETA_WORKER_ID", "NETA_SCRATCH", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(world.home))

    def hook(tool=None, raw=None, **fields):
        call = json.dumps({"tool_name": tool, "cwd": str(world.repo), "tool_input": fields}).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(call if raw is None else raw)))
        status, said = main([]), capsys.readouterr()
        assert (status, said.out) == (2 if said.err else 0, "")
        return said.err or None

    return hook


@pytest.mark.parametrize("tool", ["Bash", "Monitor"])
def test_a_leader_may_read_and_is_told_to_delegate_a_write(hook, tool):
    assert hook(tool, command="git log | head") is None
    assert "delegate this to a writer" in hook(tool, command="rm README.md")


def test_a_reader_may_write_to_its_scratch_folder_and_is_told_of_try(hook, world, monkeypatch):
    monkeypatch.setenv("NETA_WORKER_ID", "ro1")
    monkeypatch.setenv("NETA_SCRATCH", str(world.root / "tmp"))
    assert hook("Bash", command='ls > "$NETA_SCRATCH/list"') is None
    assert "neta try -- CMD" in hook("Bash", command="make test")


def test_edits_are_denied_and_other_tools_pass(hook):
    assert all(hook(tool, file_path="README.md") for tool in ("Edit", "Write", "MultiEdit"))
    assert hook("NotebookEdit", notebook_path="a.ipynb", file_path="~/.claude/plans/a.md")
    assert [hook(tool, file_path="README.md") for tool in ("Read", "mcp__neta__neta_wait")] == [None, None]


def test_only_plans_and_memories_may_be_written(hook, world):
    home = world.home / ".claude"
    (home / "plans").mkdir(parents=True)
    (home / "plans/link").symlink_to(world.repo)
    allowed = ["plans/a.md", "projects/-repo/memory/MEMORY.md", "projects/-repo/memory/topic/a.md"]
    denied = ["settings.json", "plans", "plans/../settings.json", "plans/link/README.md", "projects/-repo/chat.jsonl"]
    assert [name for name in allowed + denied if hook("Write", file_path=f"{home}/{name}")] == denied


def test_a_moved_config_folder_counts_unless_it_is_in_the_repository(hook, world, monkeypatch):
    for folder, denied in ((world.root / "config", False), (world.repo / ".claude", True)):
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
        assert bool(hook("Write", file_path=f"{folder}/plans/a.md")) == denied


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"{",
        b"\xff\xfe\xfd",
        b"[]",
        b"{}",
        b'{"tool_name": "Bash"}',
        b'{"tool_name": "Bash", "tool_input": {"command": ["ls"]}}',
        b'{"tool_name": "Write", "tool_input": {"file_path": "a\\u0000"}}',
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_garbled_input_is_denied(hook, raw):
    assert hook(raw=raw)


def test_the_hook_loads_no_slow_library(world):
    script = "import sys; from neta.quick.guard import main; print(main([]), *sys.modules)"
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls"}})
    status, *modules = world.run(sys.executable, "-c", script, stdin=call).stdout.split()
    assert status == "0"
    assert {"pydantic", "click", "anyio", "git", "dataclasses", "subprocess"}.isdisjoint(modules)
