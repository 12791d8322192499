import pytest

from fixtures.needs import needs
from fixtures.soak.session import soak


@pytest.mark.soak
def test_random_kills_lose_nothing_and_leave_nothing():
    needs("flock")
    assert "all kept" in soak(kills=10, seed=7)
