"""The browser that a conversation drives: finding or starting it, and choosing among its tabs."""

from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.processes import Processes
from neta.neo.base.schema import Json
from neta.neo.config.model import Config
from neta.neo.tools.browser.cdp import DevTools
from neta.neo.tools.browser.launch import Chromium
from neta.neo.tools.browser.outline import References
from neta.neo.tools.browser.page import Page


class Tabs:
    def __init__(self, config: Config, processes: Processes) -> None:
        self._config, self._processes = config, processes
        given = config.browser
        socket = urlsplit(given.cdp_url or "")
        beside = f"{'https' if socket.scheme == 'wss' else 'http'}://{socket.netloc}" if given.cdp_url else None
        self._given = given.discovery_url or beside
        self._socket = None if "/devtools/browser" in socket.path else given.cdp_url  # of the current tab
        self._own: Chromium | None = None
        self._page: Page | None = None
        self._references = References()

    async def ready(self) -> None:
        """Starts a browser if none was named, or if ours has gone."""
        if (not self._own.alive) if self._own else not self._given:
            await self.start()

    async def start(self) -> None:
        if self._own and self._own.alive:
            return
        await self.aclose()
        self._own = Chromium(self._config)
        try:
            await self._own.start(self._processes)
            await self._own.address()
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        """Lets go of the tab, and ends the browser only if it is ours."""
        self.let_go()
        own, self._own = self._own, None
        if own:
            with anyio.CancelScope(shield=True):
                await own.end()

    def let_go(self, socket: str | None = None) -> None:
        if self._page:
            self._page.connection.close()
        self._page, self._socket = None, socket

    async def status(self) -> str:
        if not (self._own.alive if self._own else self._given):
            return "No browser is running. Neo starts one when a page is first opened."
        version = await self._ask("version")
        whose = "started by Neo" if self._own else "not started by Neo"
        return (
            f"{version.get('Browser')}, protocol {version.get('Protocol-Version')}, at {await self._root()}; {whose}."
        )

    async def listing(self) -> str:
        tabs = await self._list() if self._own or self._given else []
        lines = [
            f"{'*' if self._is_current(tab) else ' '} {tab['id'][:8]}  {one_line(tab['title'], 60)}  {tab['url'][:200]}"
            for tab in tabs
        ]
        return "\n".join(lines) or "There are no tabs."

    async def open(self) -> Page:
        self.let_go((await self._ask("new?about:blank", "PUT"))["webSocketDebuggerUrl"])
        return await self.page()

    async def activate(self, word: str) -> Page:
        tab = await self._find(word)
        await self._ask(f"activate/{tab['id']}")
        self.let_go(tab["webSocketDebuggerUrl"])
        return await self.page()

    async def close(self, word: str) -> str:
        tab = await self._find(word)
        if self._is_current(tab):
            self.let_go()
        await self._ask(f"close/{tab['id']}")
        while any(other["id"] == tab["id"] for other in await self._list()):
            await anyio.sleep(0.03)
        return f"Closed {one_line(tab['title'], 60)}."

    async def page(self) -> Page:
        """The current tab; at first, the one that was last in front."""
        if self._page is None:
            if self._socket is None:
                tabs = await self._list()
                if not tabs:
                    return await self.open()
                self._socket = tabs[0]["webSocketDebuggerUrl"]
            self._page = Page(await DevTools.open(self._socket), self._references)
            for domain in ("Page", "Runtime", "Log"):
                await self._page.connection.call(f"{domain}.enable")
        return self._page

    def console_errors(self) -> list[str]:
        return self._page.connection.console.take() if self._page else []

    def _is_current(self, tab: Json) -> bool:
        return bool(self._socket and self._socket.endswith(tab["id"]))

    async def _find(self, word: str) -> Json:
        """By the start of its id; with no word, the current one."""
        tabs = await self._list()
        found = [tab for tab in tabs if (tab["id"].startswith(word.upper()) if word else self._is_current(tab))]
        if len(found) != 1:
            raise Refused(f"Name one tab by the start of its id:\n{await self.listing()}")
        return found[0]

    async def _list(self) -> list[Json]:
        return [tab for tab in await self._ask("list") if tab.get("type") == "page" and "webSocketDebuggerUrl" in tab]

    async def _root(self) -> str:
        root = await self._own.address() if self._own else self._given or ""
        return (root if "://" in root else f"http://{root}").partition("/json")[0].rstrip("/")

    async def _ask(self, path: str, method: str = "GET") -> Any:
        root = await self._root()
        try:
            async with httpx.AsyncClient(trust_env=False, timeout=None, verify=root.startswith("https")) as client:
                response = (await client.request(method, f"{root}/json/{path}")).raise_for_status()
            return None if path.startswith(("activate", "close")) else response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise Refused(
                f"No browser answers at {root} ({one_line(str(error), 100)}). Start one with --remote-debugging-port, "
                "or let Neo start its own with /browser start."
            ) from error
