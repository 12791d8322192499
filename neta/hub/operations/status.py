"""neta_status, and the listings behind `neta status` and `neta workers`."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import Field

from neta.base.errors import Refused
from neta.base.text import count, one_line, plain
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Call, Operation, Reply, Word, reading
from neta.store.records import About
from neta.store.store import Store
from neta.team.change import Change, ChangeState
from neta.team.goal import Goal
from neta.team.lifecycle import ACTIVE, State
from neta.team.worker import Worker

WRITERS_SHOWN = 10
NO_CONVERSATION = (
    "conversation-id:no. The leader's CLI has not reported its conversation id, so `neta resume` will refuse this "
    "session. Check that its hooks or plugins are allowed to run."
)


class Paging(Arguments):
    limit: int = Field(20, ge=1, le=100)
    cursor: Word = ""
    state: State | None = None
    worker_id: Word = ""


class Viewing(Paging):
    view: Literal["summary", "workers", "notes", "writers", "goal"] = "summary"
    note_id: Word = ""


def status(store: Store, given: Viewing) -> Reply:
    if given.note_id:
        note = store.notes.get(given.note_id)
        return Reply(render.note(store, note, len(note.text)), {"notes": [render.note_json(note)]})
    if given.state and given.view not in ("summary", "workers"):
        raise Refused(f"state filters workers, not {given.view}. Leave it out, or use view=workers.")
    if given.view == "workers" or given.worker_id or given.state:
        return page_of_workers(store, given)
    if given.view == "notes":
        notes = store.notes.page(_position(given.cursor, "notes"), given.limit + 1)
        lines = [render.note(store, note) for note in notes[: given.limit]] or ["No notes."]
        return _page(lines, [note.number for note in notes], given.limit, "notes")
    if given.cursor:
        raise Refused("A cursor belongs to view=workers or view=notes. Name the view that gave it.")
    return {"summary": summary, "writers": writers, "goal": goal}[given.view](store)


def page_of_workers(store: Store, given: Paging) -> Reply:
    if given.worker_id:
        worker = store.workers.get(given.worker_id)
        return Reply(f"{render.report(store, worker, 4000)}\ntask: {one_line(worker.task, 1000)}")
    scope = f"workers {given.state or ''}"
    workers = store.workers.page(_position(given.cursor, scope), given.limit + 1, given.state)
    lines = [render.row(worker) for worker in workers[: given.limit]] or ["No workers."]
    return _page(lines, [worker.number for worker in workers], given.limit, scope)


def _page(lines: list[str], numbers: Sequence[int], limit: int, scope: str) -> Reply:
    if len(numbers) > limit:
        cursor = base64.b32encode(f"{scope}:{numbers[limit - 1]}".encode()).decode().rstrip("=")
        lines.append(f"More follow. Next cursor: {cursor}")
    return Reply("\n".join(lines))


def _position(cursor: str, scope: str) -> int:
    if not cursor:
        return 0
    with suppress(ValueError):
        given_for, _, number = base64.b32decode(cursor + "=" * (-len(cursor) % 8)).decode().partition(":")
        if given_for == scope and len(number) < 16:
            return int(number)
    raise Refused("That cursor was not given for this view and state. Leave it out to start from the beginning.")


def goal(store: Store) -> Reply:
    current = store.fact(Goal)
    return Reply(render.goal(current, 20_000), {"goal": render.goal_json(current)})


def writers(store: Store) -> Reply:
    active = [worker for worker in store.workers.in_states(ACTIVE) if worker.writer]
    ended = [worker for worker in store.workers.latest_writers(WRITERS_SHOWN) if not worker.active]
    lines = [_slot_line(store), *map(render.row, active)]
    lines += [f"{render.heading(worker)}: {one_line('; '.join(worker.findings), 400)}" for worker in ended]
    data = {"writerSlot": store.slot().model_dump(), "workers": [render.worker_json(w) for w in (*active, *ended)]}
    return Reply("\n".join(lines), data)


def _slot_line(store: Store) -> str:
    slot = store.slot()
    queue = f"; queue: {', '.join(slot.queue)}" if slot.queue else ""
    return f"Writer slot: {slot.holder or 'free'}{queue}"


def warnings(about: About) -> list[str]:
    lost = about.leader and about.prompted and not about.conversation
    return [*about.warnings, *([NO_CONVERSATION] if lost else [])]


def summary(store: Store) -> Reply:
    about, current, usage = store.about(), store.fact(Goal), store.workers.usage()
    unresolved = [*store.workers.in_states((State.BLOCKED,)), *store.workers.in_states(ACTIVE)]
    unresolved += store.workers.failed_later()
    interrupted = [worker for worker in store.workers.in_states((State.INTERRUPTED,)) if worker.writer]
    held = [pair for pair in store.changes.in_state(ChangeState.HELD) if pair[1].waiting or not pair[1].summarized]
    held = [pair for pair in held if not store.workers.get(pair[0]).active]
    notes, counts = store.notes.open(), store.workers.counts()
    lines = [f"Session {about.id} ({'live' if store.live else 'closed'}) in {one_line(about.directory, 400)}"]
    lines += [f"Warning: {warning}" for warning in warnings(about)]
    pending = len(store.workers.messages(LEADER))
    lines += [_leader_line(store, about)] if about.driven else []
    lines += [f"Pending for the leader: {count(pending, 'message')} from the user"] if pending else []
    lines += [f"Read-only by: {_confinement(about)}", f"Writers: {_bounds(about)}", _slot_line(store)]
    lines += [render.goal(current)] if current else []
    lines += [f"Unresolved {render.discovery(found)}" for found in store.discoveries.pending()]
    tally = ", ".join(f"{number} {state}" for state, number in counts.items()) or "none yet"
    lines.append(f"Workers: {'; '.join(filter(None, [tally, render.cost(usage)]))}")
    lines += [f"  {render.row(worker)}" for worker in (*unresolved, *interrupted)]
    lines += map(render.question_line, questions := store.questions())
    lines += ["Held changes:", *(f"  {_held_row(store, *pair)}" for pair in held)] if held else []
    pulls = store.pulls().by_branch.values()
    lines += [f"{pull.writer or one_line(pull.branch)}: {render.pull_line(store, pull)}" for pull in pulls]
    lines += ["Open notes:", *(f"  {render.note(store, note)}" for note in notes)] if notes else []

    def data() -> dict[str, object]:
        return {
            "session": about.id,
            "live": store.live,
            "writerSlot": store.slot().model_dump(),
            "goal": render.goal_json(current),
            "workers": [render.worker_json(worker) for worker in sorted(unresolved, key=lambda w: w.number)],
            "notes": [render.note_json(note) for note in notes],
            "interrupted": [worker.id for worker in interrupted],
            "held": [worker_id for worker_id, _ in held],
            "pulls": list(map(render.pull_json, pulls)),
            "questions": list(map(render.question_json, questions)),
            "leader": {"backend": about.leader, "state": render.leader_state(store), "pending": pending},
            "counts": counts,
            "usage": render.usage_json(usage),
            "readOnly": about.confinement,
            "writerBounds": about.writer_bounds and about.writer_bounds.model_dump(),
            "warnings": warnings(about),
        }

    return Reply(plain("\n".join(lines)), data)


def _leader_line(store: Store, about: About) -> str:
    problem = f": {one_line(about.driven.problem, 600)}" if about.driven and about.driven.problem else ""
    return f"Leader: {about.leader}, with no terminal; {render.leader_state(store)}{problem}"


def _held_row(store: Store, worker_id: str, change: Change) -> str:
    worker = store.workers.get(worker_id)
    size = f"{count(len(change.commits), 'commit')}, {count(len(change.files), 'file')}, " if change.summarized else ""
    unchosen = "an attempt that awaits the choice, " if worker.undecided else ""
    size += {True: "the chosen attempt, ", False: "an attempt that was not chosen, ", None: unchosen}[change.chosen]
    return f"{worker.id} ({size}for {one_line(change.target or 'HEAD')}): {one_line(worker.name or worker.task, 120)}"


def _bounds(about: About) -> str:
    if not (bounds := about.writer_bounds):
        why = "no sandbox works here; see `neta doctor`" if about.confines_writers else "writers.confine is off"
        return f"not confined ({why})"
    more = {"may also write": bounds.writable, "may not read": bounds.hidden}
    parts = [f"{words} {one_line(', '.join(paths), 400)}" for words, paths in more.items() if paths]
    return "; ".join([f"confined by {bounds.sandbox}", *parts])


def _confinement(about: About) -> str:
    kinds = dict.fromkeys(about.confinement.values())
    if len(kinds) == 1:
        return next(iter(kinds))
    users = {kind: [name for name, its in about.confinement.items() if its == kind] for kind in kinds}
    return (
        "; ".join(f"{kind} ({', '.join(names)})" for kind, names in users.items()) or "nothing: no backend is installed"
    )


async def live_status(call: Call, given: Viewing) -> Reply:
    reply = status(call.hub.store, given)
    if given != Viewing():
        return reply
    session = call.hub.session
    lines = [f"Background: {job}" for job in call.hub.background.running()]
    lines += [
        f"{claimant} waits for {holder}, in this working tree" for claimant, holder in session.slot.waiting.items()
    ]
    lines += session.left_by_others()
    aside = {name: until for name, until in session.staffing().set_aside.items() if until > session.now()}
    lines += [f"Set aside: {name}, until {render.moment(until)}" for name, until in aside.items()]
    lines += [f"Warning: {warning}" for warning in (session.trouble, session.unsent) if warning]
    lines += [f"Warning: these processes could not be ended: {sorted(s)}"] if (s := session.trees.survivors) else []
    return reply._replace(text="\n".join([reply.text, *lines]))


class Listing(Arguments):
    brief: bool = False  # the cells of a table, instead of whole records


def all_workers(store: Store, given: Listing) -> Reply:
    workers, usage = store.workers.page(), store.workers.usage()
    if not given.brief:
        return Reply(
            "", {"workers": [render.outcome_json(store, w) for w in workers], "usage": render.usage_json(usage)}
        )
    unknown = sum(worker.usage.usd is None for worker in workers)
    total = [render.cost(usage), f"the cost of {count(unknown, 'worker')} is unknown" if unknown else ""]
    swapped = [f"{w.id} ran {render.model(w)}." for w in workers if render.model(w) != (w.model or w.model_asked or "")]
    text = "\n".join([*swapped, f"In all: {'; '.join(filter(None, total))}."]) if workers else "No workers."
    return Reply(text, {"rows": list(map(_cells, workers))})


def _cells(worker: Worker) -> list[str]:
    tokens = "" if worker.usage.tokens is None else f"{worker.usage.tokens:,}"
    state = "stalled" if worker.stalled and worker.active else worker.state
    backend = render.at_place(worker.backend, worker)
    who = [worker.id, worker.name, state, worker.role, worker.tier, backend, worker.model or ""]
    return [*who, render.elapsed(worker), tokens, render.dollars(worker.usage)]


STATUS = Operation(
    Viewing,
    live_status,
    "The goal, writer slot, unfinished workers and open notes. The workers and notes views page through history.",
    read_only=True,
    reader=status,
)
WORKER_PAGES = reading(Paging, page_of_workers)
WORKERS = reading(Listing, all_workers)
