"""Names that a release wrote to disk, or that its live processes still use after an upgrade."""

import importlib.util
import json
import sys

import pytest

from neta.hub.arguments import HubArguments
from neta.team.worker import Worker

STARTED_BY_NAME = [
    "neta.__main__",
    "neta.backends.claude_skills",
    "neta.backends.codex_hooks",
    "neta.backends.deny_hook",
    "neta.hub.__main__",
    "neta.hub.outbox",
    "neta.launch.hosted",
    "neta.neo.__main__",
    "neta.neo.agents.child",
    "neta.panes.errand",
    "neta.panes.watch.__main__",
    "neta.confine.landlock_starter",  # by its path
]


@pytest.mark.parametrize("module", STARTED_BY_NAME)
def test_a_module_that_a_release_starts_is_still_there(module):
    assert importlib.util.find_spec(module)


def test_a_pane_command_of_a_release_still_runs(world):
    command = world.root / "command"
    command.write_text('{"format": 1, "argv": ["/bin/echo", "ran"], "env": {}, "directory": "/", "linger": false}')
    assert world.run(sys.executable, "-m", "neta.panes.errand", str(command)).stdout == "ran\n"


def test_a_launch_of_a_release_still_leaves_its_outcome(world):
    asked = '{"mux": "tmux", "leader": null, "arguments": [], "resume": "nothing"}'
    world.run(sys.executable, "-m", "neta.launch.hosted", str(world.root), asked)
    assert "nothing" in json.loads((world.root / "outcome.json").read_text())["farewell"]


def test_a_hub_reads_what_a_released_launcher_passes():
    passed = {"id": "a", "directory": "/", "socket": "/s", "mux": None, "listener": 3, "lock": 4}
    passed |= {"restarted": True, "bare": False}
    assert vars(HubArguments(**passed)).items() >= passed.items()


def test_generated_paths_keep_their_stored_key():
    stored = {"number": 1, "role": "worker", "tier": "expert", "task": "x", "backend": "neo", "litter": ["build"]}
    worker = Worker.model_validate(stored)
    assert worker.generated_paths == json.loads(worker.model_dump_json())["litter"] == ["build"]
