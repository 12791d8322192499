"""The daemon's HTTP routes. Every refusal is JSON: {"error": the cause and the cure}."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from neta import __version__
from neta.base.errors import Refused
from neta.base.text import encodable, one_line, unknown
from neta.neo.base.schema import Json
from neta.neo.gateway import access
from neta.neo.gateway.chat.rooms import ChatRooms
from neta.neo.gateway.intake import BadJson, Intake, QueueFull, read_posted
from neta.neo.gateway.records import GatewayStore
from neta.neo.gateway.session_queues import SessionQueues
from neta.store.database import StoreFault

BODY_LIMIT = 1 << 20
BODY_SECONDS = 30
PAGE = 100
KEEP_ALIVE_SECONDS = 15
_LARGEST_NUMBER = 10**15
_STATUS = {BadJson: 400, QueueFull: 429, StoreFault: 503}
_ENDED = ("done", "failed", "cancelled")


class Api:
    def __init__(
        self, records: GatewayStore, intake: Intake, queues: SessionQueues, chat: ChatRooms, autorun: bool
    ) -> None:
        self._chat = chat
        self._records, self._intake, self._queues, self._autorun = records, intake, queues, autorun
        self._routes = [
            Route("/ingest", self._ingest, methods=["POST"]),
            Route("/health", self._health),
            Route("/sessions", self._sessions),
            Route("/sessions/{session_id}/messages", self._messages),
            Route("/sessions/{session_id}/events", self._events),
            Route("/sessions/{session_id}/cancel", self._cancel, methods=["POST"]),
        ]

    def application(self, token: str | None) -> Starlette:
        handlers = {Refused: self._refuse, HTTPException: self._refuse}
        return Starlette(routes=self._routes, middleware=[Middleware(_Gate, token)], exception_handlers=handlers)

    async def _health(self, request: Request) -> Response:
        running = len(self._queues.running)
        load = {"running": running, "queued": self._records.unanswered() - running, "chat": self._chat.health()}
        return JSONResponse({"status": "ok", "version": __version__, "autorun": self._autorun} | load)

    async def _ingest(self, request: Request) -> Response:
        return JSONResponse(await self._intake.take(read_posted(await _body(request))))

    async def _sessions(self, request: Request) -> Response:
        running = self._queues.running
        rows = [row | {"running": row["session_id"] in running} for row in self._records.sessions()]
        return JSONResponse({"sessions": rows})

    async def _messages(self, request: Request) -> Response:
        session, query = self._session(request), _query(request, "after", "limit")
        after = _number("after", query.get("after", "0"), 0, _LARGEST_NUMBER)
        limit = _number("limit", query.get("limit", str(PAGE)), 1, PAGE)
        page = self._records.page(session, after, limit + 1)
        return JSONResponse({"messages": [one.as_json() for one in page[:limit]], "more": len(page) > limit})

    async def _events(self, request: Request) -> Response:
        session, query = self._session(request), _query(request, "after")
        given = request.headers.get("last-event-id") or query.get("after")
        after = _number("after", given, 0, _LARGEST_NUMBER) if given else None
        headers = {"Cache-Control": "no-store"}
        return StreamingResponse(self._follow(session, after), media_type="text/event-stream", headers=headers)

    async def _follow(self, session: str, after: int | None) -> AsyncIterator[str]:
        with self._queues.followers.following(session) as live, suppress(anyio.EndOfStream):
            yield ": following\n\n"
            replayed = set()
            while after is not None and (page := self._records.page(session, after, PAGE)):
                after = page[-1].number
                for message in page:
                    if message.state in _ENDED:
                        replayed.add(message.number)
                        yield _event("reply", message.as_json())
            while True:
                with anyio.move_on_after(KEEP_ALIVE_SECONDS) as quiet:
                    name, data = await live.receive()
                if quiet.cancelled_caught:
                    yield ": still here\n\n"
                elif data["number"] not in replayed:
                    yield _event(name, data)

    async def _cancel(self, request: Request) -> Response:
        session, queued = self._session(request), _query(request, "queued").get("queued", "false")
        if queued not in ("true", "false"):
            raise Refused("queued must be true or false.")
        return JSONResponse({"cancelled": await self._queues.cancel(session, queued == "true")})

    def _session(self, request: Request) -> str:
        session = encodable(request.path_params["session_id"])
        if not self._records.route_of(session):
            raise HTTPException(404, f"There is no session '{one_line(session, 80)}'. GET /sessions lists their ids.")
        return session

    async def _refuse(self, request: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 422)
            return _refusal(status, str(error))
        if error.detail in ("Not Found", "Method Not Allowed"):
            routes = (f"{'POST' if 'POST' in (one.methods or ()) else 'GET'} {one.path}" for one in self._routes)
            return _refusal(error.status_code, f"There is no such route. There are: {', '.join(routes)}.")
        return _refusal(error.status_code, error.detail)


class _Gate:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = access.objection(Headers(scope=scope), self._token)
        await (_refusal(*objection) if objection else self._app)(scope, receive, send)


def _refusal(status: int, reason: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}.get(status)
    return JSONResponse({"error": encodable(reason)}, status, headers)


async def _body(request: Request) -> bytes:
    """An oversize body is read to its end and thrown away: a client that is still sending would not see the 413."""
    body, size = bytearray(), int(request.headers.get("content-length", 0))
    with anyio.move_on_after(BODY_SECONDS) as patience:
        try:
            if size <= BODY_LIMIT or "expect" not in request.headers:
                async for chunk in request.stream():
                    if len(body) <= BODY_LIMIT:
                        body += chunk
        except ClientDisconnect:
            raise BadJson("The body broke off before its end.") from None
    if max(size, len(body)) > BODY_LIMIT:
        raise HTTPException(413, f"The body is too large: the limit is {BODY_LIMIT:,} bytes. Send a shorter message.")
    if patience.cancelled_caught:
        raise HTTPException(408, f"The body did not arrive within {BODY_SECONDS} s. Send it again.")
    return bytes(body)


def _query(request: Request, *known: str) -> dict[str, str]:
    for name in request.query_params:
        if name not in known:
            raise Refused(unknown("parameter", name, known))
    return dict(request.query_params)


def _number(name: str, text: str, least: int, most: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise Refused(f"{name} must be a whole number from {least} to {most:,}; got '{one_line(text, 40)}'.")
    return int(text)


def _event(name: str, data: Json) -> str:
    identity = f"id: {data['number']}\n" if name == "reply" else ""
    return f"event: {name}\n{identity}data: {json.dumps(data)}\n\n"
