from contextlib import ExitStack, closing

import pytest

from fixtures.marks import marks_of
from fixtures.model import Model
from fixtures.needs import NO_SKIPS
from fixtures.rig import World


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [each.func for definitions in item._fixtureinfo.name2fixturedefs.values() for each in definitions]
        for mark in marks_of(item.function, *fixtures):
            item.add_marker(mark)


def _forbid_skipping():
    report = yield
    if NO_SKIPS and report.skipped:
        report.outcome, report.longrepr = "failed", f"NETA_TEST_NO_SKIPS is set, and this skipped: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


pytest_runtest_makereport = pytest_make_collect_report = pytest.hookimpl(wrapper=True, tryfirst=True)(_forbid_skipping)


@pytest.fixture
def world():
    world = World()
    yield world
    world.close()


@pytest.fixture
def lead(world):
    """`lead()` is `world.lead()` without the hub's process: calls go straight to `table.perform`.

        def test_a_scout_reports(world, lead):
            world.script("ro1", ["say", "found it"])
            leader = lead()  # after the settings are saved
            assert "found it" in leader.wait(*leader.delegate({}).ids).text
            assert leader.person("status").data["workers"] == []

    Workers, keepers, git and the store are real, and `neta` commands reach this hub. Use `world.lead()` to
    test MCP, a caller's identity, the choice of sandbox, or a hub or keeper that ends or is killed.
    """
    from fixtures.in_process import lead_in_process

    with ExitStack() as running:
        yield lambda: running.enter_context(lead_in_process(world))


@pytest.fixture
def models():
    """Starts scripted models, and closes them afterwards."""
    started = []

    def start(plays, **options):
        started.append(Model(plays, **options))
        return started[-1]

    yield start
    for model in started:
        model.close()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def forge(world):
    from fixtures.forge import StandInForge

    with closing(StandInForge(world)) as forge:
        yield forge
