"""What an agent's loop itself costs: one scripted task of shell calls, given to each program in turn.

usage: .venv/bin/python -m benchmarks.loop [--rounds N] [--long STEPS] [neo claude codex opencode pi]
Run it in a network that has only loopback; docs/neo/speed.md shows how.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import psutil

from fixtures.model import Model, call
from fixtures.neo import configure
from fixtures.rig import World
from neta.neo.base.messages import Assistant, ToolResult, ToolUse, User
from neta.neo.config.model import Config
from neta.neo.providers import chat
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.encoding import Encoder
from neta.neo.providers.wire import Block, Request, Target

STEPS = 40
ARGV = {
    "neo": ["run", "--yes"],
    "claude": ["--allowedTools=Bash", "-p"],
    "codex": ["exec", "-s", "danger-full-access"],
    "opencode": ["run"],
    "pi": ["-p"],
}


def drive(name, steps):
    """Seconds from the start to each request, the memory at the last, and the requests themselves."""
    world, times, memory = World(), [], []
    vendor = None if name == "neo" else importlib.import_module(f"fixtures.vendors.{name}")

    def step(_):
        times.append(time.perf_counter())
        if len(times) > steps:
            memory.append(world.memory_mb())
            return "finished"
        command = f"echo {len(times)}"
        return vendor.SHELL(command) if vendor else call("shell", command=command)

    model = Model({"ZZTASK": [step]})
    try:
        if vendor:
            world.env |= vendor.prepare(world.home, world.repo, model.url)
        else:
            configure(world, model, max_tool_rounds=steps + 5)
        for _ in range(2):  # a program's first start sets up its home
            times.clear()
            model.requests.clear()
            started = time.perf_counter()
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            argv = [world.which(name), *ARGV[name], "ZZTASK"]
            subprocess.run(argv, env=world.env, cwd=world.repo, check=True, timeout=600, **quiet)
        assert len(times) == steps + 1, f"{name} made {len(times)} requests, not {steps + 1}"
        return [moment - started for moment in times], memory[-1], model.asked("ZZTASK")
    finally:
        model.close()
        world.close()


def measure(name):
    times, memory, requests = drive(name, STEPS)
    return {
        "first request, ms": times[0] * 1000,
        "step, ms": (times[-1] - times[0]) * 1000 / STEPS,
        "memory, MB": memory,
        "first request, KB": len(json.dumps(requests[0].body)) / 1000,
    }


def compare(names, rounds):
    runs = [{name: measure(name) for name in names} for _ in range(rounds)]
    print(f"{'median of ' + str(rounds):20}" + "".join(f"{name:>10}" for name in names))
    for figure in runs[0][names[0]]:
        medians = (statistics.median(run[name][figure] for run in runs) for name in names)
        print(f"{figure:20}" + "".join(f"{value:10.1f}" for value in medians))


def long_run(names, steps):
    for name in names:
        times, memory, requests = drive(name, steps)
        gaps = [(later - earlier) * 1000 for earlier, later in pairwise(times)]
        early, late = statistics.median(gaps[:STEPS]), statistics.median(gaps[-STEPS:])
        size = len(json.dumps(requests[-1].body)) / 1000
        print(
            f"{name}: median step {early:.1f} ms in the first {STEPS}, {late:.1f} ms in the last {STEPS} of {steps}; ",
            end="",
        )
        print(f"last request {size:.0f} KB, memory {memory:.0f} MB")


def encoding_cost(steps):
    """Neo's own share of a long run's growth: processor time to make the request's bytes."""
    encoder, history, costs = Encoder(), [User("task")], []
    target = Target(PROVIDERS["custom-openai"], "scripted", Config())
    for number in range(steps):
        one = ToolUse(f"call_{number}", "shell", {"command": f"echo {number}"})
        history += [Assistant("", [one]), ToolResult(one.id, one.name, str(number))]
        started = time.process_time()
        encoder.encode(chat.WIRE, target, Request([Block("system")], history))
        costs.append((time.process_time() - started) * 1000)
    early, late = statistics.median(costs[:STEPS]), statistics.median(costs[-STEPS:])
    print(f"neo: encoding a request takes {early:.2f} ms in the first {STEPS}, {late:.2f} ms in the last {STEPS}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(ARGV))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long", type=int, metavar="STEPS", help="show how step time grows over this many steps")
    options = parser.parse_args()
    if options.names != ["neo"]:
        if any(name != "lo" and stats.isup for name, stats in psutil.net_if_stats().items()):
            sys.exit("The other programs run only in a network that has only loopback. See docs/neo/speed.md.")
        if not os.environ.get("TOOLS_PATH"):
            os.environ["TOOLS_PATH"] = (Path(__file__).parents[1] / ".tools/path").read_text().strip()
    if options.long:
        long_run(options.names, options.long)
        encoding_cost(options.long)
    else:
        compare(options.names, options.rounds)


if __name__ == "__main__":
    main()
