"""Which browsers may use the page. Only digests are stored, so reading the file lets nobody in."""

import hashlib
import os
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel, Field

from neta.base.errors import Refused
from neta.base.home import neta_home
from neta.base.text import one_line
from neta.confine.ancestry import started_by_agent
from neta.launch.owner import refuse_workers
from neta.store.page import ring
from neta.web.saved import PageFile

LINK_SECONDS = 15 * 60
UNUSED_SECONDS = 90 * 86400
SEEN_EVERY_SECONDS = 3600
LINKS_KEPT = 20
_PROGRAMS = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "Chrom": "Chrome", "CriOS": "Chrome"}
_SYSTEMS = ("iPhone", "iPad", "Android", "Mac", "Windows", "Linux")


class PairedBrowser(BaseModel):
    id: str
    name: str
    cookie: str
    key: str
    paired_at: float
    seen_at: float

    def has_key(self, key: str) -> bool:
        return secrets.compare_digest(self.key, _digest(key))


class Pairings(PageFile):
    name = "pairings.json"
    if_deleted = "every browser must be paired again"

    # Browsers share cookies among a host's ports, so two homes must not use one name.
    cookie_name: str = Field(default_factory=lambda: f"neta_{secrets.token_hex(4)}")
    links: dict[str, float] = Field(default_factory=dict)  # when each expires
    browsers: list[PairedBrowser] = Field(default_factory=list)

    @property
    def current(self) -> list[PairedBrowser]:
        return [browser for browser in self.browsers if browser.seen_at > time.time() - UNUSED_SECONDS]


class Credentials(NamedTuple):
    """Any server on the same host is sent the cookie. Only the page's own origin can read the key, which acts."""

    cookie_name: str
    cookie: str
    key: str


def refuse_agents() -> None:
    refuse_workers("use the page")
    if started_by_agent(os.getpid(), neta_home() / "sessions"):
        raise Refused("Only the user can pair a browser, and this runs under an agent. Use a terminal of your own.")


def new_token() -> str:
    token, now = secrets.token_urlsafe(24), time.time()
    with Pairings.editing() as pairings:
        valid = [link for link in pairings.links.items() if link[1] > now]
        pairings.links = dict([*valid, (_digest(token), now + LINK_SECONDS)][-LINKS_KEPT:])
    return token


def pair(token: str, user_agent: str, replacing: PairedBrowser | None) -> Credentials | None:
    """None if the token is unknown, used or too old."""
    if _digest(token) not in Pairings.read().links:  # a stranger's guess writes nothing
        return None
    cookie, key, now = secrets.token_urlsafe(32), secrets.token_urlsafe(32), time.time()
    with Pairings.editing() as pairings:
        if pairings.links.pop(_digest(token), 0) < now:
            return None
        browser = PairedBrowser(
            id=secrets.token_hex(3),
            name=_name_of(user_agent),
            cookie=_digest(cookie),
            key=_digest(key),
            paired_at=now,
            seen_at=now,
        )
        pairings.browsers = [*(b for b in pairings.current if not replacing or b.id != replacing.id), browser]
    ring()
    return Credentials(pairings.cookie_name, cookie, key)


def recognize(cookies: dict[str, str]) -> PairedBrowser | None:
    pairings = Pairings.read()
    given = _digest(cookies.get(pairings.cookie_name, ""))
    found = next((browser for browser in pairings.current if secrets.compare_digest(browser.cookie, given)), None)
    if found and found.seen_at < time.time() - SEEN_EVERY_SECONDS:
        with suppress(Refused, OSError), Pairings.editing() as stored:  # a full disk must not lock the person out
            for browser in stored.browsers:
                browser.seen_at = time.time() if browser.id == found.id else browser.seen_at
    return found


def revoke(browser_id: str) -> int:
    """`all` also ends the links that are yet to be used. Returns how many browsers were revoked."""
    with Pairings.editing() as pairings:
        before = pairings.current
        pairings.browsers = [browser for browser in before if browser_id not in (browser.id, "all")]
        if browser_id == "all":
            pairings.links = {}
        elif pairings.browsers == before:
            raise Refused(f"No paired browser has the id '{one_line(browser_id, 40)}'. `neta web --paired` lists them.")
    ring()
    return len(before) - len(pairings.browsers)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _name_of(user_agent: str) -> str:
    programs = {**_PROGRAMS, "Safari": "Safari"}  # last, as nearly all claim to be that too
    program = next((name for mark, name in programs.items() if mark in user_agent), "A browser")
    return " on ".join([program, *[system for system in _SYSTEMS if system in user_agent][:1]])
