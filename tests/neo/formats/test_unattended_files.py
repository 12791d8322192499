"""What version 1 wrote must open for ever. fixtures/unattended_formats.py made these files."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from fixtures.gateway import Daemon
from fixtures.neo import configure
from fixtures.unattended_formats import PRD

FIRST = Path(__file__).with_name("1")
PLACES = {
    "ralph-loop.json": ".neo",
    "ralph-ledger.jsonl": ".neo",
    "agent.json": ".git/neo/agents/a1",
    "gateway.db": ".git/neo/gateway",
}


@pytest.fixture
def model(world, models):
    configure(world, model := models({}), ralph_verify_commands=["true"])
    for name, place in PLACES.items():
        (world.repo / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(FIRST / name, world.repo / place)
    return model


def test_a_first_checkpoint_and_ledger_are_picked_up(world, model):
    (world.repo / "prd.json").write_text(PRD)
    shown = world.run("neo", "ralph", "status").stdout
    assert "interrupted" in shown and "feature 2 of 2: BETA" in shown and "1. passed, 1 file: Made it." in shown
    assert world.run("neo", "ralph", "prd.json").returncode == 0
    assert model.asked("BETA") and not model.asked("ALPHA")


def test_a_first_registry_opens(world, model):
    shown = world.run("neo", stdin="/agents list\n/agents read a1\n").stdout
    assert "a1  done" in shown and "Made it." in shown and "branch neo/a1" in shown


def test_first_gateway_records_open_and_their_queue_runs(world, model):
    daemon = Daemon(world, "--gateway-autorun")
    first, second = (row["session_id"] for row in daemon.ok("/sessions")["sessions"])
    assert [(one["state"], one["reply"]) for one in daemon.messages(first)] == [("noted", None), ("done", "ok")]
    assert daemon.ingest("context", message_id="m1")["duplicate"]
    assert daemon.settled({"session_id": second, "number": 2})["state"] == "done" and model.asked("BETA")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ralph-loop.json", ["ralph", "GOAL"]),
        ("ralph-ledger.jsonl", ["ralph", "GOAL"]),
        ("agent.json", []),
        ("gateway.db", ["--gateway-daemon", "--gateway-bind", "127.0.0.1:0"]),
    ],
)
def test_a_newer_format_is_refused_untouched(world, model, name, words):
    file = world.repo / PLACES[name] / name
    if name == "gateway.db":
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 99}) + "\n")
    before = file.read_bytes()
    assert "format 99, from a newer" in world.run("neo", *words, stdin="/agents remove a1\n").stderr
    assert file.read_bytes() == before and not model.requests


def test_a_checkpoint_file_that_is_somebody_elses_is_left_alone(world, models):
    configure(world, models({}), ralph_checkpoint_file="README.md")
    assert "is not Neo's" in world.run("neo", "ralph", "GOAL").stderr
    assert world.sh("cat README.md") == "hello\n"


def test_a_check_is_written_to_the_ledger_with_the_fields_of_the_first_format(world, model):
    assert world.run("neo", "ralph", "GOAL").returncode == 0
    first, *_, last = map(json.loads, (world.repo / ".neo/ralph-ledger.jsonl").read_text().splitlines())
    assert last["goal"] == "GOAL" and list(last["verification"][0]) == list(first["verification"][0])
