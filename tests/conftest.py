from contextlib import ExitStack

import pytest

from fixtures.model import Model
from fixtures.rig import World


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
