"""Where the daemon may listen, and whom it answers."""

import hmac
import ipaddress
import re
from collections.abc import Mapping

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.providers.keys import GATEWAY_TOKEN

SHORTEST_TOKEN = 16
_ADDRESS = re.compile(r"(?:\[(?P<bracketed>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?", re.ASCII)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listening_address(bind: str, token: str | None) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(f":{bind}" if bind.isdecimal() else bind.strip())
    if not found or not found["port"] or int(found["port"]) > 65535:
        raise Refused(f"gateway_bind is '{one_line(bind, 80)}'. Give HOST:PORT, such as 127.0.0.1:8787.")
    host = found["bracketed"] or found["host"] or "127.0.0.1"
    if token and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise Refused(
            f"{GATEWAY_TOKEN} needs at least {SHORTEST_TOKEN} ASCII characters and no space. "
            "Make one with `openssl rand -hex 24`."
        )
    if not token and not is_loopback(host):
        raise Refused(
            f"{host} is not a loopback address, so other machines could reach the gateway. "
            f"Set {GATEWAY_TOKEN} to a bearer token, or bind to 127.0.0.1."
        )
    return "127.0.0.1" if host.lower() == "localhost" else host, int(found["port"])


def objection(headers: Mapping[str, str], token: str | None) -> tuple[int, str] | None:
    """The status and the reason, if a request is to be turned away. Header names are in lower case."""
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        return 403, "Requests from web pages are refused. Send it from a program, with no Origin header."
    if token:  # no page can know it, so any Host will do: a proxy's, say
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode()):
            return None
        return 401, f"The bearer token is missing or wrong. Send `Authorization: Bearer` with {GATEWAY_TOKEN}."
    found = _ADDRESS.fullmatch(headers.get("host", "localhost"))
    if not (found and is_loopback(found["bracketed"] or found["host"])):
        return 403, f"The Host header is not a loopback name. Use 127.0.0.1 or localhost, or set {GATEWAY_TOKEN}."
    return None
