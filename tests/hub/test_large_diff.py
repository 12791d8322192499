"""A diff passes through in pieces, so no process holds the whole of it."""

import json
import re
import subprocess
import tracemalloc
from pathlib import Path

import psutil
import pytest

from neta.base.errors import Refused
from neta.repo.diff import PIECE_BYTES, LongText
from neta.repo.git import require_git
from neta.web import lines, tries

MEGABYTES = 40
LINE = "é" + "x" * 97
# Many ordinary lines, and one that is longer than any piece.
WRITE = (
    f"for n in 1 2 3; do yes {LINE}$n | head -n 100000 > big$n; done; "
    "head -c 10000000 /dev/zero | tr '\\0' y > long; git add .; git commit -qm big"
)
# A child of a small process, since a peak is inherited from the process that forks.
PEAK = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, 'neta', sys.argv[1:]), 0)[2].ru_maxrss, file=sys.stderr)"


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def run_with_peak(world, *arguments):
    done = world.run("python", "-c", PEAK, "neta", *arguments, seconds=300)
    return done.stdout, int(done.stderr) / 1024


def written(world):
    world.script("rw1", ["sh", WRITE])
    leader = world.lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    return leader, world.json("neta", "sessions")["sessions"][0]


@pytest.mark.slow
def test_neither_the_hub_nor_the_command_grows_with_a_diff(world):
    leader, session = written(world)
    expected = world.sh("git diff HEAD~ HEAD")
    assert len(expected) > MEGABYTES * 990_000
    _, small = run_with_peak(world, "diff", "rw1", "--stat")
    before = peak_mb(session["pid"])

    text, for_text = run_with_peak(world, "diff", "rw1")
    as_json, for_json = run_with_peak(world, "diff", "--json")
    told = leader.ok("neta_diff", workerId="rw1").text
    saved = Path(re.search(r"the whole is in (\S+)", told)[1]).read_text()

    assert [text == expected, json.loads(as_json) == {"worker": None, "diff": expected}, saved == expected] == [
        True
    ] * 3
    assert told.startswith(expected[:5000]) and told.endswith(expected[-5000:].rstrip("\n")) and len(told) < 25_000
    assert max(peak_mb(session["pid"]) - before, for_text - small, for_json - small) < MEGABYTES / 3

    leader.close()
    _, small = run_with_peak(world, "diff", "rw1", "--stat")
    text, closed = run_with_peak(world, "diff", "rw1")
    assert [text == expected] == [True] and closed - small < MEGABYTES / 3


@pytest.mark.slow
def test_a_reader_that_pauses_holds_nothing_up_and_is_told_if_the_rest_is_lost(world):
    leader, session = written(world)
    argv, pipe = [world.which("neta"), "diff", "rw1"], subprocess.PIPE
    with subprocess.Popen(argv, env=world.env, cwd=world.repo, stdout=pipe, stderr=pipe) as command:
        assert command.stdout.read(10) == b"diff --git"
        leader.ok("neta_status")
        psutil.Process(session["pid"]).kill()
        _, errors = command.communicate(timeout=120)
    assert command.returncode == 1 and b"cut short" in errors


def test_no_character_is_split_between_pieces(tmp_path):
    text = "a" + "€" * PIECE_BYTES * 2
    (tmp_path / "text").write_text(text)
    with (tmp_path / "text").open("rb") as file:
        pieces = list(LongText(file))
    assert len(pieces) > 1 and ["".join(pieces) == text] == [True]


def test_a_diff_that_does_not_fit_on_the_disk_fails(world):
    with pytest.raises(Refused, match="No space"):
        require_git(world.repo).using(LC_ALL="C").appending_to(Path("/dev/full")).run(
            "diff-tree", "-p", "--root", "HEAD"
        )


def test_the_page_holds_no_more_after_many_large_files_than_after_a_few(world):
    world.sh(f"for n in $(seq 12); do yes {LINE}$n | head -n 8000 > big$n; done; git add .; git commit -qm big")
    blobs, held = world.sh("git hash-object big*").split(), []
    tracemalloc.start()
    try:
        for blob in blobs:
            assert len(lines.compare(str(world.repo), "", blob).rows) == 8000
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.reset_peak()
        assert tries._diff(world.repo, *world.sh("git rev-parse HEAD~ HEAD").split()) == ""
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(held[-1], peak) < held[2] + (2 << 20)
