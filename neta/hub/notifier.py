"""Decides when `notifyUrls` get a message. A message holds only our own words: no task, name, command or output."""

import json
import math
import subprocess
import time
from contextlib import suppress

import anyio

from neta.base.errors import Refused
from neta.base.home import own_command
from neta.base.tasks import Signal, task_group
from neta.base.text import one_line
from neta.confine.ancestry import LEADER
from neta.hub import outbox
from neta.hub.session import Session
from neta.hub.supervisor import Supervisor
from neta.hub.waking import Waker
from neta.store.page import page_path, served_at
from neta.store.records import OpenQuestion, Untold
from neta.team.lifecycle import State
from neta.team.worker import Worker

GATHER_SECONDS = 0.5
ANSWERING_SECONDS = 60  # a person who has just answered a question is taken to be still looking
# How long a leader gets to deal with news by itself: one whose turn has ended, one in an unknown host, one at work.
RESTING_SECONDS, BARE_SECONDS, WORKING_SECONDS = 2, 8, 120
FIRST_RETRY, LONGEST_RETRY = 2, 900
LAST_SECONDS = 10
NAMED, UNTOLD_KEPT = 8, 100


class Notifier:
    def __init__(self, session: Session, supervisor: Supervisor, waker: Waker) -> None:
        self._session, self._supervisor, self._waker, self._store = session, supervisor, waker, session.store
        self._urls = list(dict.fromkeys(session.settings.notify_urls))
        self._outbox = session.folder / "outbox"
        self._posted = Signal()
        self._told_of: set[str] = set()  # questions
        self._news, self._news_since = "", 0.0
        if self._urls:
            session.observers.append(self._observe)

    def _observe(self, worker: Worker) -> None:
        """Stored as work begins, so that its end is told even by another hub."""
        if worker.state is State.QUEUED:
            with suppress(Refused):
                untold = self._untold()
                untold.workers = [*(i for i in untold.workers if i != worker.id), worker.id][-UNTOLD_KEPT:]
                self._store.set_fact(untold)

    def _untold(self) -> Untold:
        return self._store.fact(Untold) or Untold()

    async def keep_telling(self) -> None:
        if not self._urls:
            return
        async with task_group() as tasks:
            tasks.start_soon(self._keep_sending)
            while True:
                try:
                    seconds = min(self._mind_questions(), self._mind_work())
                except (Refused, OSError) as error:
                    self._session.unsent, seconds = f"A notification cannot be saved: {error}", BARE_SECONDS
                with anyio.move_on_after(seconds):
                    await self._session.changed.wait()

    def _mind_questions(self) -> float:
        """Returns the seconds until the next look. While one that they were told of waits, more go without saying."""
        questions = self._session.questions
        waiting = list(questions.open.values())
        if not waiting or self._told_of & questions.open.keys():
            return math.inf
        due = max(waiting[0].asked_at + GATHER_SECONDS, questions.answered_at + ANSWERING_SECONDS)
        if due > time.time():
            return due - time.time()
        askers = ", ".join(list(dict.fromkeys(question.asker for question in waiting))[:NAMED])
        self._post(f"Your permission is needed by {askers}.", "questions", self._path_of_question(waiting[0]))
        self._told_of = set(questions.open)
        return math.inf

    def _mind_work(self) -> float:
        news, rest = self._news_of(self._supervisor.at_a_standstill)
        if news != self._news:
            self._news, self._news_since = news, time.monotonic()
        left = self._news_since + self._patience() - time.monotonic() if news else math.inf
        if left > 0:
            return left
        self._post(news, "watch")
        self._store.set_fact(rest)
        return 0

    def _patience(self) -> float:
        about = self._store.about()
        if about.driven:
            return math.inf if about.driven.busy or not self._waker.leader_rests else RESTING_SECONDS
        return RESTING_SECONDS if self._waker.leader_rests else BARE_SECONDS if self._session.bare else WORKING_SECONDS

    def _news_of(self, all_ended: bool) -> tuple[str, Untold]:
        """What the person has not heard yet, and what is left for later."""
        untold, driven = self._untold(), self._store.about().driven
        failed = bool(untold.leader and driven and driven.problem)
        sentences = ["The leader's work failed."] if failed else []
        if not all_ended:
            asking = (w.id for w in self._store.workers.in_states((State.BLOCKED,)) if w.needs_answer)
            blocked = [worker_id for worker_id in asking if worker_id in untold.workers]
            sentences += [f"Blocked: {_listed(blocked)}."] if blocked else []
            rest = Untold(workers=[i for i in untold.workers if i not in blocked], leader=untold.leader and not failed)
            return " ".join(sentences), rest
        sentences += ["The leader has ended its turn."] if untold.leader and not failed else []
        workers = [self._store.workers.get(worker_id) for worker_id in untold.workers]
        outcomes: dict[str, list[str]] = {}
        for worker in workers:
            change = self._store.changes.find(worker.id)
            held = change and change.waiting and worker.state is State.DONE
            outcome = "held for landing" if held else worker.state
            outcomes.setdefault("not chosen" if change and change.chosen is False else outcome, []).append(worker.id)
        sentences += ["No worker is at work."] if workers else []
        sentences += [f"{outcome.capitalize()}: {_listed(ids)}." for outcome, ids in outcomes.items()]
        return " ".join(sentences), Untold()

    def _path_of_question(self, question: OpenQuestion) -> str:
        return f"{page_path(self._session.id, '' if question.asker == LEADER else question.asker)}#{question.id}"

    def _path_of_work(self) -> str:
        """Of the one worker or change that needs the person, if there is just one."""
        paths = []
        for worker in map(self._store.workers.get, self._untold().workers):
            change = self._store.changes.find(worker.id)
            if change and change.chosen is False:
                continue
            held = bool(change and change.waiting and worker.state is State.DONE)
            if held or worker.state in (State.BLOCKED, State.FAILED):
                paths.append(page_path(self._session.id, worker.id, change=held))
        return paths[0] if len(paths) == 1 else page_path(self._session.id)

    def tell(self, news: str) -> None:
        if self._urls:
            self._post(news, "status")

    def _post(self, news: str, command: str, path: str = "") -> None:
        title = f"neta: {one_line(self._session.project.directory.name, 60)}"
        link = f"\n{page}{path or self._path_of_work()}" if (page := served_at()) else ""
        outbox.post(self._outbox, self._urls, title, f"{news}\nneta {command} --session {self._session.id}{link}")
        self._posted.fire()

    async def _keep_sending(self) -> None:
        """By a process of its own, so that neither a slow service nor a crash of the hub touches the other."""
        pause: float = FIRST_RETRY
        while True:
            while not outbox.waiting(self._outbox):
                await self._posted.wait()
            try:
                failures = (await anyio.to_thread.run_sync(self._send, outbox.SECONDS, abandon_on_cancel=True)).strip()
            except OSError as error:
                failures = str(error)
            self._session.unsent = failures and f"A notification was not sent: {one_line(failures, 600)}"
            if failures:
                with anyio.move_on_after(pause):
                    await self._posted.wait()
            pause = min(pause * 2, LONGEST_RETRY) if failures else FIRST_RETRY

    def _start_sender(self, seconds: int, output: int) -> subprocess.Popen[str]:
        argv = own_command(str(self._outbox), str(seconds), module=outbox.__name__)
        sender = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=output, text=True, start_new_session=True)
        assert sender.stdin
        with sender.stdin:  # not as arguments, since a URL holds its secret
            json.dump(self._urls, sender.stdin)
        return sender

    def _send(self, seconds: int) -> str:
        with self._start_sender(seconds, subprocess.PIPE) as sender:
            assert sender.stdout
            return sender.stdout.read() or (f"the sender ended with code {code}" if (code := sender.wait()) else "")

    def close(self) -> None:
        """The last try outlives the hub. Only `neta run` waits for it, as its machine may end with it."""
        if not self._urls:
            return
        with suppress(Refused, OSError, subprocess.TimeoutExpired):
            if news := self._news_of(all_ended=True)[0]:
                self._post(f"{news} The session is closed.", "watch")
                self._store.set_fact(Untold())
            if outbox.waiting(self._outbox):
                self._start_sender(LAST_SECONDS, subprocess.DEVNULL).wait(
                    LAST_SECONDS if self._store.about().unattended else 0
                )


def _listed(ids: list[str]) -> str:
    return ", ".join(ids[-NAMED:]) + (f" and {len(ids) - NAMED} more" if len(ids) > NAMED else "")
