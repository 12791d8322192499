"""The package works where it is installed, far from its checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from fixtures.page import PageServer
from fixtures.rig import World
from neta import __version__
from neta.web.rendering import STATIC

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "sdist", "git", "editable"])
def test_an_installation_has_its_commands_roles_flavors_and_page(tmp_path, source):
    copy, place = tmp_path / "source", tmp_path / "installed"
    for name in ("neta", "roles", "flavors"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    venv.create(place, symlinks=True)
    # Dependencies are borrowed, since tests have no network. A borrowed folder's own .pth files are not read.
    (next(place.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    world = World(bin_dir=place / "bin")
    try:
        if source == "git":
            world.sh(f"cd '{copy}' && git init -q && git add . && git commit -qm all")
            wanted = [f"git+{copy.as_uri()}"]
        elif source == "editable":
            wanted = ["--editable", copy]
        else:
            subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", source], cwd=copy, check=True)
            wanted = list(copy.glob("dist/*"))  # of an sdist, pip builds a wheel
        options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
        subprocess.run([place / "bin/python", "-m", "pip", "install", "-q", *options, *wanted], check=True)
        if source == "editable":
            place, brief = copy, "An edit shows at once."
            (copy / "roles/scout.md").write_text(brief)
        else:
            brief = "You are a scout"
            shutil.rmtree(copy)

        assert world.sh("python -c 'import neta; print(neta.__file__)'").startswith(str(place))
        assert world.sh("neta --version; neo --version").split() == ["neta", __version__, "neo", __version__]
        leader = world.lead()
        assert "investigate.md" in leader.hello["instructions"]
        assert "ro1 finished" in leader.wait(*leader.delegate({}).ids).text
        assert brief in world.saw("prompt")["text"]
        with PageServer(world) as server:
            assert "Do the job." in server.paired().get("/").text
            assert server.stranger().get(f"{STATIC}/page.js").status_code == 200
    finally:
        world.close()
