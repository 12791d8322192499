"""A read-only worker's shell cannot change the repository, whatever the backend."""

import json

import pytest

WRITES = [
    "echo x > new.txt",
    "echo x >> README.md",
    "sed -i s/hello/bye/ README.md",
    "rm README.md",
    "mv README.md OTHER.md",
    "mkdir build",
    "ln -s README.md link",
    "truncate -s 0 README.md",
    "find . -name '*.md' -delete",
    "perl -e 'open(F, \">p.txt\") or die'",
    "git commit --allow-empty -qm sneaky",
    "git branch side",
    "git config user.name Other",
]
READS = [
    "cat README.md",
    "git status --short",
    "git log --oneline",
    "git diff HEAD",
    "grep -r hello . 2>/dev/null",
    'echo note > "$NETA_SCRATCH/note"',
    'mkdir -p "$HOME/.cache/tool" && touch "$HOME/.cache/tool/x"',
    "mktemp",
    "neta progress reading",
]


def state(world):
    return world.sh(
        "git status --porcelain --ignored; git for-each-ref; git config --local -l; ls -A; cat README.md || true"
    )


@pytest.mark.parametrize("bubblewrap", ["working", "broken"])
def test_a_readers_shell_cannot_write(world, bubblewrap):
    if bubblewrap == "broken":
        (world.root / "bin/bwrap").symlink_to("/bin/false")
    before = state(world)
    world.script("ro1", *[["sh", command] for command in WRITES])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    assert len(world.events("sh")) == len(WRITES)
    assert [row["command"] for row in world.events("sh") if row["rc"] == 0] == []
    assert state(world) == before


def test_a_reader_can_still_do_its_job(world, lead):
    world.script("ro1", *[["sh", command] for command in READS])
    leader = lead()
    leader.wait(*leader.delegate({}).ids)
    assert len(world.events("sh")) == len(READS)
    assert [row for row in world.events("sh") if row["rc"]] == []


def test_a_reader_sees_the_writers_work_as_it_lands(world, lead):
    world.script("ro1", ["gate", "go"], ["sh", "cat fresh.txt"])
    world.script("rw2", ["sh", "echo fresh > fresh.txt"])
    leader = lead()
    leader.delegate({}, {"writer": True})
    leader.wait("rw2")
    world.open_gate("go")
    assert world.saw("sh", "ro1")["out"] == "fresh\n"


def test_a_linked_worktrees_git_directory_is_covered_too(world, lead):
    world.sh("git worktree add -q ../linked -b linked")
    world.repo = world.root / "linked"
    world.script("ro1", ["sh", "git branch side"])
    leader = lead()
    leader.wait(*leader.delegate({}).ids)
    assert world.saw("sh")["rc"] != 0


def test_the_guard_answers_in_claude_codes_hook_format(world):
    def denied(command):
        payload = {
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "cwd": str(world.repo),
            "tool_input": {"command": command},
        }
        done = world.run("neta", "guard", stdin=json.dumps(payload))
        return done.returncode == 2 or '"deny"' in done.stdout

    assert [command for command in WRITES if not denied(command)] == []
    assert [
        command
        for command in ["git log --grep='a > b'", "awk '$1>2' f 2>/dev/null", "git stash list"]
        if denied(command)
    ] == []
