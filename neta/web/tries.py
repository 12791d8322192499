"""The screens that compare: a group of attempts side by side, and how writers have fared in a repository."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from neta.base.errors import Refused
from neta.base.text import visible
from neta.hub.changes.record import Record
from neta.repo.diff import between
from neta.repo.git import require_git
from neta.repo.layout import find_layout
from neta.store.stats import repository_stats
from neta.web.change import ChangeSight
from neta.web.plan import Member, member_of
from neta.web.rendering import screen
from neta.web.repositories import known_repositories
from neta.web.screens import surroundings
from neta.web.stores import NothingThere, store_of, worker_of

LINES_SHOWN, CHARACTERS_SHOWN = 400, 40_000  # of one attempt's diff; a longer one is left to its own screen


@dataclass
class AttemptColumn:
    member: Member
    sight: ChangeSight | None = None
    diff: str = ""


def attempts(request: Request) -> Response:
    with store_of(request.path_params["session"]) as store:
        worker = worker_of(store, request.path_params["worker"])
        if worker.attempt is None:
            raise NothingThere(f"{worker.id} is not one of several attempts.")
        around, member = surroundings(store), member_of(store, worker)
        columns = [AttemptColumn(member_of(store, store.workers.get(each))) for each in worker.attempt.group]
        records = [Record.read(store, column.member.worker) for column in columns]
    for column, record in zip(columns, records, strict=True):
        if record and not record.worker.active:
            with suppress(Refused):  # its own screen says why
                column.sight = sight = request.app.state.sights.of(record, "", fresh=False)
                lines = sum((file.added or 0) + (file.removed or 0) for file in sight.files)
                if record.change.base and sight.commit and lines <= LINES_SHOWN:
                    column.diff = _diff(record.directory, record.change.base, sight.commit)
    return screen(request, "attempts.html", **around, member=member, columns=columns)


@lru_cache(maxsize=64)
def _diff(directory: Path, base: str, tip: str) -> str:
    with closing(between(require_git(directory), base, tip)) as long:
        text = "".join(long).removesuffix("\n") if long.size <= CHARACTERS_SHOWN * 4 else ""
    lines = (line for line in text.split("\n") if not line.startswith(("diff --git ", "index ")))
    return visible("\n".join(lines)) if len(text) <= CHARACTERS_SHOWN else ""


def stats(request: Request) -> Response:
    state = request.app.state
    repositories = known_repositories(state.inbox.sessions(), state.started_in)
    chosen = next((each for each in repositories if each.key == request.query_params.get("in")), None)
    chosen = chosen or next(iter(repositories), None)
    found = chosen and repository_stats(find_layout(Path(chosen.directory)), time.time())
    return screen(request, "stats.html", repositories=repositories, chosen=chosen, found=found)
