import os
from dataclasses import dataclass
from unittest import mock

import anyio
import pytest

from fixtures.canned import Canned
from fixtures.neo import KEYS, Recorder, configure
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import ToolFinished
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.setup import Setup
from neta.neo.providers import client


@pytest.fixture
def inside(world, monkeypatch):
    """The world, with this process living in it, and retries that do not wait."""
    monkeypatch.setattr(client, "BACKOFF_SECONDS", (0,) * len(client.BACKOFF_SECONDS))
    rig = {name: os.environ[name] for name in ("TOOLS_PATH", "NETA_TEST_NO_SKIPS") if name in os.environ}
    with mock.patch.dict(os.environ, world.env | KEYS | rig, clear=True):
        yield world


@pytest.fixture
def canned():
    started = []

    def start(*replies):
        started.append(Canned(*replies))
        return started[-1]

    yield start
    for server in started:
        server.close()


@dataclass
class Played:
    outcome: TurnOutcome
    watcher: Recorder
    requests: list
    session: str

    @property
    def results(self):
        return [event.result.text for event in self.watcher.of(ToolFinished)]

    @property
    def failed(self):
        return [event.result.failed for event in self.watcher.of(ToolFinished)]


@pytest.fixture
def turn_on(inside):
    """One turn, in this process, against a server."""

    def run(server, *, prompt="TASK", images=(), watcher=None, setup=None, **config):
        configure(inside, server, **{"permissions": "auto", **config})
        watcher = watcher or Recorder()

        async def one():
            async with open_conversation(Setup(**{"directory": inside.repo, **(setup or {})})) as conversation:
                outcome = await conversation.ask(prompt, watcher, images)
                return Played(outcome, watcher, server.requests, conversation.session.id)

        return anyio.run(one)

    return run


@pytest.fixture
def turn(turn_on, models):
    """One turn against a model that takes these steps and then says "done"."""
    return lambda *steps, **options: turn_on(models({"TASK": [*steps, "done"]}), **options)
