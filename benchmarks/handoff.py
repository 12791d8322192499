"""Times a writer's handoff (a snapshot, and whose each change is) against `git status`, and the guard's process.

.venv/bin/python benchmarks/handoff.py [--files 100000]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from neta.repo.activity import marking, read_activity
from neta.repo.attribution import attribute
from neta.repo.evidence import Evidence
from neta.repo.git import require_git
from neta.repo.handoff import of_stretch, over_all
from neta.repo.snapshot import snapshot, take

ROUNDS = 15
LOG = ".git/commands"
WORK = {
    "nothing changed": "true",
    "one commit": "echo $RANDOM >> 0/1.py && git commit -qm work 0/1.py",
    "a commit to a test, and a file left": (
        "echo $RANDOM >> test_a.py && git commit -qm work test_a.py && echo $RANDOM > left"
    ),
}


def shell(command, folder):
    subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | marking(folder / LOG),
        check=True,
        stdout=subprocess.DEVNULL,
    )


def milliseconds(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def make_repository(folder, files):
    for number in range(files):
        file = folder / f"{number // 100}/{number % 100}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"value = {number % 100}\n")
    (folder / "test_a.py").write_text("def test_a(): pass\n")
    time.sleep(1.1)  # git rereads every file that is as young as its index
    shell("git init -q && git config user.name Bench && git config user.email bench@example.invalid", folder)
    shell("git config gc.auto 0 && git add . && git commit -qm first && echo mine >> 0/0.py", folder)


def hand_off(folder, before):
    """As the hub does it once a writer has ended."""
    git, evidence = require_git(folder), Evidence(last=before)
    evidence.advance(git, take(git, before))
    found = attribute(git, before, evidence, read_activity(git, folder / LOG, before.taken))
    over_all(git, folder, [found.work], [of_stretch(git, before, evidence.last, found)], ["make test"])


def time_handoffs(files):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_repository(folder, files)
        for label, work in WORK.items():
            ours, gits, firsts = [], [], []
            for _ in range(ROUNDS):
                firsts.append(milliseconds(snapshot, folder))
                before = snapshot(folder)
                shell(work, folder)
                ours.append(milliseconds(hand_off, folder, before))
                gits.append(milliseconds(subprocess.run, ["git", "status"], cwd=folder, capture_output=True))
            handoff, status = statistics.median(ours), statistics.median(gits)
            print(f"{files:>7,} files, {label}: {handoff:.1f} ms; git status {status:.1f} ms ({handoff / status:.1f}x)")
        first = statistics.median(firsts)
        print(f"{files:>7,} files, the next writer's first snapshot: {first:.1f} ms ({first / status:.1f}x)")


def time_guard():
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git log --oneline | sed -n 1,5p"}}).encode()
    argv = [str(Path(sys.executable).with_name("neta")), "guard"]
    times = [milliseconds(subprocess.run, argv, input=call, check=True) for _ in range(ROUNDS)]
    print(f"neta guard: {statistics.median(times):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="the size of the large repository")
    large = parser.parse_args().files
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    time_handoffs(100)
    time_handoffs(large)
    time_guard()
