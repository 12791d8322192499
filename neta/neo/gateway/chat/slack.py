"""Slack, by Socket Mode."""

import html
import logging
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import anyio
from anyio.abc import TaskGroup
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from neta.base.errors import Refused
from neta.neo.config.model import Slack
from neta.neo.config.routing import Envelope, webhook_host
from neta.neo.gateway.access import is_loopback
from neta.neo.gateway.chat.service import BUTTONS, TIME_LIMIT, ButtonPress, ChatListener, ChatMessage, ServiceFault

LOOK_SECONDS = 0.5  # between looks at whether the socket is still open
_WRITTEN = (None, "thread_broadcast", "file_share", "me_message")  # the other subtypes are edits, joins and the like
_PASSING = ("ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout")
_OF_THE_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope")
_LINK = re.compile(r"<((?:https?|mailto):[^|>]*)(?:\|([^>]*))?>")
_QUIET = logging.Logger("slack", logging.CRITICAL + 1)  # the library would log whole requests and the socket's ticket


class _OneConnection(SocketModeClient):
    """The library would connect again by itself, but for ever to a spent address if that fails, and tell nobody."""

    spent = False

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self.spent = True


class SlackApp:
    limit = 4000

    def __init__(self, settings: Slack, token: str, app_token: str, log: Callable[[str], None]) -> None:
        address = f"{settings.base_url.rstrip('/').removesuffix('/api')}/api/"
        self._web = AsyncWebClient(token, address, timeout=TIME_LIMIT, logger=_QUIET, retry_handlers=[])
        if is_loopback(webhook_host(address) or ""):
            self._web.proxy = None
        self._app_token, self._log, self._own_user = app_token, log, ""

    def size(self, text: str) -> int:
        return len(_escaped(text).encode("utf-16-le")) // 2

    async def listen(self, listener: ChatListener, tasks: TaskGroup, connected: Callable[[], None]) -> None:
        with _as_faults("bot token"):
            self._own_user = (await self._web.auth_test()).get("user_id", "")
        with _as_faults("app token"):
            address = (await self._web.apps_connections_open(app_token=self._app_token))["url"]
        socket = _OneConnection(self._app_token, _QUIET, self._web)
        socket.wss_uri, socket.proxy = address, self._web.proxy

        async def arrived(_: object, request: SocketModeRequest) -> None:
            tasks.start_soon(self._take, socket, request, listener)

        socket.socket_mode_request_listeners.append(arrived)
        try:
            with _as_faults("app token"), anyio.fail_after(TIME_LIMIT):
                await socket.connect()  # type: ignore[no-untyped-call]
            connected()
            while not socket.spent and await socket.is_connected():
                await anyio.sleep(LOOK_SECONDS)
        finally:
            with anyio.move_on_after(2, shield=True):
                await socket.disconnect()  # type: ignore[no-untyped-call]
            with anyio.move_on_after(2, shield=True):
                await socket.close()  # type: ignore[no-untyped-call]

    async def _take(self, socket: SocketModeClient, request: SocketModeRequest, listener: ChatListener) -> None:
        async def acknowledge() -> None:
            with suppress(OSError, aiohttp.ClientError):  # it comes again, and counts once
                await socket.send_socket_mode_response({"envelope_id": request.envelope_id})

        payload = request.payload
        try:
            if request.type == "slash_commands":  # never sent again, and shown as failed after three seconds
                await acknowledge()
                await listener.hear(_command(payload, request.envelope_id))
                return
            if request.type == "events_api" and (message := self._read(payload)):
                await listener.hear(message)
            elif request.type == "interactive" and payload.get("type") == "block_actions":
                listener.press(_press(payload))
        except (Refused, OSError) as fault:
            self._log(f"slack: an event was not taken, and Slack may send it again. {fault}")
            return
        except Exception:  # one event must not take the daemon down
            self._log(f"slack: an event could not be handled, and was left out.\n{traceback.format_exc()}")
        await acknowledge()

    def _read(self, payload: dict[str, Any]) -> ChatMessage | None:
        event = payload["event"]
        if event["type"] not in ("message", "app_mention") or event.get("subtype") not in _WRITTEN:
            return None
        if event.get("bot_id") or event.get("edited") or event.get("user") in (None, self._own_user):
            return None
        text = re.sub(rf"^\s*<@{re.escape(self._own_user)}(\|[^>]*)?>[\s,:]*(?=\S)", "", event.get("text") or "")
        place = _place(event["channel"], payload.get("team_id"), event.get("thread_ts"))
        return ChatMessage(place, event["ts"], event["user"], _as_typed(text), bool(event.get("files")), event["ts"])

    async def send(self, place: Envelope, text: str, question: str | None) -> str:
        with _as_faults("bot token"):
            sent = await self._web.chat_postMessage(
                channel=str(place.peer_id),
                thread_ts=str(place.thread_id) if place.thread_id else None,
                text=_escaped(text),
                blocks=[_verbatim(text), _buttons(question)] if question else None,
                mrkdwn=False,
                parse="none",
                link_names=False,
                unfurl_links=False,
                unfurl_media=False,
            )
        return str(sent.get("ts", ""))

    async def rewrite(self, place: Envelope, message_id: str, text: str) -> None:
        with _as_faults("bot token"):
            await self._web.chat_update(
                channel=str(place.peer_id),
                ts=message_id,
                text=_escaped(text),
                blocks=[_verbatim(text)],
                parse="none",
                link_names=False,
            )

    async def close(self) -> None:
        """Each request has a connection of its own."""


def _place(room: str, team: str | None, thread: str | None = None) -> Envelope:
    """By the id alone: a mention and a command do not say what kind of room theirs is."""
    return Envelope("slack", "direct" if room.startswith("D") else "group", room, team, thread)


def _command(payload: dict[str, Any], envelope_id: str) -> ChatMessage:
    place, text = _place(payload["channel_id"], payload.get("team_id")), payload["command"]
    text += f" {_as_typed(payload.get('text') or '')}"
    return ChatMessage(place, payload.get("trigger_id") or envelope_id, payload["user_id"], text.strip())


def _press(payload: dict[str, Any]) -> ButtonPress:
    user, value = payload["user"], payload["actions"][0].get("value", "")
    room = (payload.get("channel") or {}).get("id") or payload["container"]["channel_id"]
    return ButtonPress("slack", room, user["id"], user.get("username") or user["id"], value)


def _escaped(text: str) -> str:
    """Every mention and every labelled link needs a `<`."""
    return html.escape(text, quote=False)


def _as_typed(text: str) -> str:
    def link(found: re.Match[str]) -> str:
        address, label = found.groups()
        return address if not label else label if address.endswith(label) else f"{label} ({address})"

    return _LINK.sub(link, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _verbatim(text: str) -> dict[str, Any]:
    code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [code]}


def _buttons(question: str) -> dict[str, Any]:
    row = [
        {"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": verdict}
        | {"value": f"{verdict}:{question}"}
        for verdict, label in BUTTONS.items()
    ]
    return {"type": "actions", "elements": row}


@contextmanager
def _as_faults(token: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as fault:
        response = fault.response  # aiohttp's own, if the body was no JSON
        data, status = getattr(response, "data", None), getattr(response, "status_code", None) or response.status
        code = data.get("error") if isinstance(data, dict) else None
        if code in _OF_THE_TOKEN or code == "not_allowed_token_type":
            cure = "Check it and its scopes, then restart the daemon."
            raise ServiceFault(f"The {token} was rejected ({code}). {cure}") from None
        asked = str(response.headers.get("Retry-After") or response.headers.get("retry-after") or "")
        final = bool(code) and code not in _PASSING and status != 429 and status < 500
        raise ServiceFault(
            f"It answered {code or f'HTTP {status}'}.", int(asked) if asked.isdecimal() else 0, final
        ) from None
    except TimeoutError:
        raise ServiceFault(f"It did not answer within {TIME_LIMIT} s.") from None
    except (aiohttp.ClientError, SlackClientError, OSError) as fault:
        raise ServiceFault(f"It cannot be reached: {fault or type(fault).__name__}") from None
