"""`neta stats`, and what the leader is told of it."""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from neta.backends.catalog import Project
from neta.base.tiers import TIERS
from neta.hub.instructions import leader_instructions
from neta.repo.layout import find_layout
from neta.store import stats
from neta.store.records import About
from neta.store.store import Store
from neta.team.budget import Usage
from neta.team.change import Change
from neta.team.staffing import Staffing
from neta.team.worker import EarlierTier, Worker


@pytest.fixture
def stored(world, monkeypatch):
    monkeypatch.setenv("NETA_DIR", str(world.home / ".neta"))

    def store(name, *writers, directory=world.repo, aside=None, undone=()):
        with closing(Store.to_write(world.home / ".neta/sessions" / name)) as store, store.transaction():
            store.set_fact(About(id=name, directory=str(directory), created_at=1, opened_at=1))
            store.set_fact(Staffing(set_aside=aside or {}))
            usual = {"role": "worker", "tier": "expert", "task": "x", "backend": "scripted", "writer": True}
            usual |= {"state": "done", "conversation": "c", "started_at": 100, "ended_at": 110}
            for number, fields in enumerate(writers, 1):
                store.workers.save(Worker(number=number, **usual | fields))
            for worker in undone:
                store.changes.save(worker, Change(state="undone"))

    return store


def test_each_tier_gets_its_own_outcome_cost_and_time(world, stored):
    below = EarlierTier(tier="apprentice", backend="cheap", model="small", usage=Usage(usd=0.25), seconds=4)
    escalated = {"earlier_tiers": [below], "verified": True, "usage": Usage(usd=1.25)}
    stored("a", escalated, {"verified": False}, {"writer": False}, {"conversation": None}, undone=["rw1"])
    stored("b", {"state": "running", "ended_at": None})
    figures = ("tier", "model", "writers", "checked", "verified", "undone", "usd", "unpriced", "seconds")
    assert [tuple(map(row.get, figures)) for row in world.json("neta", "stats")["rows"]] == [
        ("apprentice", "small", 1, 1, 0, 0, 0.25, 0, 4),
        ("expert", None, 3, 2, 1, 1, 1.0, 2, 16),
    ]
    assert "expert scripted 3 1 of 2 1 at least $1.00 16s" in " ".join(world.sh("neta stats").split())


def test_worktrees_count_other_repositories_do_not_and_a_damaged_session_is_named(world, stored):
    world.sh("git worktree add -q ../linked; git init -q inner; mkdir sub")
    for name in ("../linked", "inner", "sub", "deleted", "../repo2"):
        stored(Path(name).name, {"model": name}, directory=(world.repo / name).resolve())
    (world.home / ".neta/sessions/repo2/session.db").write_text("junk")
    found = stats.repository_stats(find_layout(world.repo), 0)
    assert [row.model for row in found.rows] == ["../linked", "deleted", "sub"] and found.unreadable == ["repo2"]


def test_a_backend_is_shown_as_set_aside_until_its_latest_time(world, stored):
    now = time.time()
    stored("a", aside={"codex": now + 900, "claude": now - 1})
    stored("b", aside={"codex": now + 60})
    assert world.json("neta", "stats")["setAside"] == [{"backend": "codex", "until": now + 900, "session": "a"}]
    assert "codex is set aside until 20" in world.sh("neta stats")


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_every_stored_format_is_counted_as_its_migration_would_be(world, stored, version):
    folder = next(
        path for path in (Path(__file__).parents[2] / "fixtures/sessions" / version).iterdir() if path.is_dir()
    )
    copy = shutil.copytree(folder, world.home / ".neta/sessions" / folder.name)
    with closing(Store.to_read(copy)) as store:
        directory, undone = Path(store.about().directory), store.changes.in_state("undone")
    rows = stats.repository_stats(find_layout(directory), 0).rows
    assert sum(row.writers for row in rows) > 0 and sum(row.undone for row in rows) == len(undone)


def told(world):
    return leader_instructions(Project.at(world.repo), world.root / "session", list(TIERS), woken=False)


def test_the_leader_is_told_a_row_once_it_has_five_checked_writers(world, stored):
    stored("a", *[{"verified": True, "usage": Usage(usd=0.5)}] * 4, {})
    assert "Track record" not in told(world)
    stored("b", {"verified": False})
    assert told(world).endswith("- expert on scripted: 4 of 5 passed their checks, 0 undone, $0.50 and 10s each\n")


def test_a_launch_reads_a_bounded_number_of_sessions(world, stored):
    stored("a", {"verified": True})
    for number in range(300):
        shutil.copytree(world.home / ".neta/sessions/a", world.home / f".neta/sessions/{number}")
    assert "200 of 200 passed" in told(world)


def test_the_longest_track_record_keeps_the_instructions_and_tools_under_14_kb(world, stored):
    stored("a", *({"verified": True, "model": f"{n % 9}" * 200, "usage": Usage(usd=9)} for n in range(200)))
    leader = world.lead()
    text = leader.hello["instructions"]
    assert text.count("passed their checks") == 4
    assert len(json.dumps(leader.request("tools/list", {})["result"]["tools"])) + len(text.encode()) < 14_000
