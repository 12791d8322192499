import os
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import anyio
import pytest

from fixtures.canned import Canned
from fixtures.neo import KEYS, Recorder, configure
from fixtures.site import Site
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import ToolFinished
from neta.neo.chat.chat import Chat
from neta.neo.chat.loop import converse, open_for_chat
from neta.neo.chat.slash import BUILT_IN
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.setup import Setup
from neta.neo.providers import patience
from neta.neo.shell.piped import Piped


@pytest.fixture
def inside(world, monkeypatch):
    """The world, with this process living in it, and retries that do not wait."""
    monkeypatch.setattr(patience, "BACKOFF_SECONDS", (0,) * len(patience.BACKOFF_SECONDS))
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


class Typed(Piped):
    """The piped shell, reading from a list. An item that is a function runs between two lines."""

    def __init__(self, lines):
        super().__init__()
        self.lines = list(lines)

    async def line(self):
        await anyio.lowlevel.checkpoint()
        while self.lines and callable(self.lines[0]):
            self.lines.pop(0)()
        return self.lines.pop(0) if self.lines else None


@pytest.fixture
def talk(inside, models, capsys):
    """One shell in this process. `talk.model` answers it; add to its `plays`."""

    def run(*lines, setup=None, configured=True, **config):
        if configured:
            configure(inside, run.model, **config)

        async def shell():
            async with open_for_chat(Setup(inside.repo, "chat", **(setup or {}))) as conversation:
                screen = Typed(lines)
                chat = Chat(conversation, screen, BUILT_IN)
                await converse(chat, screen.line)
                return chat

        chat = anyio.run(shell)
        out, err = capsys.readouterr()
        return SimpleNamespace(out=out, err=err, chat=chat)

    run.model = models({})
    return run


@pytest.fixture
def sites():
    started = []

    def start(pages):
        started.append(Site(pages))
        return started[-1]

    yield start
    for site in started:
        site.close()


@pytest.fixture
def duckduckgo(sites, monkeypatch):
    """The real search library, pointed at a local page in the form that it reads."""
    from ddgs.engines import ENGINES

    result = '<div class="result__body"><h2>{0} title</h2><a href="https://{0}.example/">about [b]{0}</a></div>'
    site = sites({"/": f"<html><body>{result.format('one')}{result.format('two')}</body></html>"})
    monkeypatch.setattr(ENGINES["text"]["duckduckgo"], "search_url", site.url + "/")
    return site
