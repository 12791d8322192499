"""The figures of one repository, read from its stored sessions. Nothing is migrated or written."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from neta.repo.layout import Layout, find_layout
from neta.store import registry
from neta.store.database import Database, StoreFault, open_to_read
from neta.store.store import FILE
from neta.team.staffing import Staffing
from neta.team.track_record import Tally, tally
from neta.team.worker import Worker

_UNDONE = "id IN (SELECT worker FROM changes WHERE state = 'undone')"
_UNDONE_IN_FORMAT_1 = "nullif(json_extract(record, '$.undone'), 0) = (SELECT count(after) FROM spans WHERE worker = id)"


@dataclass(frozen=True)
class SetAside:
    backend: str
    until: float
    session: str


@dataclass
class Stats:
    rows: list[Tally] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    sessions: int = 0
    unreadable: list[str] = field(default_factory=list)  # sessions that may be this repository's

    def json(self) -> dict[str, Any]:
        return {
            "rows": [asdict(row) for row in self.rows],
            "setAside": [asdict(entry) for entry in self.set_aside],
            "sessions": self.sessions,
            "unreadable": self.unreadable,
        }


def repository_stats(
    layout: Layout, now: float, sessions: Iterable[str] | None = None, enough_writers: int | None = None
) -> Stats:
    """Over every stored session, or over `sessions` in their order until `enough_writers` have been read."""
    stats, live = Stats(), {session.id for session in registry.live_sessions()}
    writers: list[tuple[Worker, bool]] = []
    aside: dict[str, SetAside] = {}
    belongs = cache(lambda directory: _same_repository(Path(directory), layout))
    for session in registry.stored_sessions() if sessions is None else sessions:
        room = -1 if enough_writers is None else enough_writers - len(writers)
        if not room:
            break
        try:
            with closing(open_to_read(registry.session_folder(session) / FILE, as_it_is=True)) as db:
                facts = dict(db.run("SELECT key, value FROM facts WHERE key IN ('about', 'staffing')"))
                if not belongs(json.loads(facts["about"])["directory"]):
                    continue
                staffing = Staffing.model_validate_json(facts.get("staffing", "{}"))
                writers += [pair for pair in _writers(db, room) if not (session in live and pair[0].active)]
        except (StoreFault, ValueError, KeyError):
            stats.unreadable += [] if session in live else [session]  # a live one may still be opening
            continue
        stats.sessions += 1
        for backend, until in staffing.set_aside.items():
            if until > (aside[backend].until if backend in aside else now):
                aside[backend] = SetAside(backend, until, session)
    stats.rows, stats.set_aside = tally(writers), [aside[backend] for backend in sorted(aside)]
    return stats


def _same_repository(directory: Path, layout: Layout) -> bool:
    """Its linked worktrees are, and a repository that lies inside it is not."""
    return find_layout(directory).common_dir == layout.common_dir and (
        layout.common_dir is not None or directory.is_relative_to(layout.root)
    )


def _writers(db: Database, limit: int) -> list[tuple[Worker, bool]]:
    """The latest of those that an agent worked on."""
    undone = _UNDONE_IN_FORMAT_1 if db.run("PRAGMA user_version") == [(1,)] else _UNDONE
    sql = f"SELECT json_set(record, '$.state', state), {undone} FROM workers WHERE id LIKE 'rw%' ORDER BY number DESC"
    found = ((Worker.model_validate_json(record), bool(gone)) for record, gone in db.run(f"{sql} LIMIT ?", limit))
    return [(worker, gone) for worker, gone in found if worker.conversation or worker.earlier_tiers]
