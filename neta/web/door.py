"""What every request must pass. Whoever is paired can run code as the user, so what is not listed here is closed."""

import time
from collections import defaultdict, deque

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neta.base.errors import Refused
from neta.web.address import PageAddress
from neta.web.pairing import recognize
from neta.web.rendering import STATIC, screen

BODY_LIMIT, STRANGER_BODY_LIMIT = 1 << 20, 1000
BODY_SECONDS = 20
ACTIONS_A_MINUTE = 120
KEY_HEADER = "x-neta-key"
PAIR_AGAIN = "Run `neta web` in a terminal, and open the link that it prints."
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class PerMinute:
    def __init__(self, most: int) -> None:
        self._latest: deque[float] = deque(maxlen=most)

    def allows(self) -> bool:
        if len(self._latest) == self._latest.maxlen and self._latest[0] > time.monotonic() - 60:
            return False
        self._latest.append(time.monotonic())
        return True


def refusal(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)


class Door:
    """It leaves the paired browser, or None, in `request.state.browser`, and a POST's body in `request.state.body`."""

    def __init__(self, app: ASGIApp, address: PageAddress) -> None:
        self._app, self._address = app, address
        self._actions: defaultdict[str, PerMinute] = defaultdict(lambda: PerMinute(ACTIONS_A_MINUTE))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                lasting = message["status"] in (200, 304) and scope["path"].startswith(f"{STATIC}/")
                headers["cache-control"] = "max-age=31536000, immutable" if lasting else "no-store"
            await send(message)

        try:
            turned_away = await self._check(Request(scope, receive))
        except ClientDisconnect:
            return
        except Refused as fault:
            turned_away = PlainTextResponse(str(fault), 503)
        if turned_away and scope["method"] == "POST":
            turned_away.headers["connection"] = "close"  # its body may be unread
        await (turned_away or self._app)(scope, receive, with_headers)

    async def _check(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if not self._address.is_ours(headers.get("host", "")):
            return PlainTextResponse("neta does not answer to this name. If it is yours, give it as --public-url.", 421)
        opened = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("same-site", "cross-site") and not opened:
            return refusal(403, "Another site may link to this page, and no more.")
        request.state.browser = browser = recognize(request.cookies)
        if request.method in ("GET", "HEAD"):
            public = path == "/pair" or path.startswith(f"{STATIC}/")
            return None if browser or public else screen(request, "unpaired.html", status=401)
        if request.method != "POST":
            return refusal(405, "Only GET and POST are served.")
        if not self._address.is_own_origin(headers.get("origin", ""), headers["host"]):
            return refusal(403, "That did not come from the page. Behind a proxy, give its address as --public-url.")
        if path == "/pair":
            return await _take_body(request, STRANGER_BODY_LIMIT)
        if not (browser and browser.has_key(headers.get(KEY_HEADER, ""))):
            return refusal(401, f"This browser is not paired at this address. {PAIR_AGAIN}")
        if not self._actions[browser.id].allows():
            return refusal(429, f"That is more than {ACTIONS_A_MINUTE} actions in a minute. Wait, then try again.")
        return await _take_body(request, BODY_LIMIT)


async def _take_body(request: Request, limit: int) -> Response | None:
    body, too_large = bytearray(), refusal(413, f"That is over the limit of {limit:,} bytes. Shorten it.")
    if int(request.headers.get("content-length", 0)) > limit:
        return too_large
    with anyio.move_on_after(BODY_SECONDS):
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                return too_large
        request.state.body = bytes(body)
        return None
    return refusal(408, "The request took too long to arrive. Try again.")
