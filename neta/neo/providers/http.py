"""The one module that speaks HTTP to providers."""

import json
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

import anyio

from neta import __version__
from neta.base.text import one_line
from neta.neo.base.schema import Json
from neta.neo.providers.errors import ProviderError, from_response

# httpx loads its own command line, and rich with it, unless that import fails: a quarter of Neo's start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

REPLY_LIMIT = 64 << 20
CONNECT_SECONDS = 15
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Http:
    """Keeps connections open between requests. Redirects are not followed: they would carry the key elsewhere."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, bool], httpx.AsyncClient] = {}

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            for client in self._clients.values():
                await client.aclose()

    async def fetch(self, url: str, headers: Mapping[str, str], body: Json | None = None, seconds: float = 30) -> Any:
        """GET, or POST `body`; the reply as JSON."""
        content = None if body is None else json.dumps(body).encode()
        with anyio.move_on_after(seconds):
            async with self._open(url, headers, content, seconds) as response:
                return _decoded(b"".join([chunk async for chunk in _chunks(response)]))
        raise ProviderError("network", f"{_host(url)} did not answer within {seconds:g} s. Try again.", retry=True)

    async def events(self, url: str, headers: Mapping[str, str], body: bytes, seconds: float) -> AsyncGenerator[Json]:
        """POST, and yield each object of the reply: server-sent events, JSON lines, or one whole document."""
        frames = Frames()
        async with self._open(url, headers, body, seconds) as response:
            async for chunk in _chunks(response):
                for event in frames.feed(chunk):
                    yield event
        for event in frames.finish():
            yield event

    @asynccontextmanager
    async def _open(
        self, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> AsyncIterator[httpx.Response]:
        if body is not None:
            headers = {"content-type": "application/json", **headers}
        timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
        with _translated(url, seconds):
            method = "GET" if body is None else "POST"
            async with self._client(url).stream(method, url, content=body, headers=headers, timeout=timeout) as reply:
                if reply.status_code >= 300:
                    said = b"".join([chunk async for chunk in _chunks(reply)])
                    raise from_response(reply.status_code, reply.headers, said[:100_000])
                yield reply

    def _client(self, url: str) -> httpx.AsyncClient:
        parts = urlsplit(url)
        secure, local = parts.scheme == "https", parts.hostname in _LOOPBACK
        if (secure, local) not in self._clients:
            # Loading the certificates is slow, and a client for plain local HTTP never meets one.
            verify = httpx.create_ssl_context() if secure or not local else False
            self._clients[secure, local] = httpx.AsyncClient(
                verify=verify, trust_env=not local, headers={"user-agent": f"neo/{__version__}"}
            )
        return self._clients[secure, local]


class Frames:
    """Splits a reply's bytes into JSON objects, wherever the network happened to cut them."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []  # the lines of one event, or of one document, that are not yet whole

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            line = bytes(self._line + piece).strip().removeprefix(b"\xef\xbb\xbf")
            self._line.clear()
            if line and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                yield from self._take(line.removeprefix(b"data:").strip())
            elif not line:
                yield from self._flush()
        self._line += rest

    def finish(self) -> Iterator[Json]:
        return self.feed(b"\n\n")

    def _take(self, data: bytes) -> Iterator[Json]:
        if data in (b"[DONE]", b""):
            return
        if not self._data:
            try:
                event = json.loads(data)
            except ValueError:
                pass  # the rest may be on the next line
            else:
                if isinstance(event, dict):
                    yield event
                return
        self._data.append(data)

    def _flush(self) -> Iterator[Json]:
        if self._data:
            data, self._data = b"\n".join(self._data), []
            if isinstance(event := _decoded(data), dict):
                yield event


def _decoded(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        shown = one_line(data.decode("utf-8", "replace"), 120)
        if data.lstrip().startswith(b"{"):
            raise ProviderError("network", f"The reply broke off or is garbled: {shown}", retry=True) from error
        raise ProviderError("invalid_request", f"The reply is not JSON: {shown} Check base_url.") from error


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > REPLY_LIMIT:
            raise ProviderError("server_error", f"The reply is over the limit of {REPLY_LIMIT >> 20} MB.")
        yield chunk


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2]


@contextmanager
def _translated(url: str, seconds: float) -> Iterator[None]:
    host = _host(url)
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        message = f"Cannot connect to {host} ({error or 'timed out'}). Check that it is running, and base_url."
        raise ProviderError("network", message, retry=True) from error
    except httpx.TimeoutException as error:
        message = f"{host} sent nothing for {seconds:g} s. If it is only slow, raise request_timeout_seconds."
        raise ProviderError("network", message, retry=True) from error
    except (httpx.LocalProtocolError, UnicodeEncodeError) as error:
        # Their own text would quote the header, and the key in it.
        raise ProviderError("auth", "The API key has a character that HTTP cannot carry. Copy it again.") from error
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError, ImportError) as error:
        raise ProviderError("invalid_request", f"Cannot use {host}: {error}. Check base_url and the proxy.") from error
    except (httpx.HTTPError, OSError) as error:
        raise ProviderError("network", f"The connection to {host} broke: {error!r}.", retry=True) from error
