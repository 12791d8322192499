"""What a release stored opens in every later one; what cannot be opened is left as it is."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from neta.store.database import FORMAT, MIGRATIONS, open_to_read, open_to_write

STORED = Path(__file__).parents[2] / "fixtures/sessions"


def install(world, number):
    """Copy in the session that fixtures/record_session.py made in that format, as if it had run in this world."""
    (source,) = (STORED / f"format-{number}").glob("*/session.db")
    folder = world.home / ".neta/sessions" / source.parent.name
    folder.mkdir(parents=True)
    shutil.copy(source, folder)
    with closing(sqlite3.connect(folder / "session.db")) as store, store:
        store.execute(
            "UPDATE facts SET value = json_set(value, '$.directory', ?) WHERE key = 'about'", [str(world.repo)]
        )
    return folder


def contains(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(contains, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_session_of_every_format_is_read_and_resumed_whole(world, number):
    session = install(world, number).name
    recorded = json.loads((STORED / f"format-{number}/listings.json").read_text())
    for command, then in recorded.items():
        assert contains(world.json("neta", *command.split(), "--session", session[:5]), then), command
    assert "needs: Which port?" in world.run("neta", "wait", "ro3", "--session", session).stdout

    leader = world.lead("--resume", session)
    assert contains(world.json("neta", "workers"), recorded["workers"])
    leader.ok("neta_send", workerId="ro3", message="8080")
    assert "noted" in leader.wait("ro3").text
    assert world.saw("resume")["session"] == recorded["workers"]["workers"][2]["conversationId"]
    assert leader.delegate({}).ids == [f"ro{len(recorded['workers']['workers']) + 1}"]


def make_newer(file):
    with closing(sqlite3.connect(file)) as store:
        store.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (make_newer, "newer neta"),
        (lambda file: file.write_bytes(b"not a database" * 100), "damaged"),
        (lambda file: os.truncate(file, 6000), "damaged"),
        (lambda file: os.truncate(file, 0), "damaged"),
    ],
    ids=["newer", "garbage", "cut short", "empty"],
)
@pytest.mark.slow
def test_a_newer_or_damaged_store_is_refused_untouched_and_hides_no_other(world, spoil, words):
    good = install(world, FORMAT)
    bad = Path(shutil.copytree(good, good.with_name("bad000000000")))
    spoil(bad / "session.db")
    before = {file.name: file.read_bytes() for file in bad.iterdir()}
    for arguments in (["workers", "--session", "bad"], ["mcp", "--resume", bad.name], ["resume", bad.name]):
        done = world.run("neta", *arguments)
        assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    listed = {row["id"]: row["error"] for row in world.json("neta", "sessions", "--all")["sessions"]}
    assert listed[good.name] is None and words in listed[bad.name]
    assert world.json("neta", "sessions", "--prune", "--older-than", "0", "--yes")["removed"] == [good.name]
    assert {file.name: file.read_bytes() for file in bad.iterdir()} == before


def test_pruning_asks_first_and_spares_the_young_and_the_live(world):
    old = install(world, FORMAT)
    young = Path(shutil.copytree(old, old.with_name("young0000000")))
    os.utime(old / "session.db", (0, 0))
    world.lead()
    for answer in ("", "n\n"):
        assert world.run("neta", "sessions", "--prune", stdin=answer).returncode == 1 and old.exists()
    assert world.run("neta", "sessions", "--prune", stdin="y\n").returncode == 0 and not old.exists() and young.exists()
    world.run("neta", "sessions", "--prune", "--older-than", "0", "--yes")
    assert [row["live"] for row in world.json("neta", "sessions", "--all")["sessions"]] == [True]


def test_a_later_format_reads_an_older_store_in_memory_and_migrates_it_only_to_write(world):
    file = install(world, FORMAT) / "session.db"
    later, before = [*MIGRATIONS, "ALTER TABLE notes ADD COLUMN colour TEXT DEFAULT 'red'"], file.read_bytes()
    for open_store in (open_to_read, open_to_write):
        assert file.read_bytes() == before
        with closing(open_store(file, later)) as database:
            assert database.run("SELECT DISTINCT colour FROM notes") == [("red",)]
    assert file.read_bytes() != before
