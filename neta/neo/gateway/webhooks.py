"""Posts each reply to its binding's webhook: in order within a session, and at least once."""

from collections.abc import Callable
from functools import cache
from ssl import SSLContext

import anyio
import httpx
from anyio.abc import TaskGroup

from neta import __version__
from neta.base.text import count, one_line
from neta.neo.config.model import Gateway
from neta.neo.config.routing import binding_for, webhook_host
from neta.neo.gateway.access import is_loopback
from neta.neo.gateway.records import GatewayStore, RoomMessage
from neta.neo.gateway.session_tasks import SessionTasks

BACKOFF_SECONDS = (0.5, 1, 2, 5, 15, 60, 300, 900)  # one for each retry
TIME_LIMIT = 15
SIDE_BY_SIDE = 16
NO_ANSWER = "Neo could not answer this message."


class Webhooks:
    def __init__(self, tasks: TaskGroup, gateway: Gateway, records: GatewayStore, log: Callable[[str], None]) -> None:
        self._gateway, self._records, self._log = gateway, records, log
        self._room = anyio.Semaphore(SIDE_BY_SIDE)
        self.wake = SessionTasks(tasks, self._step, log).wake
        for session in records.undelivered_sessions():
            self.wake(session)

    def address(self, message: RoomMessage) -> str | None:
        """From the config and never from the records, so that a webhook which was taken out gets nothing more."""
        binding = binding_for(self._gateway, message.envelope)
        return binding.webhook if binding else None

    async def _step(self, session: str) -> bool:
        message = self._records.next_undelivered(session)
        if message is None:
            return False
        async with self._room:
            message.delivery_error, wait = await self._post(message)
        message.delivery_attempts += 1
        retry = wait is not None and message.delivery_attempts <= len(BACKOFF_SECONDS)
        message.delivery = "pending" if retry else "failed" if message.delivery_error else "delivered"
        self._records.save(message)
        if retry:
            await anyio.sleep(min(max(wait or 0, BACKOFF_SECONDS[message.delivery_attempts - 1]), BACKOFF_SECONDS[-1]))
        elif message.delivery_error:
            attempts = count(message.delivery_attempts, "attempt")
            self._log(f"{session} message {message.number}: not delivered after {attempts}. {message.delivery_error}")
        return True

    async def _post(self, message: RoomMessage) -> tuple[str | None, float | None]:
        """What went wrong, if anything; and the least wait before a retry, if one could help."""
        url = self.address(message)
        if not url:
            return "Its binding no longer has a webhook.", None
        host = webhook_host(url) or ""
        body = self._records.place_of(message) | message.as_json()
        del body["webhook"]
        body["text"] = message.reply if message.state == "done" and message.reply else NO_ANSWER
        headers = {"Idempotency-Key": f"{message.session}-{message.number}", "User-Agent": f"neo/{__version__}"}
        try:
            with anyio.fail_after(TIME_LIMIT):
                async with (
                    httpx.AsyncClient(verify=_certificates(), trust_env=not is_loopback(host), timeout=None) as client,
                    client.stream("POST", url, json=body, headers=headers) as response,
                ):
                    status, asked = response.status_code, response.headers.get("retry-after", "")
        except TimeoutError:
            return f"{host} did not answer within {TIME_LIMIT} s.", 0
        except httpx.HTTPError as error:
            return f"Cannot reach {host}: {one_line(str(error)) or type(error).__name__}.", 0
        except (httpx.InvalidURL, ValueError, ImportError) as error:  # the last two: a proxy setting
            return f"Cannot post to {host} ({type(error).__name__}). Check the webhook and the proxy variables.", None
        if 200 <= status < 300:
            return None, None
        wait = float(asked) if asked.isdecimal() else 0
        return f"{host} answered HTTP {status}.", wait if status in (408, 425, 429) or status >= 500 else None


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()
