"""neta_delegate: check a whole batch, staff it, and queue it."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.base.tiers import TIERS, tier_named
from neta.confine.denylist import denied_prefix
from neta.hub import render
from neta.hub.changes.choice import with_choices
from neta.hub.operations.kinds import Arguments, Call, Hub, Operation, Remark, Reply, Text, Word
from neta.hub.operations.steer import refuse_over_cap
from neta.hub.running.checks import refuse_denied
from neta.hub.running.controls import Ending
from neta.hub.session import Session
from neta.settings.load import place_named
from neta.settings.model import HERE
from neta.settings.validation import listed
from neta.store.records import Kind
from neta.store.transcripts import room_stream
from neta.team.attempts import ATTEMPTS_LIMIT, Attempt
from neta.team.budget import Budget
from neta.team.dependencies import find_cycle
from neta.team.lifecycle import Event
from neta.team.staffing import Pool, Staffing, assign, spread
from neta.team.worker import NAME_LIMIT, Review, Worker

BATCH_LIMIT = 200
ACTIVE_LIMIT = 2000
_LIKE_AN_ID = re.compile(r"(r[ow]|bg)\d+", re.IGNORECASE)


Tier = Annotated[str, AfterValidator(tier_named)]


class ReviewOrder(Arguments):
    role: Word = "reviewer"
    tier: Tier | None = None
    backend: Word = ""
    rounds: int = Field(3, ge=1, le=20)


def _switched(value: object) -> object:
    return {} if value is True else None if value is False else value


class AttemptOrder(Arguments):
    tier: Tier | None = None
    backend: Word = ""


def _spelt_out(value: object) -> object:
    """A number stands for that many alike."""
    number = int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 9 else value
    if type(number) is int and not 1 <= number <= ATTEMPTS_LIMIT:
        raise ValueError(f"give from 1 to {ATTEMPTS_LIMIT} attempts")
    return [{}] * number if type(number) is int else value


class Order(Arguments):
    role: Word
    tier: Tier
    task: Text = Field(description="Self-contained: the worker sees nothing of your conversation")
    name: Word = Field("", description="A short label")
    writer: bool = Field(False, description="May change files")
    backend: Word = Field("", description="Only if the user names one")
    place: Word = Field("", description="Another machine, from the settings")
    note: Word = Field("", description="Id of the open note that this answers")
    verify: Annotated[list[Remark], BeforeValidator(listed)] | None = Field(
        None, max_length=20, description="Shell commands that the host runs at the end; failures go back to the worker"
    )
    verify_attempts: int = Field(3, ge=1, le=20)
    after: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], max_length=BATCH_LIMIT, description="Ids or names to wait for; their reports join the prompt"
    )
    budget: Budget | None = Field(None, description="Past it the worker is blocked")
    isolated: bool | None = Field(
        None, description="A writer in its own worktree, beside others; its commits land in turn"
    )
    land: Literal["auto", "hold"] = Field("auto", description="hold: isolated, and it waits for neta_change")
    review: Annotated[ReviewOrder | None, BeforeValidator(_switched)] = Field(
        None, description="Isolated, and it lands only once a new reader approves. {} will do"
    )
    attempts: Annotated[list[AttemptOrder], BeforeValidator(_spelt_out, int | list[AttemptOrder])] = Field(
        [], max_length=ATTEMPTS_LIMIT, description="That many isolated writers try it, and the host lands the best"
    )
    escalate: Annotated[list[Tier], BeforeValidator(listed)] = Field(
        [], max_length=len(TIERS), description="Tiers that take over in turn when the checks keep failing"
    )


class Delegation(Arguments):
    workers: list[Order] = Field(min_length=1, max_length=BATCH_LIMIT)
    team: Word = Field("", description="A room that these workers share")
    seed: Remark | None = Field(None, description="The room's first post")


async def delegate(call: Call, given: Delegation) -> Reply:
    hub = call.hub
    session, store = hub.session, hub.store
    room = one_line(given.team, NAME_LIMIT) or None
    _refuse_batch(hub, given, room)
    staffing, pool = session.staffing(), cache(session.project.backends.pool)
    first = store.workers.next_number()
    members = store.workers.in_room(room) if room else []
    batch: list[Worker] = []
    for index, order in enumerate(given.workers):
        try:
            group: list[Worker] = []
            for wish in order.attempts or [AttemptOrder()]:
                own = order.model_copy(
                    update={"tier": wish.tier or order.tier, "backend": wish.backend or order.backend}
                )
                group.append(_staff(session, staffing, pool, own, first + len(batch), room, [*members, *batch], group))
                batch.append(group[-1])
            for worker in group if len(group) > 1 else ():
                worker.attempt = Attempt(group=[each.id for each in group])
        except Refused as refusal:
            raise Refused(f"workers[{index}]: {refusal} Nothing was started.") from refusal
    _link(session, batch)
    _isolate_after_held(session, batch)

    with store.transaction():
        for worker in batch:
            store.workers.save(worker)
        store.set_fact(staffing)
        if room and given.seed:
            store.transcripts.append(room_stream(room), Kind.POST, given.seed, "leader")
    hub.supervisor.enlist(batch)
    lines = [f"{render.heading(worker).replace(' queued (', ' (', 1)}: {_outlook(hub, worker)}" for worker in batch]
    lines.append("Collect the outcomes with neta_wait.")
    return Reply("\n".join(lines), {"workers": [render.worker_json(worker) for worker in batch]})


def _refuse_batch(hub: Hub, given: Delegation, room: str | None) -> None:
    hub.supervisor.refuse_if_closing()
    if not hub.session.project.directory.is_dir():
        raise Refused(f"{hub.session.project.directory} has been deleted. Restore it, or start neta somewhere else.")
    if len(hub.supervisor.runs) + sum(len(order.attempts) or 1 for order in given.workers) > ACTIVE_LIMIT:
        raise Refused(f"That would pass the limit of {ACTIVE_LIMIT} unfinished workers. Wait for some to end.")
    if given.seed and not room:
        raise Refused("A seed is a room's first post, so it needs `team`, the room's name.")
    if room and _LIKE_AN_ID.fullmatch(room):
        raise Refused(f"The team name '{room}' looks like a worker's id. Choose another.")
    refuse_over_cap(hub.session)


def _staff(
    session: Session,
    staffing: Staffing,
    pool_at: Callable[[str | None], Pool],
    order: Order,
    number: int,
    room: str | None,
    peers: list[Worker],
    rivals: list[Worker],
) -> Worker:
    role, name = order.role.strip().lower(), one_line(order.name, NAME_LIMIT)
    session.project.prompts.role(role)
    for tier in (order.tier, *order.escalate):
        _refuse_tier(session, tier)
    if _LIKE_AN_ID.fullmatch(name):
        raise Refused(f"The name '{name}' looks like a worker's id. Choose another.")
    note = session.store.notes.get(order.note) if order.note else None
    if note and not note.open:
        raise Refused(f"Note {note.id} is closed. Name an open one, or none.")
    place, *later = _places(session, order)
    isolated = _is_isolated(session, order) or (order.writer and any([place, *later]))
    person_lands, pool = order.writer and session.settings.writers.land == "hold", pool_at(place)

    for command in order.verify or ():
        refuse_denied(session, command)
        if prefix := denied_prefix(command, session.settings.writers.ask):
            raise Refused(
                f"`{prefix}` needs the user's permission (writers.ask), so a worker must run it, not a check."
            )

    backends = session.project.backends
    opponents = [peer.backend for peer in peers if room and peer.role == "debater"]
    chosen = order.backend or (
        spread(staffing, pool, order.tier, role, [rival.backend for rival in rivals], session.now())
        if rivals
        else assign(staffing, pool, order.tier, role, opponents, session.now())
    )
    if chosen is None:
        raise Refused(backends.nothing_installed())
    backend = backends.named(chosen)
    if order.writer:
        staffing.last_writer = backend.name
    default_checks = session.settings.verify if order.writer else []
    required = session.settings.writers.required_checks if order.writer else []
    checks = list(dict.fromkeys([*(default_checks if order.verify is None else order.verify), *required]))
    if not checks and (field := "attempts" if len(order.attempts) > 1 else "escalate" if order.escalate else None):
        raise Refused(f"With {field}, the host goes by the checks, and there are none. Give `verify`.")
    return Worker(
        **order.model_dump(include={"tier", "task", "writer", "after", "verify_attempts", "budget", "escalate"}),
        number=number,
        name=name,
        role=role,
        room=room,
        note=note and note.id,
        verify=checks,
        skipped_checks=[command for command in default_checks if command not in checks],
        isolated=isolated,
        place=place,
        place_named=bool(order.place),
        hold=order.land == "hold" or person_lands,
        person_lands=person_lands,
        review=order.review and _review(session, order.review, order.tier),
        backend=backend.name,
        backend_named=bool(order.backend) and [backend.name] != pool.pins.get(order.tier, [])[:1],
        model_asked=backends.model_for(backend, order.tier),
        created_at=session.now(),
    )


def _refuse_tier(session: Session, tier: str) -> None:
    if tier not in (tiers := session.store.about().tiers):
        raise Refused(f"This session was not started with the tier {tier}. Use {', '.join(tiers)}.")


def _places(session: Session, order: Order) -> list[str | None]:
    """Where it starts, and where each escalation would take it."""
    tiers = (order.tier, *order.escalate)
    places = [place_named(session.settings, order.place)] if order.place else list(map(session.place_of, tiers))
    if (far := next(filter(None, places), None)) and session.project.layout.git_dir is None:
        raise Refused(f"Code reaches the place {far} through git, and this is no repository. Give place: {HERE}.")
    return places


def _is_isolated(session: Session, order: Order) -> bool:
    writers, in_git = session.settings.writers, session.project.layout.git_dir is not None
    asked = {
        "isolated": order.isolated,
        "land": order.land == "hold",
        "review": order.review,
        "attempts": order.attempts,
    }
    field = next((name for name, value in asked.items() if value), None)
    if field and not order.writer:
        raise Refused(f"Only a writer can have {field}. Add writer: true, or leave that out.")
    if field and not in_git:
        raise Refused(f"An isolated writer needs a git repository. Leave {field} out.")
    if order.writer and writers.land == "hold" and not in_git:
        raise Refused("Every change is to be held (writers.land), which needs a git repository. Tell the user.")
    by_default = order.isolated is None and writers.isolated and in_git
    return order.writer and bool(field or by_default or writers.land == "hold")


def _review(session: Session, order: ReviewOrder, writers_tier: str) -> Review:
    role, tier = order.role.strip().lower(), order.tier or writers_tier
    session.project.prompts.role(role)
    _refuse_tier(session, tier)
    backend = order.backend and session.project.backends.named(order.backend).name
    return Review(role=role, tier=tier, backend=backend, rounds=order.rounds)


def _isolate_after_held(session: Session, batch: Sequence[Worker]) -> None:
    """A held change is not in the checkout, so a writer that builds on it cannot be either."""
    store, known = session.store, {worker.id: worker for worker in batch}

    @cache
    def follows_held(worker_id: str) -> bool:
        worker, change = known.get(worker_id) or store.workers.get(worker_id), store.changes.find(worker_id)
        held = (change and change.waiting) or (worker.hold and (worker.active or worker_id in known))
        return bool(held) or any(map(follows_held, worker.after))

    for worker in batch:
        worker.isolated |= worker.writer and any(map(follows_held, worker.after))


def _link(session: Session, batch: Sequence[Worker]) -> None:
    """Turn the names in `after` into ids, this batch's first. An attempt stands for its group, or the chosen one."""

    def resolve(word: str) -> list[str]:
        found = [worker for worker in batch if one_line(word, NAME_LIMIT) in (worker.id, worker.name or None)]
        worker = found[0] if found else session.store.workers.get(word)
        ids = worker.attempt.group if worker.attempt and worker.undecided else [worker.id]
        if any(other.id not in ids for other in found):
            raise Refused(f"after: several workers of this call are named '{one_line(word)}'. Give each its own name.")
        return ids if found else with_choices(session.store, ids)

    for worker in batch:
        worker.after = list(dict.fromkeys(other for word in worker.after for other in resolve(word)))
    if cycle := find_cycle({worker.id: worker.after for worker in batch}):
        labels = {worker.id: worker.name or worker.id for worker in batch}
        raise Refused(f"after: these wait for each other: {' > '.join(labels[i] for i in cycle)}. Nothing was started.")


def _outlook(hub: Hub, worker: Worker) -> str:
    run = hub.supervisor.runs[worker.id]
    backend = hub.session.project.backends.named(worker.backend)
    if missing := not worker.place and backend.missing():
        run.stop(Ending(Event.FAIL, f"could not start {backend.name}: {missing}"))
    if run.stopping:
        return f"failed: {run.stopping.reason}"
    queue = hub.supervisor.schedule.slot.queue
    if run.admitted.is_set():
        outlook = "starting"
    elif worker.id in queue:
        outlook = f"queued for the writer slot, in place {queue.index(worker.id) + 1}"
    else:
        seat = f"queued for a free seat on {worker.place}" if worker.place else "queued for a free seat"
        outlook = "queued until the work before it is done" if worker.after else seat
    if worker.budget and worker.budget.usd and backend.profile.cost_only_between_turns:
        outlook += f"; {backend.name} reports cost only as a turn ends, so the usd cap holds between turns"
    if hub.session.caps_cost(worker) and not worker.place and (unpriced := backend.lacks_price(worker.model_asked)):
        outlook += f"; warning: {unpriced}, so no usd cap can stop it"
    if worker.attempt and worker.id == worker.attempt.group[-1]:
        outlook += f"; the host will choose among {', '.join(worker.attempt.group)}"
    if worker.hold:
        outlook += "; its change will be held" + (", for the user to land" if worker.person_lands else "")
    if worker.skipped_checks:
        outlook += f"; your verify replaces the configured checks: {one_line(' && '.join(worker.skipped_checks), 400)}"
    if worker.role == "worker" and not worker.writer:
        outlook += "; warning: it has no writer: true, so it cannot change files"
    return outlook


DELEGATE = Operation(
    Delegation,
    delegate,
    "Start workers; returns their ids at once. Readers run side by side; writers queue for the one writer slot.",
)
