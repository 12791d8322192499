"""Times a worker's start over SSH against a local isolated one, and weighs the hub with many far workers.

unshare --net sh -c 'ip link set lo up && TOOLS_PATH=$(cat .tools/path) .venv/bin/python -m benchmarks.places'
It needs root, for the OpenSSH servers.
"""

import argparse
import re
import statistics
import time
from contextlib import ExitStack, closing
from pathlib import Path

from fixtures.far.sshd import Sshd
from fixtures.rig import World, until

ROUNDS = 7
PLACES = 4


def serve(world, stack, name, **more):
    server = stack.enter_context(Sshd(world.root / name, hide=[world.repo, world.home], path=world.env["PATH"]))
    return {"ssh": "far", "sshArgs": ["-F", str(server.config)], **more}


def starts():
    with closing(World()) as world, ExitStack() as stack:
        cold = serve(world, stack, "far")
        master = ["-oControlMaster=auto", f"-oControlPath={world.root}/master", "-oControlPersist=60"]
        world.settings["places"] = {"cold": cold, "warm": {**cold, "sshArgs": [*cold["sshArgs"], *master]}}
        world.save_settings()
        leader, times = world.lead(), {"local": [], "warm": [], "cold": []}
        for _ in range(ROUNDS + 1):
            for place, taken in times.items():
                began = time.time()
                [worker] = leader.delegate({"writer": True, "isolated": True, "place": place}).ids
                assert " done " in leader.wait(worker).text
                taken.append(world.saw("prompt", worker)["t"] - began)
        for place, taken in times.items():
            print(f"delegate to prompt, {place}: {statistics.median(taken[1:]) * 1000:.0f} ms")


def megabytes(world, word):
    sizes = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in world.running(word))
    return sum(int(re.search(r"Pss: +(\d+)", size)[1]) for size in sizes) / 1024


def crowd(number):
    with closing(World()) as world, ExitStack() as stack:
        names = [f"p{n}" for n in range(PLACES)]
        options = {"workers": number, "startSeconds": 600, "leaseSeconds": 300}  # they all share this machine's cores
        world.settings["places"] = {name: serve(world, stack, name, **options) for name in names}
        world.save_settings()
        world.script("rw1", ["say", "warm"])
        world.script("default", ["say", "at work"], ["sleep", 3600])
        leader = world.lead()
        leader.wait(*leader.delegate({"writer": True, "place": names[0]}).ids)
        before, began = megabytes(world, "neta.hub"), time.time()
        leader.delegate(*({"writer": n % 2 == 0, "place": names[n // 2 % PLACES]} for n in range(number)))
        until(lambda: time.sleep(1) or len(world.events("prompt")) > number, "all of them", 900)
        hub, clients = (megabytes(world, "neta.hub") - before) / number, megabytes(world, "ssh -o") / number
        print(f"{number} far workers, all running after {time.time() - began:.0f} s")
        print(f"for each: {hub:.2f} MB in the hub, and {clients:.2f} MB in its ssh client")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=100)
    workers = parser.parse_args().workers
    starts()
    if workers:
        crowd(workers)
