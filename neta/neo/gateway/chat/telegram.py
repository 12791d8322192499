"""Telegram, by long polling."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import anyio
from anyio.abc import TaskGroup
from telegram import (
    Bot,
    CallbackQuery,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    Message,
    MessageEntity,
    Update,
    error,
)
from telegram.request import HTTPXRequest
from telegram.warnings import PTBUserWarning

from neta.neo.config.model import Telegram
from neta.neo.config.routing import Envelope, webhook_host
from neta.neo.gateway.access import is_loopback
from neta.neo.gateway.chat.service import BUTTONS, TIME_LIMIT, ButtonPress, ChatListener, ChatMessage, ServiceFault

POLL_SECONDS = 25
REST_SECONDS = 0.2  # after a poll that brought nothing new, in case the server does not hold polls open
_MENTION = re.compile(r"@\w+")
_COMMAND = re.compile(r"(/\w+)@(\w+)")


class TelegramBot:
    limit = 4096

    def __init__(self, settings: Telegram, token: str, log: Callable[[str], None]) -> None:
        warnings.filterwarnings("ignore", category=PTBUserWarning)  # advice on the library's API, for programmers
        self._request = HTTPXRequest(
            read_timeout=TIME_LIMIT,
            write_timeout=TIME_LIMIT,
            connect_timeout=TIME_LIMIT,
            pool_timeout=TIME_LIMIT,
            httpx_kwargs={"trust_env": not is_loopback(webhook_host(settings.base_url) or "")},
        )
        address = f"{settings.base_url.rstrip('/')}/bot"
        self._bot = Bot(token, base_url=address, request=self._request, get_updates_request=self._request)
        self._log, self._offset = log, 0

    def size(self, text: str) -> int:
        return len(text.encode("utf-16-le")) // 2

    async def listen(self, listener: ChatListener, tasks: TaskGroup, connected: Callable[[], None]) -> None:
        with _as_faults():
            await self._bot.get_me()
        seconds = 0  # the first poll returns at once, and so shows that polling works
        while True:
            updates, before = await self._poll(seconds), self._offset
            connected()
            for update in updates:
                await self._take(update, listener, tasks)
                self._offset = update["update_id"] + 1  # the next poll acknowledges it
            if self._offset == before:
                await anyio.sleep(REST_SECONDS)
            seconds = POLL_SECONDS

    async def _poll(self, seconds: int) -> list[dict[str, Any]]:
        """Unparsed, so that one update which the library cannot read does not hold up all the rest."""
        wanted = {"offset": self._offset, "timeout": seconds, "allowed_updates": ["message", "callback_query"]}
        with _as_faults():
            return list(await self._bot.do_api_request("getUpdates", wanted, read_timeout=seconds + TIME_LIMIT))

    async def _take(self, data: dict[str, Any], listener: ChatListener, tasks: TaskGroup) -> None:
        try:
            update = Update.de_json(data, self._bot)
        except (TypeError, KeyError, ValueError) as fault:
            self._log(f"telegram: update {data['update_id']} cannot be read ({fault}). Upgrade python-telegram-bot.")
            return
        if (query := update.callback_query) and query.message:
            user = query.from_user
            press = ButtonPress("telegram", str(query.message.chat.id), str(user.id), user.full_name, query.data or "")
            tasks.start_soon(_end_spinner, query, listener.press(press))
        elif update.message and (message := self._read(update.message)):
            await listener.hear(message)

    def _read(self, message: Message) -> ChatMessage | None:
        text, attached = message.text or message.caption or "", bool(message.effective_attachment)
        if not (message.from_user and (text or attached)):
            return None
        if command := _COMMAND.match(text):
            if command[2].lower() != self._bot.username.lower():
                return None
            text = command[1] + text[command.end() :]
        text = re.sub(rf"(?i)^@{re.escape(self._bot.username)}\b[\s,:]*(?=\S)", "", text)
        thread = message.message_thread_id if message.is_topic_message else None  # a plain reply has one too
        private = message.chat.type == "private"
        place = Envelope("telegram", "direct" if private else "group", message.chat.id, self._bot.id, thread)
        return ChatMessage(place, str(message.message_id), str(message.from_user.id), text, attached)

    async def send(self, place: Envelope, text: str, question: str | None) -> str:
        row = [InlineKeyboardButton(label, callback_data=f"{verdict}:{question}") for verdict, label in BUTTONS.items()]
        options: dict[str, Any] = _as_text(text) | {
            "message_thread_id": int(place.thread_id) if place.thread_id else None,
            "reply_markup": InlineKeyboardMarkup([row]) if question else None,
        }
        with _as_faults():
            try:
                sent = await self._bot.send_message(int(str(place.peer_id)), **options)
            except error.ChatMigrated as moved:
                sent = await self._bot.send_message(moved.new_chat_id, **options)
        return str(sent.message_id)

    async def rewrite(self, place: Envelope, message_id: str, text: str) -> None:
        with _as_faults():
            await self._bot.edit_message_text(chat_id=place.peer_id, message_id=int(message_id), **_as_text(text))

    async def close(self) -> None:
        await self._request.shutdown()


def _as_text(text: str) -> dict[str, Any]:
    """Telegram finds @names even in plain text, but not in code. Marking them so changes no character."""
    names = [MessageEntity(MessageEntity.CODE, found.start(), len(found[0])) for found in _MENTION.finditer(text)]
    if len(names) > 50:  # it heeds only so many entities
        names = [MessageEntity(MessageEntity.PRE, 0, len(text))]
    entities = MessageEntity.adjust_message_entities_to_utf_16(text, names)
    return {"text": text, "entities": entities or None, "disable_web_page_preview": True}


async def _end_spinner(query: CallbackQuery, word: str) -> None:
    with suppress(Exception):  # the press has counted, and the spinner ends by itself
        await query.answer(word or None)


@contextmanager
def _as_faults() -> Iterator[None]:
    try:
        yield
    except error.RetryAfter as fault:
        wait = fault.retry_after.total_seconds() if isinstance(fault.retry_after, timedelta) else fault.retry_after
        raise ServiceFault(f"Its rate limit was reached, for {wait:g} s.", wait) from None
    except (error.InvalidToken, error.EndPointNotFound):
        raise ServiceFault("The token was rejected. Check it and base_url, then restart the daemon.") from None
    except error.Conflict:
        raise ServiceFault(
            "Another program polls this bot, or it has a webhook. End that, or use another bot."
        ) from None
    except error.TelegramError as fault:
        raise ServiceFault(f"{fault}", final=isinstance(fault, error.BadRequest | error.Forbidden)) from None
