"""neta_wait: block until there is an outcome to act on."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import anyio
from pydantic import BeforeValidator, Field

from neta.base.errors import Refused
from neta.base.text import clip, unknown
from neta.confine.ancestry import LEADER
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Call, Caller, Operation, Reply, Word
from neta.hub.waking import needs_leader
from neta.settings.validation import listed
from neta.store.records import Entry, Rooms
from neta.store.store import Store
from neta.store.transcripts import room_stream
from neta.team.delivery import News
from neta.team.lifecycle import ACTIVE, State
from neta.team.worker import Worker

LONGEST_WAIT = 6 * 3600
REPORTS_LIMIT = 14_000
REPLY_LIMIT = 18_000
POSTS_SHOWN = 30


class Waiting(Arguments):
    worker_ids: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], max_length=2000, description="Default: all whose outcome you have not had"
    )
    timeout_seconds: float = Field(600, ge=0)
    first: bool = Field(False, description="Return as soon as one ends")
    room_events: bool | Word = Field(False, description="Also return on a post: true, or a room's name")


class _Watch:
    """A person's wait leaves the leader's marks alone, so what is new to them is told from where they began."""

    def __init__(self, store: Store, given: Waiting, by_leader: bool) -> None:
        self.store, self._given, self._by_leader = store, given, by_leader
        named = {worker.id: worker for worker in map(store.workers.get, given.worker_ids)}
        if not named:
            unsettled = [
                *store.workers.in_states(ACTIVE),
                *(store.workers.unreported() if by_leader else store.workers.open_attempts()),
            ]
            named = {worker.id: worker for worker in sorted(unsettled, key=lambda worker: worker.number)}
        self.workers = list(named.values())
        self.upstream = self._upstream()
        self.rooms = self._rooms()
        self.posts: dict[str, list[Entry]] = {}

    def _upstream(self) -> list[Worker]:
        """Unwatched workers that the watched ones wait for: if one of those blocks, nothing else will happen."""
        found = {worker.id: worker for worker in self.workers}
        pending = [worker for worker in self.workers if worker.state is State.QUEUED or worker.undecided]
        while pending:
            worker = pending.pop()
            rivals = worker.attempt.group if worker.attempt and worker.undecided else []
            for other in map(self.store.workers.get, {*worker.after, *rivals} - found.keys()):
                found[other.id] = other
                pending.append(other)
        return list(found.values())[len(self.workers) :]

    def _rooms(self) -> dict[str, int]:
        asked = self._given.room_events
        if isinstance(asked, str) and not self.store.workers.in_room(asked):
            raise Refused(unknown("room", asked, self.store.workers.rooms()))
        names = {asked} if isinstance(asked, str) else {w.room for w in self.workers if asked and w.room}
        seen = (self.store.fact(Rooms) or Rooms()).seen
        return {room: seen.get(room, 0) for room in sorted(names)}

    def refresh(self, wholly: bool = False) -> None:
        workers = self.store.workers
        for group in (self.workers, self.upstream):
            group[:] = [workers.get(w.id) if wholly or w.attempt or workers.may_have_moved(w) else w for w in group]
        for room, seen in self.rooms.items():
            entries = self.store.transcripts.after(room_stream(room), seen, POSTS_SHOWN)
            if posts := [entry for entry in entries if entry.author != "leader"]:
                self.posts[room] = posts
            elif entries:
                self.rooms[room] = entries[-1].number

    def _is_news(self, worker: Worker) -> bool:
        return needs_leader(worker) if self._by_leader else worker.stalled or not self.busy(worker)

    def busy(self, worker: Worker) -> bool:
        return worker.active or (worker.awaits_choice and self.store.live)

    def alarms(self, workers: Sequence[Worker]) -> list[Worker]:
        return [w for w in workers if (w.state is State.BLOCKED or w.stalled) and self._is_news(w)]

    @property
    def over(self) -> bool:
        if self.posts or self.alarms([*self.workers, *self.upstream]):
            return True
        if self._by_leader and self.store.workers.messages(LEADER):
            return True
        if self._given.first and any(map(self._is_news, self.workers)):
            return True
        stuck = self.stuck()
        return not any(self.busy(worker) and worker.id not in stuck for worker in self.workers)

    def stuck(self) -> dict[str, str]:
        """The queued workers that cannot start until a blocked one is answered, each with that one."""
        known = [*self.workers, *self.upstream]
        cause = {worker.id: worker.id for worker in known if _holds_up(worker)}
        waiting = [worker for worker in known if cause and worker.state is State.QUEUED and not worker.conversation]
        while more := {w.id: cause[i] for w in waiting if w.id not in cause for i in w.after if i in cause}:
            cause |= more
        return {worker.id: cause[worker.id] for worker in waiting if worker.id in cause}

    def shown(self) -> list[Worker]:
        return [*self.workers, *self.alarms(self.upstream)]

    def mark_given(self) -> None:
        with self.store.transaction():
            for worker in filter(needs_leader, self.shown()):
                worker.mark(News.READ)
                self.store.workers.save(worker)
            if self.posts:
                seen = (self.store.fact(Rooms) or Rooms()).seen
                self.store.set_fact(Rooms(seen=seen | {room: posts[-1].number for room, posts in self.posts.items()}))


def _holds_up(worker: Worker) -> bool:
    if worker.undecided:
        return worker.state in (State.BLOCKED, State.INTERRUPTED) and not worker.awaits_choice
    return worker.state is State.BLOCKED


async def wait(call: Call, given: Waiting) -> Reply:
    session, by_leader = call.hub.session, call.caller is Caller.LEADER
    watch = _Watch(session.store, given, by_leader)
    seconds = min(given.timeout_seconds, LONGEST_WAIT)
    if by_leader and (leader := session.project.backends.all.get(session.store.about().leader or "")):
        seconds = min(seconds, 0.9 * leader.profile.longest_call)
    watch.refresh()
    covering = call.hub.waker.covering(worker.id for worker in watch.workers) if by_leader else nullcontext()
    with covering, anyio.move_on_after(seconds):
        while not watch.over:
            if session.trouble:
                raise Refused(f"An outcome cannot be recorded yet. {session.trouble}")
            await session.changed.wait()
            watch.refresh()
    watch.refresh(wholly=True)
    reply = _reply(watch, seconds)
    if by_leader:
        watch.mark_given()
    return reply


def outcomes(store: Store, given: Waiting) -> Reply:
    return _reply(_Watch(store, given, by_leader=False), 0)


def _reply(watch: _Watch, seconds: float) -> Reply:
    store, workers, timed_out = watch.store, watch.shown(), not watch.over
    ended = sorted((w for w in workers if not watch.busy(w)), key=lambda worker: worker.state is not State.BLOCKED)
    active = [worker for worker in workers if watch.busy(worker)]
    parts = [render.report(store, worker, max(REPORTS_LIMIT // len(ended), 400)) for worker in ended]
    for room, posts in watch.posts.items():
        parts.append(f"New in room {room}:\n{clip(render.posts(posts), 6000, 'read it with neta_inspect')}")
    if stalled := [worker.id for worker in active if worker.stalled]:
        cure = "A long command looks the same. See neta_inspect, then wait again, neta_send or neta_kill."
        parts.append(f"Stall: no sign of life from {', '.join(stalled)} for limits.stallSeconds. {cure}")
    if stuck := watch.stuck():
        blockers = ", ".join(sorted(set(stuck.values())))
        parts.append(
            f"Held up by {blockers}, which is blocked: {', '.join(stuck)}. Answer with neta_send, or neta_kill."
        )
    if active := [worker for worker in active if worker.id not in stuck]:
        opening = f"Timed out after {seconds:g} s; nothing was stopped. " if timed_out else ""
        parts.append("\n".join([f"{opening}Still at work:", *map(render.row, active)]))
    parts += [render.question_line(q) for q in store.questions() if any(q.asker == w.id for w in active)]
    text = "\n\n".join(parts) or "Nothing to wait for: no worker is at work, and every outcome has been given."
    name = f"wait-{'-'.join(worker.id for worker in workers[:1] + workers[-1:])}.md"
    return Reply(
        render.whole(store, name, text, REPLY_LIMIT),
        lambda: {"timedOut": timed_out, "workers": [render.outcome_json(store, worker) for worker in workers]},
    )


WAIT = Operation(
    Waiting,
    wait,
    "Block until the workers have ended, or one blocks or stalls, and return their reports. A time-out stops nothing.",
    read_only=True,
    reader=outcomes,
)
