"""Runs `neta run` in the demo's scene, and shows what came of it."""

from neta.base.home import own_command
from neta.demo.scene import scene
from neta.demo.script import CHECK, FILES, TASK, leap_step

INTRODUCTION = f"""\
This is a demo. The model is SCRIPTED: its words were written in advance, and no account or network is used.
The rest is real: the hub, the Neo processes, the read-only rules, the checks and the commits, in a scratch repository.
Watch the leader fail to edit a file, and the host catch a worker's false claim of success.

The task: {TASK}
"""


def run_demo() -> int:
    with scene(leap_step, {}, {}) as stage:
        print(INTRODUCTION, flush=True)
        repository = stage.repository("leap", FILES, "Add is_leap")
        if code := stage.run(repository, *own_command("run", TASK, "--leader", "neo", "--verify", CHECK)):
            return code
        for line, argv in (
            ("git log --oneline", ["git", "--no-pager", "log", "--oneline"]),
            ("neta diff rw2", own_command("diff", "rw2")),
        ):
            print(f"\n$ {line}", flush=True)
            code |= stage.run(repository, *argv)
    print("\nThe scratch repository is gone again. To lead a real team, type `neta` in a repository of yours.")
    return code
