from types import SimpleNamespace

import anyio
import pytest

from fixtures.neo import configure
from fixtures.site import Site
from neta.neo.chat.chat import Chat
from neta.neo.chat.loop import converse, open_for_chat
from neta.neo.chat.slash import BUILT_IN
from neta.neo.core.setup import Setup
from neta.neo.shell.piped import Piped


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
