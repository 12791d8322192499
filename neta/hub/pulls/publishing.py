"""Pushes what was verified, and opens or updates its pull request. Every step can be taken again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.forge.description import compose, revise, template_in
from neta.forge.github import Listed
from neta.forge.remotes import PushRoute
from neta.hub.pulls import wording
from neta.hub.pulls.offer import Ground, Part, held_below, landed_in, ready_held
from neta.hub.session import Session
from neta.repo.combining import commits_in
from neta.repo.git import require_git
from neta.store.store import Store
from neta.team.change import Actor, ChangeState, still_failing
from neta.team.lifecycle import State
from neta.team.pull import Pull, Pulls, PullState

Result = TypeVar("Result")


async def remotely(function: Callable[..., Result], *arguments: object) -> Result:
    """Nothing waits for the network once it is no longer wanted."""
    return await run_sync(function, *arguments, abandon_on_cancel=True)


@contextmanager
def editing_pulls(session: Session) -> Iterator[Pulls]:
    with session.store.transaction():
        pulls = session.store.pulls()
        before = pulls.model_copy(deep=True)
        yield pulls
        if pulls != before:
            session.store.set_fact(pulls)
    if pulls != before:
        session.changed.fire()


def held_part(store: Store, word: str, by: Actor) -> Part:
    worker = store.workers.get(word)
    change = store.changes.find(worker.id)
    if worker.active:
        raise Refused(f"{worker.id} is still at work. Wait for it, or `neta kill {worker.id}`, first.")
    if change and change.state is ChangeState.LANDED:
        raise Refused(
            f"{worker.id}'s change has landed on {one_line(change.target or 'the checkout')}. "
            "With no id, `neta pr` offers the current branch."
        )
    if not (change and change.waiting and worker.worktree):
        state = f"is {change.state}" if change and not change.empty else "is empty" if change else "does not exist"
        raise Refused(f"Only a held change has a pull request, and {worker.id}'s {state}. `neta status` lists them.")
    if by != "user" and worker.review and not change.approved:
        raise Refused(f"{worker.id}'s reviewer has not approved it. Send the writer a message, for a new review.")
    return worker, change


@dataclass
class Publication:
    session: Session
    env: Mapping[str, str]
    by: Actor
    branch: str
    writer: str | None  # of a held change; None for a branch of the user's
    base: str = ""
    draft: bool = False
    beside: Sequence[str] = ()  # more writers, whose held changes go into it
    verify: Sequence[str] = ()  # more checks
    issue: int | None = None
    expect: str = ""  # the commit that the user was shown
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._store, self._git = self.session.store, require_git(self.session.project.directory)

    async def publish(self) -> Pull:
        store, git = self._store, self._git
        part = held_part(store, self.writer, self.by) if self.writer else None
        route = await remotely(PushRoute.find, git, self.env, part[1].target if part else self.branch)
        listed = await remotely(route.github.pulls_of, self.branch, route.fork_owner)
        existing = next((each for each in listed if each.state == "open"), None)
        if self.by == "host" and not existing:
            raise Refused("Its pull request is no longer open, so nothing more was pushed.")
        ground = await self._survey(route, part, existing)
        tip, parts = await (self._of_held(part, ground) if part else self._of_branch(ground))
        if merged := next((each for each in listed if each.state == "merged" and each.head == tip), None):
            raise Refused(f"It has been merged already, as {merged.url}.")
        if not commits_in(git, tip, ground.base_tip):
            raise Refused(f"{self.branch} has no commit that {ground.base} lacks, so there is nothing to offer.")
        earlier = store.pulls().by_branch.get(self.branch)
        self.issue = self.issue or (earlier.issue if earlier else None)
        texts = wording.reasons(parts, self.issue), wording.evidence(store, parts, tip)
        description = await run_sync(wording.describe, git, (ground.base_tip, tip), *texts)
        template = template_in(git.root)
        head = await self._push(route, ground, tip)
        try:
            if existing:
                number, url, body = existing.number, existing.url, revise(existing.body, description, template)
                moved = ground.base if ground.base != existing.base else None
                if moved or body != existing.body:
                    await remotely(route.github.update, number, body, moved)
            else:
                name = f"{route.fork_owner}:{self.branch}" if route.fork_owner else self.branch
                body = compose(description, template)
                number, url = await remotely(
                    route.github.create, name, ground.base, description.title, body, self.draft
                )
        except Refused as refusal:
            raise type(refusal)(f"{self.branch} is pushed, but its pull request is not written. {refusal}") from refusal
        if route.github.parent and not existing:
            self.remarks.append(
                f"It is within {route.github.name}, which is a fork. For pull requests to the original, add that as "
                f"a remote and run `gh repo set-default {route.github.parent}`."
            )
        self.remarks.insert(0, f"{'Updated' if existing else 'Opened'} {url}, from {self.branch} into {ground.base}.")
        fresh = Pull(url=url, number=number, branch=self.branch, base=ground.base)
        return self._record(earlier if earlier and earlier.url == url else fresh, ground, parts, (tip, head))

    async def _survey(self, route: PushRoute, part: Part | None, existing: Listed | None) -> Ground:
        pulls, default = self._store.pulls(), route.github.default_branch
        below = pulls.by_branch.get(f"neta/{self.session.id}-{part[1].builds_on}") if part else None
        named = self.base or (existing and existing.base)
        stackable = below and not named and not route.fork_owner
        lower = await remotely(route.github.pulls_of, below.branch, None) if below and stackable else []
        stacked = any(each.state == "open" for each in lower)
        usual = [below.branch if below and stacked else None, part and part[1].target, default]
        for base in [named] if named else filter(None, usual):
            if self.branch in (base, default):
                raise Refused(
                    f"You are on {self.branch}, which is a base, and neta never pushes to one. Put the work on a "
                    "branch with `git switch -c NAME`, or name a held change: neta pr ID."
                )
            if tip := await remotely(route.base.fetch, base, True):
                head = await remotely(route.head.fetch, self.branch)
                return Ground(base, tip, head, pulls.own.get(self.branch, []))
        raise Refused(
            f"{route.base.name} has no branch '{one_line(named or default)}'. Push it, or give --base BRANCH."
        )

    async def _of_held(self, part: Part, ground: Ground) -> tuple[str, list[Part]]:
        store, writers = self._store, self.session.settings.writers
        beside = [held_part(store, other, self.by) for other in self.beside]
        named = {w.id: (w, c) for each in (part, *beside) for w, c in (*held_below(store, each[1]), each)}
        others = [
            (worker, change)
            for worker, change in named.values()
            if worker.id != part[0].id and commits_in(self._git, change.tip or "HEAD", ground.base_tip)
            if change.branch != ground.base
        ]
        with store.workers.editing(part[0].id) as worker:
            more = [*(command for other, _ in others for command in other.verify), *self.verify]
            worker.obey([*writers.required_checks, *more], writers.land == "hold")
        tip = await ready_held(self.session, worker, others, ground, self.expect)
        return tip, [*others, held_part(store, worker.id, "user")]

    async def _of_branch(self, ground: Ground) -> tuple[str, list[Part]]:
        store, git = self._store, self._git
        if not (tip := git.commit_of(f"refs/heads/{self.branch}")):
            raise Refused(f"The branch {self.branch} has no commit, or is gone. Commit something on it first.")
        if not tip.startswith(self.expect):
            raise Refused(f"{self.branch} has moved since you saw it, to {tip[:10]}. Read what changed first.")
        if (holder := store.slot().holder) and store.workers.find(holder):
            raise Refused(f"{holder} is writing in the checkout, and its work is not checked yet. Wait for it first.")
        if ground.head and not (git.is_ancestor(ground.head, tip) or git.is_ancestor(tip, ground.head)):
            raise Refused(
                f"The remote's {self.branch} has commits that yours lacks, and neta forces no branch of yours. "
                "Bring them in with `git pull`, then try again."
            )
        parts = landed_in(store, commits_in(git, tip, ground.base_tip))
        if failing := still_failing([(worker.id, change) for worker, change in parts]):
            raise Refused(f"The work of {failing[0]} failed its checks. Have it mended, or `neta undo {failing[0]}`.")
        if self.by == "host":
            finished = [(w, c) for w, c in parts if w.state is State.DONE and not w.left]
            proven = [c for w, c in finished if set(w.verify) <= set(c.checks.passed)]
            unpushed = set(commits_in(git, tip, ground.base_tip, ground.head))
            if unpushed.difference(*(change.commits for change in proven)):
                raise Refused(
                    f"{self.branch} has new commits that the host has not verified, such as your own or those of a "
                    "writer that did not finish."
                )
        return tip, parts

    async def _push(self, route: PushRoute, ground: Ground, tip: str) -> str:
        """Returns the branch's head there. Only commits that the host itself pushed for a writer are ever replaced."""
        git, head = self._git, ground.head
        if head and git.is_ancestor(tip, head) and (head == tip or not self.writer or ground.others(git, tip)):
            return head
        if ground.others(git, tip):
            raise Refused(f"The remote's {self.branch} has commits of somebody else's that this lacks. Merge them.")
        if self.writer:
            with editing_pulls(self.session) as pulls:
                new = commits_in(git, tip, ground.base_tip, head)
                pulls.own[self.branch] = list(dict.fromkeys([*ground.own, *new]))
        await remotely(route.head.push, tip, self.branch, None if not head or git.is_ancestor(head, tip) else head)
        return tip

    def _record(self, pull: Pull, ground: Ground, parts: list[Part], commits: tuple[str, str]) -> Pull:
        tip, head = commits
        with editing_pulls(self.session) as pulls:
            pull = stored if (stored := pulls.by_branch.get(self.branch)) and stored.url == pull.url else pull
            pull.writers = [worker.id for worker, _ in parts]
            pull.writer, pull.held = next(reversed(pull.writers), None), bool(self.writer)
            pull.base, pull.issue, pull.pushed, pull.in_round = ground.base, self.issue, tip, False
            pull.has_workflows = bool(self._git.text("ls-tree", tip, ".github/workflows"))
            if head != pull.head:
                pull.head, pull.head_at = head, self.session.now()
            pull.state, pull.detail = (PullState.WAITING, "for checks") if pull.following else (PullState.OPEN, "")
            pulls.by_branch[self.branch] = pull
        return pull
