import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice

import anyio
import pytest

from fixtures.model import call
from neta.neo.core.setup import Setup
from neta.neo.schedules import cron, runner
from neta.neo.schedules.store import ScheduleStore
from neta.repo.layout import find_layout

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()


@pytest.fixture
def store(inside, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    return ScheduleStore(find_layout(inside.repo))


def added(store, world, line, since):
    with store.changing() as book:
        return book.add(line, "TASK", str(world.repo), since)


def test_schedules_are_added_in_any_spelling_and_persist(talk, store):
    talk('/schedule add "*/5 1 1 1 *" one', "/schedule add 30 9 1 1 mon two words", "/schedule add @yearly 'three'")
    said = talk("/schedule remove 1", "/schedule pause 3", "/schedule add @yearly four", "/schedule")
    assert [(one.id, one.cron, one.prompt, one.paused) for one in store.read().schedules] == [
        (2, "30 9 1 1 mon", "two words", False),
        (3, "@yearly", "three", True),
        (4, "@yearly", "four", False),
    ]
    assert "paused" in said.out and "-01-01 00:00" in said.out


@pytest.mark.parametrize("rest", ["61 * * * * x", "every day do x", "0 0 30 2 * x", "* * * * *", '"* * * * * *" x'])
def test_a_faulty_schedule_is_refused(talk, store, rest):
    assert talk(f"/schedule add {rest}").err and not store.read().schedules


def test_a_firing_has_one_owner_however_many_ask(store, world):
    added(store, world, "0 12 * * *", NOON - 3600)
    assert runner.claim(store, NOON - 1, pytest.fail, pytest.fail) == []
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: runner.claim(store, NOON + 1, pytest.fail, pytest.fail), range(8)))
    assert sum(map(len, claims)) == 1


def test_missed_runs_are_named_once_and_not_made_up(store, world):
    added(store, world, "0 9 * * *", NOON - 3 * 86400)
    said = []
    assert (
        runner.claim(store, NOON, said.append, pytest.fail) + runner.claim(store, NOON, said.append, pytest.fail) == []
    )
    assert len(said) == 1 and "missed 3 runs since Sat 2026-02-28 09:00" in said[0]


def test_a_daily_time_follows_the_clocks_through_both_changes(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    for month, day in ((3, 28), (10, 24)):
        moments = islice(cron.times("30 2 * * *", datetime(2026, month, day - 1, 12, tzinfo=UTC).timestamp()), 3)
        assert [cron.shown(moment)[12:14] for moment in moments] == [str(day + step) for step in range(3)]


@pytest.mark.parametrize(("mode", "writes"), [("auto", True), ("ask", False)])
def test_a_due_schedule_runs_in_a_session_of_its_own_with_the_hosts_permissions(talk, store, world, mode, writes):
    talk.model.plays["TASK"] = [call("write_file", path="made", content="x"), "All done."]
    talk(permissions=mode)
    added(store, world, "* * * * *", time.time() - 61)

    async def host():
        with anyio.fail_after(60) as scope:
            await runner.keep_schedules(Setup(world.repo), lambda line: "All done." in line and scope.cancel())

    anyio.run(host)
    assert (world.repo / "made").exists() == writes and "done, in session" in store.read().schedules[0].last


def test_the_shell_says_what_was_missed_and_runs_it_on_request(talk, store, world):
    added(store, world, "0 0 1 1 *", time.time() - 400 * 86400)
    said = talk("/models live", "/schedule run 1")
    assert "missed" in said.out and "Schedule 1: done" in said.out and talk.model.requests[0].body["model"] == "live"


def test_a_run_never_overtakes_the_last_and_a_locked_shell_claims_none(talk, store, world):
    schedule = added(store, world, "0 0 1 1 *", NOON - 400 * 86400)
    assert "missed" not in talk("/help", setup={"read_only": True}).out
    with store.running(schedule):
        assert "still going" in talk("/schedule run 1").out and not talk.model.requests


@pytest.mark.parametrize(("text", "said"), [(json.dumps({"format": 2}), "newer Neo"), ('{"schedules": [', "line 1")])
def test_a_file_that_cannot_be_used_is_named_and_left_alone(talk, store, text, said):
    store.file.parent.mkdir(exist_ok=True)
    store.file.write_text(text)
    done = talk("/schedule add @daily x", "hello")
    assert said in done.out and said in done.err and store.file.read_text() == text and talk.model.requests
