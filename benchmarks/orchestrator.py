"""Times a neta installation from outside; with two bin folders, the two in turn, and their ratio.

usage: python -m benchmarks.orchestrator BIN [OTHER_BIN]
"""

import json
import os
import statistics
import sys
import time

from fixtures.rig import World, until


def clock(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def commands(world, figures):
    payload = json.dumps({"tool_name": "Bash", "cwd": str(world.repo), "tool_input": {"command": "git log | head"}})
    figures["version_ms"] = clock(lambda: world.run("neta", "--version"))
    figures["guard_ms"] = clock(lambda: world.run("neta", "guard", stdin=payload))
    for name in ("first_tools_listed_ms", "tools_listed_ms"):
        started = time.perf_counter()
        leader = world.lead()
        leader.tools()
        figures[name] = (time.perf_counter() - started) * 1000
        if name.startswith("first"):
            leader.close()
    leader.ok("neta_status")
    figures["status_command_ms"] = clock(lambda: world.run("neta", "status"))
    return leader


def turns(world, leader, figures):
    world.script("ro1", ["mark", "before"], ["sh", "neta progress x"], ["sleep", 0.2])
    started = time.time()
    leader.delegate({})
    leader.wait("ro1")
    figures["finish_to_wake_ms"] = (time.time() - world.saw("end", "ro1")["t"]) * 1000
    figures["delegate_to_prompt_ms"] = (world.saw("prompt", "ro1")["t"] - started) * 1000
    figures["progress_command_ms"] = (world.saw("sh", "ro1")["t"] - world.saw("before", "ro1")["t"]) * 1000
    world.script("rw2", ["sleep", 0.3])
    leader.wait(*leader.delegate({"writer": True}, {"writer": True}).ids)
    figures["writer_handoff_ms"] = (world.saw("prompt", "rw3")["t"] - world.saw("end", "rw2")["t"]) * 1000


def load(world, leader, figures):
    world.script("ro4", ["flood", 20_000, 40])
    figures["stream_20k_chunks_ms"] = clock(lambda: leader.wait(*leader.delegate({}).ids, seconds=80))
    world.script("default", ["hold_mcp"], ["gate", "go"], boot=[["sleep", 1]])
    started = time.time()
    ids = leader.delegate(*[{}] * 8).ids
    figures["eight_slow_starters_ms"] = (max(world.saw("at:go", worker, 60)["t"] for worker in ids) - started) * 1000
    figures["memory_eight_workers_mb"] = world.memory_mb()
    world.open_gate("go")
    leader.wait(*ids)


def history(world, leader, figures):
    """The leader's calls after 10 workers and after 1,000, which run 100 at a time."""
    world.script("default", ["say", "done"])
    for total in (10, 1000):
        while (missing := total - sum(world.json("neta", "status")["counts"].values())) > 0:
            leader.wait(*leader.delegate(*[{}] * min(missing, 100)).ids, seconds=80)
        until(lambda: not world.running("agent.py"), "the last workers leaving")
        samples = [sample(leader) for _ in range(15)]
        for name in samples[0]:
            figures[f"{name}_after_{total}"] = statistics.median(each[name] for each in samples)


def sample(leader):
    figures = {}

    def timed(name, tool, **arguments):
        started = time.perf_counter()
        reply = leader.ok(tool, **arguments)
        figures[f"{name}_ms"], figures[f"{name}_bytes"] = (time.perf_counter() - started) * 1000, len(reply.text)

    timed("status", "neta_status")
    timed("delegate", "neta_delegate", workers=[{"role": "scout", "tier": "expert", "task": "Do the job."}])
    timed("wait", "neta_wait")
    return figures


def crowd(world, leader, figures):
    world.script("default", ["mark", "ready"], ["sleep", 600])
    started = time.time()
    leader.delegate(*[{}] * 100)
    until(lambda: len(world.events("ready")) == 100 or time.sleep(0.2), "100 workers at once", 120)
    figures["hundred_at_once_ms"] = (world.saw("ready")["t"] - started) * 1000
    figures["memory_hundred_workers_mb"] = world.memory_mb()


def at_scale(bin_dir):
    world, figures = World(bin_dir), {}
    try:
        leader = world.lead()
        history(world, leader, figures)
        crowd(world, leader, figures)
        leader.close()
    finally:
        world.close()
    return figures


def measure(bin_dir):
    world, figures = World(bin_dir), {}
    try:
        leader = commands(world, figures)
        turns(world, leader, figures)
        load(world, leader, figures)
        leader.close()
    finally:
        world.close()
    return figures


def medians(bins, rounds):
    runs = [[measure(folder) for folder in bins] for _ in range(rounds)]
    return {
        name: [statistics.median(run[side][name] for run in runs) for side in range(len(bins))] for name in runs[0][0]
    }


if __name__ == "__main__":
    bins = [os.path.abspath(folder) for folder in sys.argv[1:3]]
    for name, values in medians(bins, 5).items():
        ratio = f"{values[0] / values[1]:8.2f}x" if len(values) == 2 else ""
        print(f"{name:26}" + "".join(f"{value:10.1f}" for value in values) + ratio)
    for name, value in at_scale(bins[0]).items():
        print(f"{name:26}{value:10.1f}")
