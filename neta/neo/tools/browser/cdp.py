"""One tab's DevTools connection. Calls go one at a time, and events are handled while a reply is awaited."""

import json
from itertools import count
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.schema import Json
from neta.neo.tools.browser.console import ConsoleErrors

MESSAGE_LIMIT = 128 << 20


class BrowserRefusal(Refused):
    """The browser answered a call with an error."""


class Gone(Refused):
    """The connection is of no more use."""


class DevTools:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._ids = socket, count(1)
        self.loading: set[str] = set()  # frames
        self.happenings: list[str] = []  # not yet reported
        self.console = ConsoleErrors()
        self.accept_dialogs = False

    @classmethod
    async def open(cls, url: str) -> "DevTools":
        try:
            socket = await connect(url, max_size=MESSAGE_LIMIT, ping_interval=None, proxy=None, compression=None)
        except (OSError, WebSocketException, ValueError) as error:
            raise Gone(f"Cannot reach the tab at {url}: {error}. List the tabs, and choose one.") from error
        return cls(socket)

    def close(self) -> None:
        self._socket.transport.abort()

    async def call(self, method: str, **params: Any) -> Json:
        try:
            number = await self._send(method, params)
            while (message := json.loads(await self._socket.recv())).get("id") != number:
                await self._event(message.get("method"), message.get("params", {}))
        except (WebSocketException, ValueError) as error:
            raise Gone("The tab or the browser was closed. Open a page again.") from error
        if "error" in message:
            raise BrowserRefusal(f"The browser declined {method}: {message['error'].get('message')}.")
        result: Json = message.get("result", {})
        return result

    async def _send(self, method: str, params: Json) -> int:
        number = next(self._ids)
        await self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        return number

    async def _event(self, name: str | None, params: Json) -> None:
        self.console.note(name, params)
        if name == "Page.javascriptDialogOpening":  # the page stands still until it is answered
            accept = self.accept_dialogs or params["type"] in ("alert", "beforeunload")
            await self._send("Page.handleJavaScriptDialog", {"accept": accept})
            answer = "accepted" if accept else "dismissed; repeat the action with accept to agree"
            self.happenings.append(
                f"A dialog ({params['type']}) said {one_line(params['message'])!r} and was {answer}."
            )
        elif name == "Page.windowOpen":
            self.happenings.append(f"The page opened {one_line(params['url'])} in another tab.")
        elif name == "Page.frameStartedLoading":
            self.loading.add(params["frameId"])
        elif name == "Page.frameStoppedLoading":
            self.loading.discard(params["frameId"])
        elif name == "Inspector.targetCrashed":
            raise Gone("The tab crashed. Open the page again.")
