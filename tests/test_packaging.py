"""The package works where it is installed, far from its checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from fixtures.rig import World
from neta import __version__

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_has_its_commands_roles_and_flavors(tmp_path, source):
    copy, place = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(CHECKOUT / "neta", copy / "neta", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    venv.create(place, symlinks=True)
    # Dependencies are borrowed, since tests have no network. A borrowed folder's own .pth files are not read.
    (next(place.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    world = World(bin_dir=place / "bin")
    try:
        if source == "wheel":
            subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=copy, check=True)
            requirement = next(copy.glob("dist/*.whl"))
        else:
            world.sh(f"cd '{copy}' && git init -q && git add . && git commit -qm all")
            requirement = f"git+{copy.as_uri()}"
        options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
        subprocess.run([place / "bin/python", "-m", "pip", "install", "-q", *options, requirement], check=True)
        shutil.rmtree(copy)

        assert world.sh("python -c 'import neta; print(neta.__file__)'").startswith(str(place))
        assert world.sh("neta --version; neo --version").split() == ["neta", __version__, "neo", __version__]
        leader = world.lead()
        assert "investigate.md" in leader.hello["instructions"]
        assert "ro1 finished" in leader.wait(*leader.delegate({}).ids).text
        assert "You are a scout" in world.saw("prompt")["text"]
    finally:
        world.close()
