"""Fetches one page. Each hop is looked up once, judged, and then sent to the very address that was judged."""

import base64
import codecs
import re
import socket
import urllib.request
from collections.abc import Awaitable, Callable

import anyio
import httpx
from msgspec import Struct

from neta import __version__
from neta.base.errors import Refused
from neta.base.files import decode
from neta.base.text import one_line
from neta.neo.base.messages import Image
from neta.neo.tools.read import IMAGE_LIMIT, image_type
from neta.neo.tools.textfile import sniff
from neta.neo.tools.web.addresses import Reach, reach

BYTE_LIMIT = 5_000_000
REDIRECTS = 5
SECONDS = 30.0  # for each hop

Permit = Callable[[httpx.URL, Reach], Awaitable[None]]  # raises Refused


class FetchedPage(Struct):
    url: str
    status: int
    text: str
    image: Image | None = None


def web_address(text: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(text) if base else httpx.URL(text.strip() if "://" in text else f"https://{text.strip()}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise Refused(f"'{one_line(text)}' is not a web address. Give one that starts with http:// or https://.")


async def fetch(url: httpx.URL, permit: Permit) -> FetchedPage:
    for _ in range(REDIRECTS + 1):
        proxy = _proxy(url)
        addresses = await _look_up(url, required=not proxy)
        await permit(url, reach(addresses))
        try:
            with anyio.fail_after(SECONDS):
                response, body = await _first_to_answer(url, [url.host] if proxy else addresses, proxy)
        except (TimeoutError, httpx.TimeoutException) as error:
            raise Refused(f"{url.host} did not answer within {SECONDS:g} s. Try later, or another page.") from error
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
            raise Refused(f"Cannot fetch {url}: {str(error) or type(error).__name__}. Check the address.") from error
        if not response.has_redirect_location:
            return await anyio.to_thread.run_sync(_page, url, response, body, abandon_on_cancel=True)
        url = web_address(response.headers["location"], url)
    raise Refused(f"Gave up after {REDIRECTS} redirects, at {url}.")


def _proxy(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = None if urllib.request.proxy_bypass(url.host) else proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


async def _look_up(url: httpx.URL, required: bool) -> list[str]:
    """Behind a proxy a name may be known only to the proxy. It then has no addresses, and counts as private."""
    try:
        found = await anyio.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        if required:
            raise Refused(f"The host {url.host} was not found. Check the address and the network.") from error
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def _first_to_answer(url: httpx.URL, hosts: list[str], proxy: str | None) -> tuple[httpx.Response, bytes]:
    for host in hosts[:-1]:
        try:
            return await _get(url, host, proxy)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            continue
    return await _get(url, hosts[-1], proxy)


async def _get(url: httpx.URL, host: str, proxy: str | None) -> tuple[httpx.Response, bytes]:
    headers = {"host": url.netloc.decode(), "user-agent": f"neo/{__version__}", "accept-encoding": "gzip"}
    extensions = {} if proxy else {"sni_hostname": url.raw_host.decode()}
    transport = httpx.AsyncHTTPTransport(proxy=proxy)
    async with (
        httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(SECONDS, connect=8)) as client,
        client.stream("GET", url.copy_with(host=host), headers=headers, extensions=extensions) as response,
    ):
        body = bytearray()
        if not response.has_redirect_location:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > BYTE_LIMIT:
                    raise Refused(f"{url} is over the limit of {BYTE_LIMIT:,} bytes. Look for a smaller page.")
        return response, bytes(body)


def _page(url: httpx.URL, response: httpx.Response, body: bytes) -> FetchedPage:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if (media_type := image_type(body)) and len(body) <= IMAGE_LIMIT:
        return FetchedPage(
            str(url), response.status_code, "An image.", Image(media_type, base64.b64encode(body).decode())
        )
    if sniff(body) is None or body.startswith(b"%PDF"):
        raise Refused(f"{url} is not text: it is {len(body):,} bytes of {kind or 'binary data'}.")
    text = _decoded(body, response.charset_encoding)
    if "html" in kind or (not kind and "<html" in text[:1000].lower()):
        from neta.neo.tools.web.readable import readable

        text = readable(text, str(url))
    return FetchedPage(str(url), response.status_code, text)


def _decoded(body: bytes, charset: str | None) -> str:
    declared = re.search(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", body[:4096], re.IGNORECASE)
    try:
        name = codecs.lookup(charset or (declared[1].decode() if declared else "utf-8")).name
        # Servers call both UTF-8 and Windows-1252 "Latin-1", and `decode` tells those apart.
        return decode(body) if re.match("utf|ascii|iso8859-1$", name) else body.decode(name, "replace")
    except (LookupError, UnicodeError):
        return decode(body)
