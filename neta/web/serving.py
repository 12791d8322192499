"""`neta web`: one server for each home. Run again while it serves, it only gives another link."""

import gc
import io
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import segno
import uvicorn

from neta.base.connections import Connection
from neta.base.errors import Refused
from neta.base.home import current_directory, neta_home
from neta.base.locks import open_lock, try_lock
from neta.base.tasks import alongside
from neta.base.text import say
from neta.repo.layout import find_layout
from neta.store.page import LOCK, page_file
from neta.web.address import LOOPBACK, LastAddress, PageAddress, listen, origin_of
from neta.web.pairing import LINK_SECONDS, Pairings, new_token, refuse_agents

CLOSING_SECONDS = 2
_IN_THE_CLEAR = (
    "Warning: this is plain HTTP beyond loopback. Anyone who can see that traffic can take over a paired browser, and "
    "so run code as you. Unless the network is itself encrypted, use a Tailscale or SSH tunnel instead."
)


@dataclass(frozen=True)
class PageOrders:
    host: str | None
    port: int | None
    public_url: str | None
    as_json: bool
    notice: str = ""  # shown on every screen


def serve_page(orders: PageOrders) -> None:
    refuse_agents()
    public = origin_of(orders.public_url) if orders.public_url else None
    Pairings.read()  # refused now, if it cannot be read
    if not _become_the_server():
        serving = LastAddress.read()
        asked = ((orders.host, serving.host), (orders.port, serving.port), (public, serving.url))
        if any(wish and wish != fact for wish, fact in asked):
            raise Refused(
                f"The page is already served at {serving.url}. End that `neta web` first, or give no options."
            )
        _print_link(serving.url, orders.as_json, "Another `neta web` serves the page already.")
        return
    listener = listen(orders.host or LOOPBACK, orders.port)
    address = PageAddress(orders.host or LOOPBACK, listener.getsockname()[1], public)
    with LastAddress.editing() as last:
        last.url, last.host, last.port = address.url, address.host, address.port
    if address.in_the_clear:
        say(_IN_THE_CLEAR)
    if "NETA_DIR" in os.environ:  # it may be relative, and commands run in other folders
        os.environ["NETA_DIR"] = str(neta_home())
    anyio.run(_serve, listener, address, orders)


def _become_the_server() -> bool:
    lock = open_lock(page_file(LOCK))  # open until this process ends
    for _ in range(5):  # a hub that looks at the lock holds it for an instant
        if try_lock(lock):
            return True
        time.sleep(0.05)
    return False


def _repository_here() -> Path | None:
    with suppress(Refused):
        if find_layout(here := current_directory()).git_dir:
            return here
    return None


class _PageServer(uvicorn.Server):
    ending: anyio.Event

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self.ending.wait()  # uvicorn's own wakes ten times a second


async def _serve(listener: socket.socket, address: PageAddress, orders: PageOrders) -> None:
    from neta.web.app import application
    from neta.web.news import Newsroom
    from neta.web.rendering import TEMPLATES

    news = Newsroom()
    app = application(address, news, _repository_here(), orders.notice)
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=CLOSING_SECONDS,
    )
    server = _PageServer(config)
    server.ending = anyio.Event()

    # Before the link is out, so that the first screen is as quick as any, and an upgrade cannot mix two versions.
    app.state.inbox.sessions()
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
    gc.freeze()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

        async def until_signalled() -> None:
            await anext(signals)
            news.close()
            server.ending.set()

        async with alongside(news.keep_listening, until_signalled):
            _print_link(address.url, orders.as_json, "Ctrl-C ends the page; sessions go on.")
            await server.serve([listener])


def _print_link(url: str, as_json: bool, more: str) -> None:
    """The token follows a #, so that it reaches no log, and fetching the link for a preview does not use it up."""
    link = f"{url}/pair#{new_token()}"
    if as_json:
        print(json.dumps({"url": link}), flush=True)
        return
    segno.make(link, error="l").terminal(code := io.StringIO(), compact=True, border=2)
    for line in code.getvalue().splitlines():
        print(f"\x1b[97;40m{line}\x1b[0m" if sys.stdout.isatty() else line)
    print(
        f"\n  {link}\n\nThis link pairs one browser, once, within {LINK_SECONDS // 60} minutes. Whoever opens it can "
        f"run code as you.\nA paired browser needs only {url}. For one more, run `neta web` again.\n{more}",
        flush=True,
    )
