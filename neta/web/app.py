"""The page's addresses."""

import json
from pathlib import Path

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from neta.base.errors import Refused
from neta.base.tasks import alongside
from neta.base.text import plain
from neta.quick.wire import Unreachable
from neta.store.receipts import KeySpent
from neta.web import review, screens, tries
from neta.web.actions import ACTIONS
from neta.web.address import PageAddress
from neta.web.change import Sights
from neta.web.door import PAIR_AGAIN, Door, PerMinute, refusal
from neta.web.inbox import Overview
from neta.web.news import Newsroom
from neta.web.pairing import pair, recognize
from neta.web.rendering import STATIC, screen
from neta.web.stores import NothingThere

STREAMS = 100
BAD_LINKS_A_MINUTE = 20
COOKIE_SECONDS = 400 * 86400  # the most that browsers allow
_UNSURE = "The session's hub did not answer, so it is not known whether that was done. It is safe to try again."


def application(address: PageAddress, news: Newsroom, started_in: Path | None, notice: str) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", screens.inbox),
            Route("/new", screens.new_task),
            Route("/stats", tries.stats),
            Route("/browsers", screens.browsers),
            Route("/s/{session}", screens.session),
            Route("/s/{session}/lines", review.lines),
            Route("/s/{session}/{worker}", screens.worker),
            Route("/s/{session}/{worker}/change", review.change),
            Route("/s/{session}/{worker}/attempts", tries.attempts),
            Route("/events", _events),
            Route("/do/{action}", _act, methods=["POST"]),
            Route("/pair", screens.pairing),
            Route("/pair", _pair, methods=["POST"]),
            Mount(STATIC, StaticFiles(packages=[("neta.web", "static")])),
        ],
        middleware=[Middleware(Door, address)],
        exception_handlers=dict.fromkeys((Refused, OSError, HTTPException), _explain),
    )
    state = app.state
    state.news, state.started_in, state.notice = news, started_in, notice
    state.inbox, state.sights, state.bad_links = Overview(news), Sights(), PerMinute(BAD_LINKS_A_MINUTE)
    state.acting = anyio.CapacityLimiter(32)  # apart from the screens' threads, as a landing may take long
    return app


def _body(request: Request) -> dict[str, object]:
    try:
        return {key: value for key, value in json.loads(request.state.body).items() if value not in ("", None)}
    except (ValueError, AttributeError, RecursionError):
        raise HTTPException(400, "The request is not a JSON object.") from None


async def _act(request: Request) -> Response:
    if not (action := ACTIONS.get(request.path_params["action"])):
        raise HTTPException(404)
    state, body = request.app.state, _body(request)

    async def give_up_at_the_end() -> None:
        await state.news.until_closed()
        raise HTTPException(503, "`neta web` was ended before the outcome was known. Start it again, and look.")

    async with alongside(give_up_at_the_end):
        done = await anyio.to_thread.run_sync(action, state, body, abandon_on_cancel=True, limiter=state.acting)
    return JSONResponse({"text": plain(done.text), "go": done.go})


async def _pair(request: Request) -> Response:
    given = pair(str(_body(request).get("token")), request.headers.get("user-agent", ""), request.state.browser)
    if given is None:  # a good link is never turned away for a stranger's guesses
        status = 403 if request.app.state.bad_links.allows() else 429
        return refusal(status, f"This link has been used, or is too old. {PAIR_AGAIN}")
    response = JSONResponse({"key": given.key})
    # Lax, so that the link in a notification opens its page. No GET does anything.
    secure = request.headers["origin"].startswith("https:")
    response.set_cookie(given.cookie_name, given.cookie, COOKIE_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


async def _events(request: Request) -> Response:
    news: Newsroom = request.app.state.news
    if news.listeners >= STREAMS:
        return refusal(429, f"{STREAMS} pages are open already. Close some.")
    events = news.events(request.query_params.get("of", ""), lambda: recognize(request.cookies) is not None)
    return StreamingResponse(events, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _explain(request: Request, error: Exception) -> Response:
    status, text = 404 if isinstance(error, NothingThere) else 409, plain(str(error))
    if isinstance(error, HTTPException):
        status, text = (
            error.status_code,
            "There is nothing at this address." if error.status_code == 404 else error.detail,
        )
    elif isinstance(error, Unreachable):
        status, text = 503, _UNSURE
    elif isinstance(error, OSError):
        status, text = 503, f"{text}. Check the path, its permissions and the free disk space."
    if request.method == "POST":
        return JSONResponse({"error": text, "spent": isinstance(error, KeySpent)}, status)
    return screen(request, "problem.html", status=status, problem=text, missing=status == 404)
