import pytest

from fixtures.chat_services import SlackStandIn, TelegramStandIn


@pytest.fixture
def telegram(world):
    yield from _serving(world, TelegramStandIn())


@pytest.fixture
def slack(world):
    yield from _serving(world, SlackStandIn())


@pytest.fixture(params=["telegram", "slack"])
def service(request):
    return request.getfixturevalue(request.param)


def _serving(world, stand_in):
    world.env |= dict(stand_in.env)
    yield stand_in
    stand_in.close()
