"""Follows pull requests. An event is marked as handled in the transaction that stores the writer's message."""

import logging
import math
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.forge.gh import ForgeAway, RateLimited, environment
from neta.forge.remotes import PushRoute
from neta.hub.pulls import wording
from neta.hub.pulls.offer import Ground, note_foreign, worktree_of
from neta.hub.pulls.publishing import Publication, editing_pulls, remotely
from neta.hub.session import Session
from neta.hub.supervisor import Supervisor
from neta.repo import combining
from neta.repo.git import require_git
from neta.repo.landing import Unfit
from neta.store.records import Kind
from neta.store.transcripts import HAPPENINGS
from neta.team import pull as rules
from neta.team.change import ChangeState
from neta.team.lifecycle import State
from neta.team.pull import Errands, Pull, PullState, Sighting
from neta.team.worker import Worker

FAILURES_BORNE = 12  # in a row, other than rate limits
LOGS_READ = 5


class PullFollowers:
    def __init__(self, session: Session, supervisor: Supervisor, tasks: TaskGroup) -> None:
        self.session, self.supervisor, self._tasks = session, supervisor, tasks
        self.tell: Callable[[str], None] = lambda _: None  # the person, wherever they are
        self.one_at_a_time = anyio.Lock()  # of the steps that push, or change a pull request's record
        self._running: dict[str, anyio.CancelScope] = {}
        for pull in session.store.pulls().by_branch.values():
            self.follow(pull.branch, environment())

    def follow(self, branch: str, env: Mapping[str, str]) -> None:
        """Begins afresh if its record says that it is followed, and otherwise stops."""
        if scope := self._running.pop(branch, None):
            scope.cancel()
        if self.session.store.pulls().by_branch[branch].following:
            scope = self._running[branch] = anyio.CancelScope()
            self._tasks.start_soon(_Follower(self, branch, env).run, scope)

    @asynccontextmanager
    async def holding_still(self, writer: str | None) -> AsyncIterator[None]:
        """Nothing revives, lands or discards a held change meanwhile."""
        if writer is None:
            yield
            return
        async with self.supervisor.changing(writer, "push", slot=False):
            yield


class _Follower:
    def __init__(self, followers: PullFollowers, branch: str, env: Mapping[str, str]) -> None:
        self._all, self._branch, self._env = followers, branch, env
        self._session, self._store = followers.session, followers.session.store
        self._route: PushRoute | None = None
        self._last_seen: Sighting | None = None
        self._pause = 0.0

    @property
    def _pull(self) -> Pull:
        return self._store.pulls().by_branch[self._branch]

    @contextmanager
    def _editing(self) -> Iterator[Pull]:
        with editing_pulls(self._session) as pulls:
            yield pulls.by_branch[self._branch]

    def _stand(self, state: PullState, detail: str = "", following: bool = True) -> None:
        if self._all.supervisor.closing:
            return
        with self._editing() as pull:
            before, said = pull.state, pull.standing
            pull.state, pull.detail, pull.following = state, one_line(detail, 1000), following
            pull.in_round &= following
        if pull.standing != said:
            self._session.journal.add(HAPPENINGS, Kind.HOST, f"pull request {pull.standing}")
        if state is not before and state in (PullState.GREEN, PullState.STUCK):
            self._all.tell(f"Pull request {pull.number} is {state}.")

    async def run(self, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                await self._follow()
            except Exception as error:
                if not isinstance(error, Refused | OSError):
                    logging.exception("following %s failed", self._branch)
                with suppress(Refused):  # the store cannot be written, which `neta status` tells
                    why = str(error) if isinstance(error, Refused) else repr(error)
                    self._stand(PullState.STUCK, f"{why} `neta pr --follow` goes on from here.", following=False)

    async def _follow(self) -> None:
        failures = 0
        while self._pull.following and not self._all.supervisor.closing:
            state = self._writer_state()
            try:
                async with self._all.one_at_a_time:
                    seconds = await (self._end_round() if self._pull.in_round else self._look())
                failures = 0
            except ForgeAway as away:
                failures += not isinstance(away, RateLimited)
                if failures > FAILURES_BORNE:
                    raise
                seconds = self._pause = max(rules.next_pause(self._pause, PullState.STUCK), away.pause)
                self._stand(PullState.WAITING, f"to try again by itself, after this: {away}")
            with anyio.move_on_after(seconds):
                while self._writer_state() is state:
                    await self._session.changed.wait()

    def _writer_state(self) -> State | None:
        return self._store.workers.get(writer).state if (writer := self._pull.writer) else None

    async def _end_round(self) -> float:
        """This and `_look` return the seconds until the next step, unless the writer moves first."""
        pull = self._pull
        writer = self._store.workers.get(pull.writer or "")
        if writer.active:
            if pull.state is not PullState.MENDING:
                self._stand(PullState.MENDING, f"{writer.id} is at work")
            return math.inf
        if writer.state is State.INTERRUPTED:
            return self._send(writer, wording.CUT_OFF, "its turn was cut off")
        if writer.state is not State.DONE:
            self._stand(PullState.STUCK, f"nothing was pushed, as {writer.id} is {writer.state}: {writer.reason}")
            return math.inf
        held = writer.id if pull.held else None
        beside = [other for other in pull.writers if pull.held and other != held and self._is_offered(other)]
        try:
            async with self._all.holding_still(held):
                await Publication(self._session, self._env, "host", pull.branch, held, beside=beside).publish()
        except Unfit as obstacle:
            return self._send(writer, f"Your commits cannot be pushed. {obstacle}", "it could not be pushed")
        self._pause = 0
        return 0

    def _is_offered(self, worker_id: str) -> bool:
        change = self._store.changes.find(worker_id)
        return bool(change and change.waiting and self._store.workers.get(worker_id).state is State.DONE)

    async def _look(self) -> float:
        git, pull = require_git(self._session.project.directory), self._pull
        change = self._store.changes.find(pull.writer or "")
        local = change.target if change and pull.held else pull.branch
        route = self._route = self._route or await remotely(PushRoute.find, git, self._env, local)
        seen = await remotely(route.github.look, pull.number)
        if seen.state != "open":
            self._stand(PullState(seen.state), following=False)
            return 0
        self._pause, self._last_seen = self._pause if seen == self._last_seen else 0, seen
        if seen.head != pull.head and seen.head != await remotely(route.head.fetch, pull.branch):
            self._stand(PullState.WAITING, "for the forge to take in its latest commit")
        else:
            with self._editing() as pull:
                pull.head_at = pull.head_at if seen.head == pull.head else self._session.now()
                pull.head, pull.base, pull.had_checks = seen.head, seen.base, pull.had_checks or bool(seen.checks)
            new = [comment for comment in seen.comments if rules.comment_key(comment) not in pull.handled]
            heard = await remotely(route.github.writers_among, new)
            errands = rules.errands(pull, seen, heard, self._session.now())
            if errands.keys and await self._hand_over(route, errands):
                return 0
            if not errands.keys:
                state, detail = rules.standing_of(pull, seen, self._session.now())
                unheard = count(len(new), "comment") if new else ""
                self._stand(state, detail + (unheard and f"; {unheard} without write access, not acted on"))
        self._pause = rules.next_pause(self._pause, self._pull.state)
        return self._pause

    async def _hand_over(self, route: PushRoute, errands: Errands) -> bool:
        pull, git = self._pull, route.head.git
        writer = self._store.workers.get(pull.writer) if pull.writer else None
        if writer and writer.active:
            self._stand(PullState.WAITING, f"for {writer.id} to end its turn, as {errands}")
            return False
        if writer is None or (why := self._cannot_mend(writer, errands)):
            self._stand(PullState.STUCK, f"{errands}, and {why if writer else 'no writer of this session made it'}")
            return False
        logs = {check.name: await remotely(route.github.log_of, check) for check in errands.failures[:LOGS_READ]}
        if not (base_tip := await remotely(route.base.fetch, pull.base, True)):
            raise Refused(f"Its base, {pull.base}, is gone from the remote.")
        head = await remotely(route.head.fetch, pull.branch)
        ground = Ground(pull.base, base_tip, head, self._store.pulls().own.get(pull.branch, []))
        merges = [wording.merge_base(pull, base_tip)] if errands.conflict else []
        if self._store.workers.get(writer.id).active:
            return False
        if pull.held and head and ground.others(git, f"refs/heads/{pull.branch}"):
            try:  # so that it works on what the checks ran on
                async with self._all.holding_still(writer.id), worktree_of(self._session, writer) as workspace:
                    own = require_git(workspace.change.worktree.folder)
                    await note_foreign(workspace.change, own, ground)
                    await anyio.to_thread.run_sync(combining.merge, own, head, "what others pushed to the pull request")
            except Unfit as obstacle:
                merges.append(str(obstacle))
        return not self._send(writer, wording.news(pull, errands, logs, merges), str(errands), errands.keys)

    def _cannot_mend(self, writer: Worker, errands: Errands | None = None) -> str | None:
        session, pull, change = self._session, self._pull, self._store.changes.find(writer.id)
        if pull.rounds >= session.settings.limits.pull_rounds:
            return (
                f"it has had {count(pull.rounds, 'round')} (limits.pullRounds); `neta pr --follow` grants as many again"
            )
        seconds = writer.seconds_worked(session.now()) - pull.granted_seconds
        if part := writer.budget and writer.budget.overrun(seconds, pull.granted_usage, writer.usage):
            return f"{writer.id}'s budget of {part} is used up; `neta pr --follow` grants the same again"
        if change and change.state is not (ChangeState.HELD if pull.held else ChangeState.LANDED):
            return f"{writer.id}'s change is {change.state} by now"
        if errands and writer.state is State.BLOCKED:
            return f"{writer.id} is blocked: {writer.reason}"
        if writer.takes_slot and require_git(session.project.directory).branch() != pull.branch:
            return f"{writer.id} works in the checkout, which is no longer on {pull.branch}"
        if errands and errands.conflict and not pull.held and writer.isolated:
            return f"only you can merge {pull.base} into your branch"
        return session.over_cost_cap()

    def _send(self, writer: Worker, message: str, cause: str, keys: list[str] | None = None) -> float:
        if why := self._cannot_mend(writer):
            self._stand(PullState.STUCK, f"{cause}, and {why}")
            return math.inf

        def note() -> None:
            with self._editing() as pull:
                pull.handled, pull.rounds, pull.in_round = [*pull.handled, *(keys or [])], pull.rounds + 1, True

        supervisor = self._all.supervisor
        supervisor.send(writer, message, note)
        pull, limit = self._pull, self._session.settings.limits.pull_rounds
        if run := supervisor.running(writer.id):  # unlike a person's message, ours grants no new budget
            run.controls.granted_usage = pull.granted_usage
            run.controls.seconds_before = writer.seconds_worked(self._session.now()) - pull.granted_seconds
        self._stand(PullState.MENDING, f"{cause}; round {pull.rounds} of {limit} is with {writer.id}")
        return 0
