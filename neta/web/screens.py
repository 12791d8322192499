"""What each address shows. None of these changes anything."""

import re
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.status import warnings
from neta.launch.driving import driven_backend
from neta.store.store import Store
from neta.store.transcripts import HAPPENINGS
from neta.team.goal import Goal
from neta.web import plan
from neta.web.inbox import glance_at, title_of, waiting_in
from neta.web.needs import Dismissals, in_order, needs_of
from neta.web.pairing import Pairings
from neta.web.rendering import screen
from neta.web.repositories import known_repositories
from neta.web.stores import NothingThere, store_of, worker_of
from neta.web.transcript import excerpt

NEEDS_SHOWN, DONE_SHOWN, HAPPENINGS_SHOWN = 30, 20, 60


def number_in(request: Request, name: str) -> int | None:
    if (given := request.query_params.get(name)) is None:
        return None
    if not re.fullmatch("[0-9]{1,15}", given):
        raise NothingThere(f"In this address, {name} must be a number.")
    return int(given)


def inbox(request: Request) -> Response:
    sessions = request.app.state.inbox.sessions()
    return screen(
        request,
        "inbox.html",
        sessions={session.id: session for session in sessions},
        needs=waiting_in(sessions),
        at_work=sorted((session for session in sessions if session.at_work), key=lambda session: session.directory),
        done=sorted((session for session in sessions if not session.at_work), key=lambda session: not session.live),
        needs_shown=number_in(request, "needs") or NEEDS_SHOWN,
        done_shown=number_in(request, "done") or DONE_SHOWN,
    )


def surroundings(store: Store) -> dict[str, Any]:
    """What every screen of a session has."""
    return {"about": store.about(), "session": store.folder.name, "live": store.live, "title": title_of(store)}


def _conversation(request: Request, store: Store, stream: str) -> dict[str, Any]:
    return {
        "who": stream,
        "excerpt": excerpt(store.transcripts, stream, number_in(request, "from"), number_in(request, "before")),
        "pending": store.workers.messages(stream),
        "leader_state": render.leader_state(store),
    }


def session(request: Request) -> Response:
    with store_of(request.path_params["session"]) as store:
        members = plan.members_of(store, everyone="all" in request.query_params)
        return screen(
            request,
            "session.html",
            **surroundings(store),
            **_conversation(request, store, LEADER),
            glance=(glance := glance_at(store)),
            needs=in_order(glance.needs, set(Dismissals.read().keys)),
            needs_shown=number_in(request, "needs") or NEEDS_SHOWN,
            goal=store.fact(Goal),
            slot=store.slot(),
            notes=store.notes.open(),
            warnings=warnings(store.about()),
            members=members,
            graph=plan.draw(members),
            bars=plan.timeline(members),
            happenings=store.transcripts.last(HAPPENINGS, HAPPENINGS_SHOWN),
        )


def worker(request: Request) -> Response:
    who = request.path_params["worker"]
    with store_of(request.path_params["session"]) as store:
        member = None if who == LEADER else plan.member_of(store, worker_of(store, who))
        return screen(
            request,
            "worker.html",
            **surroundings(store),
            **_conversation(request, store, who),
            member=member,
            questions=[need for need in needs_of(store) if need.question and need.who == who],
            seen=[*render.check_lines(member.worker, member.change), *member.worker.findings] if member else [],
        )


def new_task(request: Request) -> Response:
    state = request.app.state
    repositories = known_repositories(state.inbox.sessions(), state.started_in)
    free_first = sorted(repositories, key=lambda each: each.live is not None)
    chosen = next((each for each in repositories if each.key == request.query_params.get("in")), None)
    chosen = chosen or next(iter(free_first), None)
    choices: dict[str, Any] = {"leaders": [], "usual": None, "always_held": False, "can_hold": False, "problem": ""}
    try:
        if chosen and not chosen.live:
            project = Project.at(Path(chosen.directory))
            choices["leaders"] = project.backends.installed()
            choices["always_held"] = project.settings.writers.land == "hold"
            choices["can_hold"] = project.layout.git_dir is not None
            choices["usual"] = driven_backend(project, None).name
    except Refused as refusal:
        choices["problem"] = str(refusal)
    return screen(request, "new.html", repositories=repositories, chosen=chosen, **choices)


def browsers(request: Request) -> Response:
    return screen(request, "browsers.html", browsers=Pairings.read().current)


def pairing(request: Request) -> Response:
    return screen(request, "pair.html")
