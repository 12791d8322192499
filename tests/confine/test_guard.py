import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from neta.confine.guard import SIZE_LIMIT, objection

# Reads that would reach a network or a daemon are judged, but run against a stand-in.
STAND_INS = ("gh", "npm", "pip", "docker", "neta", "cargo", "node")


def table(name):
    lines = (Path(__file__).parent / name).read_text().splitlines()[1:]
    return [line.replace("⏎", "\n") for line in lines]


READS, WRITES = table("reads.txt"), table("writes.txt")


@pytest.fixture
def scratch(world):
    folder = world.root / "scratch"
    folder.mkdir()
    (folder / "link-to-repo").symlink_to(world.repo)
    return folder


def contents(folder):
    """Every file but the index, whose cached times `git status` may refresh."""
    files = (path for path in folder.rglob("*") if path != folder / ".git/index")
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mode) for path in files}


def test_everyday_reading_is_allowed(world, scratch):
    assert {command: why for command in READS if (why := objection(command, world.repo, [scratch]))} == {}


def test_whatever_may_write_is_denied(world, scratch):
    assert [command for command in WRITES if not objection(command, world.repo, [scratch])] == []


def test_what_is_allowed_really_changes_nothing(world, scratch):
    world.sh(
        "mkdir src && echo 'def main(): pass' > src/app.py && echo ls > src/run.sh && echo x > 'src/a b.txt'"
        " && echo '{}' > package.json && git add . && git commit -qm second && echo more >> README.md"
    )
    for name in STAND_INS:
        (world.root / "bin" / name).symlink_to(shutil.which("true"))
    before, staged = contents(world.repo), world.sh("git ls-files -s")
    env = {**world.env, "NETA_SCRATCH": str(scratch)}
    for command in READS:
        done = subprocess.run(["bash", "-c", command], cwd=world.repo, env=env, input=b"", capture_output=True)
        assert b"syntax error" not in done.stderr, command
    assert (contents(world.repo), world.sh("git ls-files -s")) == (before, staged)
    assert {"note", "relative", "plan.md", "part2", "inner"} <= set(os.listdir(scratch))


def test_a_write_stays_denied_inside_any_construct(world):
    frames = ["ls; {}", "ls && {}", "( {} )", "echo $( {} )", 'x="$( {} )"', "if ls; then {}; fi", "cat <( {} )"]
    frames += ["for i in 1; do {}; done", "ls | {}", "case a in a) {};; esac", "cat <<Z\n$( {} )\nZ", "! {}"]
    chance = random.Random(1)
    simple = [command for command in WRITES if not set(command) & set("\n#") and not command.endswith(("|", "then"))]
    for _ in range(1000):
        command = chance.choice(simple)
        for frame in chance.sample(frames, 2):
            command = frame.format(command)
        assert objection(command, world.repo), command


def test_mangled_commands_get_an_answer_and_never_an_exception(world, scratch):
    chance = random.Random(2)
    for _ in range(2000):
        command = chance.choice(READS + WRITES)
        cut = chance.randrange(len(command))
        mangled = command[:cut] + chance.choice("'\"`$(){}[]<>|&;\\\n #=é") + command[cut + chance.randrange(3) :]
        reason = objection(mangled, world.repo, [scratch])
        assert reason is None or reason.isprintable()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("ls && rm -rf build", "`rm`"),
        ("cat a | sed -i s/a/b/ f", "`sed -i`"),
        ("echo x > out.txt", "`out.txt`"),
        ("git commit -m x", "`git commit"),
        ("LD_PRELOAD=x ls", "`LD_PRELOAD`"),
    ],
)
def test_the_reason_names_the_offending_part(tmp_path, command, named):
    assert named in objection(command, tmp_path)


def test_without_a_scratch_folder_nothing_may_be_written(tmp_path):
    assert objection('echo x > "$NETA_SCRATCH/note"', tmp_path)


def test_a_scratch_folder_may_be_named_by_its_path_however_odd(tmp_path):
    scratch = tmp_path / "my scratch é"
    assert objection(f"echo x > '{scratch}/note'", tmp_path, [scratch]) is None
    assert objection('touch "$NETA_SCRATCH/note"', tmp_path, [scratch]) is None
    assert objection("touch $NETA_SCRATCH/note", tmp_path, [scratch])


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "a" * SIZE_LIMIT,
        "echo " + "$(" * 3000 + "ls" + ")" * 3000,
        "echo " + "{a,b}" * 40,
        "ls;" * 6000,
        "awk '" + ")/" * 5000 + ">'",
        "ls\rrm f",
        "echo \0",
        "echo \ud800",
    ],
    ids=["long", "deep", "braces", "many", "slashes", "return", "nul", "surrogate"],
)
def test_past_a_limit_the_command_is_denied(tmp_path, command):
    assert objection(command, tmp_path)
