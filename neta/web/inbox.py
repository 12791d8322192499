"""All of this machine's sessions at a glance. A closed one is read again only once it has changed."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from neta.base.errors import Refused
from neta.base.home import neta_home
from neta.base.text import one_line
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.follow import last_words
from neta.store.listing import last_used
from neta.store.registry import Live, live_sessions, session_folder
from neta.store.store import FILE, Store
from neta.team.budget import Usage
from neta.team.goal import Goal
from neta.team.lifecycle import ACTIVE, State
from neta.web.needs import Dismissals, Need, in_order, needs_of
from neta.web.news import Newsroom
from neta.web.plan import Member, member_of
from neta.web.stores import open_store

TROUBLE_SECONDS = 3 * 86400  # for which a closed session's blocked and failed workers stay in the inbox
MEMBERS_SHOWN = 6


@dataclass(frozen=True)
class Glance:
    id: str
    live: bool
    used: float
    directory: str = ""
    title: str = ""
    leader: str | None = None
    leader_state: str | None = None
    leader_said: str = ""
    counts: dict[State, int] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    members: list[Member] = field(default_factory=list)  # the first of those at work
    needs: list[Need] = field(default_factory=list)
    error: str = ""

    @property
    def at_work(self) -> bool:
        """A leader in its own terminal may be, at any time."""
        return self.live and (bool(self.members) or self.leader_state in ("running", None))


def title_of(store: Store) -> str:
    goal, driven, first = store.fact(Goal), store.about().driven, store.workers.page(limit=1)
    title = goal.working_objective if goal else driven.task if driven else first[0].task if first else ""
    return one_line(title, 160) or "A session with no task yet"


def glance_at(store: Store) -> Glance:
    about, active = store.about(), store.workers.in_states(ACTIVE)
    active.sort(key=lambda worker: worker.state is State.QUEUED)
    return Glance(
        id=store.folder.name,
        live=store.live,
        used=last_used(store.folder),
        directory=about.directory,
        title=title_of(store),
        leader=about.leader,
        leader_state=render.leader_state(store),
        leader_said=one_line(last_words(store, LEADER)) if about.driven else "",
        counts=store.workers.counts(),
        usage=store.workers.usage(),
        members=[member_of(store, worker) for worker in active[:MEMBERS_SHOWN]],
        needs=needs_of(store),
    )


class Overview:
    def __init__(self, news: Newsroom) -> None:
        self._news, self._turn = news, threading.Lock()
        self._known: dict[str, tuple[object, Glance]] = {}

    def sessions(self) -> list[Glance]:
        """The latest first. One that cannot be read says why, and hides no other."""
        live, folder = {session.id: session for session in live_sessions()}, neta_home() / "sessions"
        with self._turn:
            known = {}
            for entry in list(os.scandir(folder)) if folder.is_dir() else ():
                if entry.is_dir() and not entry.name.startswith("."):
                    stamp = None if entry.name in live else (self._news.rings(entry.name), _stamp(entry.path))
                    earlier = self._known.get(entry.name)
                    same = earlier and stamp and earlier[0] == stamp
                    known[entry.name] = (
                        earlier if earlier and same else (stamp, _read(entry.name, live.get(entry.name)))
                    )
            self._known = known
        return sorted((glance for _, glance in known.values()), key=lambda glance: -glance.used)


def waiting_in(sessions: list[Glance]) -> list[Need]:
    recent = time.time() - TROUBLE_SECONDS
    needs = [n for one in sessions for n in one.needs if one.live or one.used > recent or n.kind == "held"]
    return in_order(needs, set(Dismissals.read().keys))


def _stamp(folder: str) -> list[tuple[int, int]]:
    """For what rings no bell: an older release, or a restored backup."""
    stamps = []
    for name in (FILE, f"{FILE}-wal"):
        with suppress(OSError):
            stamps.append(((found := os.stat(f"{folder}/{name}")).st_mtime_ns, found.st_size))
    return stamps


def _read(session_id: str, live: Live | None) -> Glance:
    try:
        with open_store(session_id, live is not None) as store:
            return glance_at(store)
    except Refused as fault:
        used = last_used(session_folder(session_id))
        if live:
            return Glance(session_id, True, used, live.directory, "A session that is opening")
        return Glance(session_id, False, used, title="A session that cannot be read", error=str(fault))
