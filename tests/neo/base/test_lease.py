import os

import anyio
import pytest

from neta.base.errors import Refused
from neta.neo.base.lease import Lease

pytestmark = pytest.mark.anyio


async def test_a_silent_holder_is_named_as_hung_but_keeps_its_lease(tmp_path):
    file = tmp_path / "lease"
    async with Lease(file).held("busy"):
        os.utime(file, (0, 0))
        assert "no heartbeat" in str(Lease(file).holder())
        with pytest.raises(Refused, match=f"held by process {os.getpid()}"):
            async with Lease(file).held("held by {holder}"):
                pass
        with anyio.fail_after(30):
            while "no heartbeat" in str(Lease(file).holder()):
                await anyio.sleep(0.02)
    assert Lease(file).holder() is None and not await Lease(file).stop()


async def test_a_stop_that_was_meant_for_the_last_holder_is_dropped(tmp_path):
    (stale := tmp_path / "lease.stop").touch()
    async with Lease(tmp_path / "lease").held("busy"):
        assert not stale.exists()
