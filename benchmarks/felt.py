"""What a person waits for, beside the same step with no orchestrator: the real Claude Code, and 20,000 files.

unshare --net sh -c 'ip link set lo up && TOOLS_PATH=$(cat .tools/path) .venv/bin/python -m benchmarks.felt'
"""

import statistics
import time
from contextlib import closing

from benchmarks.orchestrator import clock
from fixtures.model import Model
from fixtures.real_vendors import configure_vendors
from fixtures.rig import World

ROUNDS = 5
FILES = 20_000


def leader_start():
    stamps = []
    with closing(Model({"ZZ": [lambda _: stamps.append(time.time()) or "ok"]})) as model, closing(World()) as world:
        configure_vendors(world, model, "claude")

        def to_first_request(*argv):
            stamps.clear()
            started = time.time()
            world.run(*argv, "-p", "ZZ")
            return (stamps[0] - started) * 1000

        neta = ("neta", "--leader", "claude", "--")
        to_first_request(*neta)
        return {"leader_first_request_ms": (to_first_request(*neta), to_first_request("claude"))}


def copies():
    with closing(World()) as world:
        for number in range(FILES):
            (folder := world.repo / f"d{number % 200}").mkdir(exist_ok=True)
            (folder / f"f{number}").write_text(f"{number}\n" * 50)
        world.sh("git add . && git -c gc.auto=0 commit -qm many && git repack -adq")
        bare = clock(lambda: world.sh("git worktree add -q --detach ../plain"))
        leader = world.lead()

        def isolated_start():
            started = time.time()
            (name,) = leader.delegate({"writer": True, "isolated": True}).ids
            leader.wait(name)
            return (world.saw("prompt", name)["t"] - started) * 1000

        def trial():
            return clock(lambda: world.sh("neta try -- true"))

        isolated_start(), trial()
        return {"later_isolated_start_ms": (isolated_start(), bare), "later_try_ms": (trial(), bare)}


if __name__ == "__main__":
    runs = [leader_start() | copies() for _ in range(ROUNDS)]
    for name in runs[0]:
        ours, bare = (statistics.median(run[name][side] for run in runs) for side in (0, 1))
        print(f"{name:26}{ours:10.0f}{bare:10.0f}{ours / bare:8.2f}x")
