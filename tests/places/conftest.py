"""The servers, each shared by a module's tests, and `place`: a world's place of the kind that a test is given."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from fixtures.far import places
from fixtures.far.kube import Kube
from fixtures.far.podman import Podman
from fixtures.far.slurm import Slurm
from fixtures.rig import tool_folders
from neta.places.engines.catalog import engine_of
from neta.settings.model import Settings


@contextmanager
def _running(server, **options):
    with tempfile.TemporaryDirectory(prefix="nf") as folder:
        Path(folder).chmod(0o711)
        with server(Path(folder, "server"), **options) as running:
            yield running


@pytest.fixture(scope="module")
def podman():
    with _running(Podman) as running:
        yield running


@pytest.fixture(scope="module")
def slurm():
    with _running(
        Slurm, path=":".join([str(Path(sys.executable).parent), *tool_folders(), "/usr/bin:/bin"])
    ) as running:
        yield running


@pytest.fixture(scope="module")
def kube():
    with _running(Kube) as running:
        yield running


@pytest.fixture
def place(world, kind, request):
    servers = {"container": ["podman"], "slurm": ["slurm"], "kubernetes": ["kube", "podman"]}.get(kind, [])
    with getattr(places, f"{kind}_place")(world, *map(request.getfixturevalue, servers)) as made:
        yield made


@pytest.fixture
def engine(world, place):
    """`engine()` is that of `place`, inside this process, which then has the world's variables."""
    with mock.patch.dict(os.environ, world.env, clear=True):
        yield lambda: engine_of(Settings.model_validate(world.settings), "far")
