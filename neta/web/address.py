"""Where the page listens, and by which names it may be reached."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.store.page import ADDRESS
from neta.web.saved import PageFile

USUAL_PORT = 6382
LOOPBACK = "127.0.0.1"
_EVERY_ADDRESS = ("0.0.0.0", "::")


class LastAddress(PageFile):
    name = ADDRESS
    if_deleted = "nothing is lost"

    url: str = ""
    host: str = ""
    port: int = 0


@dataclass(frozen=True)
class PageAddress:
    host: str
    port: int
    public: str | None  # the origin of a tunnel or a proxy in front

    @property
    def url(self) -> str:
        host = _outward_address() if self.host in _EVERY_ADDRESS else self.host
        return self.public or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def in_the_clear(self) -> bool:
        public = urlsplit(self.public or "")
        return not _is_loopback(self.host) or (public.scheme == "http" and not _is_loopback(public.hostname or ""))

    def is_ours(self, host_header: str) -> bool:
        """A name that we were not given may be a stranger's, pointed at this machine. A tunnel may change the port."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if not name or set(host_header) & set("@/?#"):
            return False
        if self.host in _EVERY_ADDRESS and (_as_address(name) or name == socket.gethostname().lower()):
            return True
        return _is_loopback(name) or name in (self.host.lower(), urlsplit(self.public or "").hostname)

    def is_own_origin(self, origin: str, host_header: str) -> bool:
        behind_tls = bool(self.public and self.public == f"https://{host_header}")
        return origin == self.public or (origin == f"http://{host_header}" and not behind_tls)


def origin_of(url: str) -> str:
    """As a browser writes it."""
    try:
        parts = urlsplit(url.strip())
        host, port, bare = (
            parts.hostname or "",
            parts.port,
            not (parts.path.strip("/") or parts.query or parts.fragment),
        )
        if parts.scheme in ("http", "https") and host and host.isascii() and bare and "@" not in parts.netloc:
            usual = port in (None, 443 if parts.scheme == "https" else 80)
            return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{'' if usual else f':{port}'}"
    except ValueError:
        pass
    raise Refused(f"--public-url must be like https://box.example.net, with no path. '{one_line(url, 80)}' is not.")


def listen(host: str, port: int | None) -> socket.socket:
    """With no port given, one that it has had before, since a browser keeps its key and its drafts by port."""
    *others, last = [port] if port is not None else [USUAL_PORT, LastAddress.read().port, 0]
    for candidate in others:
        try:
            return _listen_at(host, candidate)
        except Refused:
            continue
    return _listen_at(host, last)


def _listen_at(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "there is no such host"
        raise Refused(
            f"Cannot listen on {one_line(host)}:{port}: {reason}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited by each connection
    return listener


def _as_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _as_address(name)) and address.is_loopback)


def _outward_address() -> str:
    found = (each.address for link in psutil.net_if_addrs().values() for each in link if each.family == socket.AF_INET)
    return next((address for address in found if not _is_loopback(address)), LOOPBACK)
