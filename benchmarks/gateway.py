"""Sends messages to a real gateway daemon, kills it on the way, and checks that each is stored exactly once.

.venv/bin/python -m benchmarks.gateway [--messages 10000] [--sessions 100] [--clients 32]

It exits with 1 if an acknowledged message was lost or doubled, in the records or in a session's transcript.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
from collections import Counter

import psutil

from fixtures.gateway import Daemon, room
from fixtures.rig import World, until
from neta.neo.history.sessions import read_transcript

TIME_LIMIT = 300
PARTS = 5


def request(number, sessions):
    text = f"m{number} " + "an ordinary line of chat, " * 7
    body = json.dumps({"envelope": room(f"C{number % sessions}"), "message": text, "message_id": number}).encode()
    return b"POST /ingest HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Load:
    """Each client keeps its connection, and sends a message again only if it was not acknowledged."""

    def __init__(self, world, options):
        self.world, self.options, self.daemon = world, options, Daemon(world)
        self.numbers = iter(range(options.messages))
        self.acknowledged = []  # (when, how long it took)
        self.spent = [0]  # the daemon's processor time, at the end of each part
        self.resent = self.repeats = 0
        self.up, self.killed, self.downtime = asyncio.Event(), None, 0

    async def run(self):
        self.up.set()
        self.began, self.cpu = time.perf_counter(), -self.processor_seconds()
        async with asyncio.timeout(TIME_LIMIT), asyncio.TaskGroup() as tasks:
            tasks.create_task(self.kill_midway())
            for _ in range(self.options.clients):
                tasks.create_task(self.client())

    def processor_seconds(self):
        return sum(psutil.Process(self.daemon.process.pid).cpu_times()[:2])

    async def kill_midway(self):
        while len(self.acknowledged) < self.options.messages // 2:
            await asyncio.sleep(0.003)
        self.up.clear()
        self.killed = time.perf_counter()
        self.cpu += self.processor_seconds()
        self.daemon.kill()
        self.daemon = await asyncio.to_thread(Daemon, self.world)
        self.cpu -= self.processor_seconds()
        self.downtime = time.perf_counter() - self.killed
        self.up.set()

    async def client(self):
        reader = writer = None
        for number in self.numbers:
            while True:
                await self.up.wait()
                sent = time.perf_counter()
                try:
                    if writer is None:
                        reader, writer = await asyncio.open_connection("127.0.0.1", self.daemon.port)
                    writer.write(request(number, self.options.sessions))
                    head = await reader.readuntil(b"\r\n\r\n")
                    reply = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
                    break
                except (OSError, asyncio.IncompleteReadError):
                    writer, self.resent = None, self.resent + 1
            assert head.startswith(b"HTTP/1.1 200"), reply
            self.repeats += json.loads(reply)["duplicate"]
            now = time.perf_counter()
            self.acknowledged.append((now - self.downtime, now - sent))
            if len(self.acknowledged) % (self.options.messages // PARTS) == 0:
                self.spent.append(self.cpu + (self.processor_seconds() if self.up.is_set() else 0))


def audit(world, daemon, total):
    """How many messages are lost and doubled, by where they should be."""
    sessions = [row["session_id"] for row in daemon.ok("/sessions")["sessions"]]
    for session in sessions:
        until(lambda s=session: daemon.messages(s)[-1]["state"] == "noted", "the transcript catching up", 60)
    places = {
        "records": [message["message"] for session in sessions for message in daemon.messages(session)],
        "transcripts": [
            message.text.partition("\n")[2]
            for session in sessions
            for message in read_transcript(world.repo / f".git/neo/sessions/{session}.jsonl")
        ],
    }
    counts = {place: Counter(text.split()[0] for text in texts) for place, texts in places.items()}
    return {
        place: (sum(f"m{number}" not in seen for number in range(total)), seen.total() - len(seen))
        for place, seen in counts.items()
    }


def report(load):
    times, size = [load.began, *(when for when, _ in load.acknowledged)], len(load.acknowledged) // PARTS
    print(f"{len(load.acknowledged) / (times[-1] - load.began):,.0f} messages a second, the restart left out")
    print("up to message   a second   median ms   99th percentile ms   daemon's CPU, ms a message")
    for part in range(PARTS):
        start, end = part * size, (part + 1) * size
        waits = sorted(wait * 1000 for _, wait in load.acknowledged[start:end])
        rate, cpu = size / (times[end] - times[start]), (load.spent[part + 1] - load.spent[part]) / size * 1000
        print(f"{end:13,} {rate:10,.0f} {statistics.median(waits):11.0f} {waits[size * 99 // 100]:20.0f} {cpu:28.2f}")
    print(f"kill -9: back in {load.downtime:.1f} s; {load.resent} sent again, of which {load.repeats} were stored")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("messages", 10_000), ("sessions", 100), ("clients", 32)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, world = parser.parse_args(), World()
    try:
        print(f"{vars(options)}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start")
        load = Load(world, options)
        asyncio.run(load.run())
        report(load)
        faults = audit(world, load.daemon, options.messages)
        load.daemon.kill()
    finally:
        world.close()
    for place, (lost, doubled) in faults.items():
        print(f"{place}: {lost} lost, {doubled} doubled")
    return any(map(any, faults.values()))


if __name__ == "__main__":
    sys.exit(main())
