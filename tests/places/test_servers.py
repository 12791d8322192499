"""The servers that the other tests stand on show what those tests look for."""

import subprocess

from fixtures.far.sshd import Sshd
from fixtures.rig import until


def test_the_ssh_machine_hides_folders_and_shows_what_outlives_a_cut_link(world):
    with Sshd(world.root / "far", hide=[world.repo]) as far:
        assert far.run(f"hostname; ls {world.repo}").stdout == "far\n"
        with subprocess.Popen([*far.ssh, "setsid sleep 600 & cat"], stdin=subprocess.PIPE) as client:
            until(lambda: "sleep 600" in far.processes().values(), "the daemon")
            far.link.cut()
            assert client.wait(30) == 255
        until(lambda: list(far.processes().values()) == ["sleep 600"], "only the daemon")
    assert not far.processes()
