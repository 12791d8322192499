import pytest

from fixtures.model import Model
from fixtures.rig import World


@pytest.fixture
def world():
    world = World()
    yield world
    world.close()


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
