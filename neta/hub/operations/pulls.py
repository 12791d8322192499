"""`neta pr`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil
from pydantic import Field

from neta.base.errors import Refused
from neta.base.text import one_line, plain
from neta.forge.gh import environment
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Call, CommitId, Operation, Reply, Word
from neta.hub.pulls.publishing import Publication, editing_pulls, held_part
from neta.hub.session import Session
from neta.repo.git import require_git
from neta.repo.landing import Unfit
from neta.team.change import Actor, ChangeState
from neta.team.lifecycle import State
from neta.team.pull import Pull, PullState

_UNFINISHED = (State.BLOCKED, State.FAILED, State.KILLED, State.INTERRUPTED)


class PullWish(Arguments):
    worker_id: Word = ""
    base: Word = ""
    draft: bool = False
    expect: CommitId | None = None  # it is offered only if this is still its latest commit
    follow: bool = False
    unfollow: bool = False
    env: dict[str, str] = Field({})  # the command's own, which is never stored


class WholeWish(Arguments):
    issue: int | None = Field(None, gt=0)
    verify: list[str] = Field([])


class PullWatch(Arguments):
    branch: str
    seen: str = ""  # its standing


def publication(session: Session, given: PullWish, by: Actor) -> Publication:
    """For a live session or a closed one. Only the user's own command chooses the programs that the host runs."""
    env, git = environment(given.env if by == "user" else None), require_git(session.project.directory)
    if given.base and (given.base.startswith("-") or git.attempt("check-ref-format", f"refs/heads/{given.base}")[0]):
        raise Refused(f"'{one_line(given.base, 80)}' cannot be the name of a branch. Give --base one that exists.")
    writer = session.store.workers.get(given.worker_id).id if given.worker_id else None
    if not (branch := f"neta/{session.id}-{writer}" if writer else git.branch()):
        raise Refused("The checkout is on no branch. Make one with `git switch -c NAME`, or name a change: neta pr ID.")
    return Publication(session, env, by, branch, writer, given.base, given.draft, expect=given.expect or "")


def reply(pull: Pull, remarks: list[str]) -> Reply:
    return Reply(plain("\n".join(remarks)), pull_data(pull))


def pull_data(pull: Pull) -> dict[str, Any]:
    return {**render.pull_json(pull), "standing": pull.standing, "settled": pull.settled}


def _refuse_unapproved(call: Call) -> None:
    """What neta_exec runs has been approved, and descends from the hub."""
    if call.actor == "user" or call.hub.session.settings.leader.exec == "allow":
        return
    with suppress(psutil.Error):
        if call.pid and os.getpid() in (parent.pid for parent in psutil.Process(call.pid).parents()):
            return
    raise Refused("A pull request needs the user's approval. Run this same command with neta_exec.")


async def open_pull(call: Call, given: PullWish) -> Reply:
    _refuse_unapproved(call)
    session, followers = call.hub.session, call.hub.followers
    action = publication(session, given, call.actor)
    if given.unfollow:
        return _unfollow(call, action.branch)
    async with followers.one_at_a_time:
        pull = session.store.pulls().by_branch.get(action.branch)
        if pull and given.follow and pull.in_round and not pull.settled:
            return reply(pull, [f"{pull.url} is being followed already."])
        if pull and pull.in_round and (mender := session.store.workers.get(pull.writer or "")).state in _UNFINISHED:
            if mender.state is State.INTERRUPTED and given.follow:
                return reply(_follow(call, pull, action.env, anew=True), [f"{mender.id} goes on with {pull.url}."])
            raise Refused(
                f"{mender.id} is {mender.state}, and has not finished with what {pull.url} asked of it. "
                f"`neta send {mender.id} MESSAGE` lets it go on. To push it as it is, give --unfollow first."
            )
        if action.writer:
            held_part(session.store, action.writer, action.by)
        async with followers.holding_still(action.writer):
            pull = await action.publish()
        if given.follow or pull.following:
            pull = _follow(call, pull, action.env, anew=given.follow)
    return reply(pull, action.remarks)


def _follow(call: Call, pull: Pull, env: Mapping[str, str], anew: bool) -> Pull:
    session = call.hub.session
    with editing_pulls(session) as pulls:
        pull = pulls.by_branch[pull.branch]
        pull.following, pull.state, pull.detail = True, PullState.WAITING, "for checks"
        if anew and pull.writer:
            writer, pull.rounds = session.store.workers.get(pull.writer), 0
            seconds = writer.seconds_worked(session.now())
            if writer.budget and writer.budget.overrun(
                seconds - pull.granted_seconds, pull.granted_usage, writer.usage
            ):
                pull.granted_usage, pull.granted_seconds = writer.usage, seconds
    call.hub.followers.follow(pull.branch, env)
    return pull


def _unfollow(call: Call, branch: str) -> Reply:
    with editing_pulls(call.hub.session) as pulls:
        if not ((pull := pulls.by_branch.get(branch)) and pull.following):
            raise Refused(f"No pull request of {branch} is being followed. `neta status` lists those that are.")
        pull.following, pull.in_round, pull.state, pull.detail = False, False, PullState.OPEN, ""
    call.hub.followers.follow(branch, {})
    return reply(pull, [f"{pull.url} is no longer followed."])


async def open_whole(call: Call, given: WholeWish) -> Reply:
    """For `--pr`: all the held changes of writers that are done, as one followed pull request."""
    _refuse_unapproved(call)
    session, store, followers = call.hub.session, call.hub.store, call.hub.followers
    async with followers.one_at_a_time:
        held = [(store.workers.get(i), c) for i, c in store.changes.in_state(ChangeState.HELD) if c.waiting]
        held = sorted((pair for pair in held if pair[1].chosen is not False), key=lambda pair: pair[0].number)
        done = {worker.id: change for worker, change in held if worker.state is State.DONE}
        pulls = store.pulls().by_branch.values()
        earlier = next((p for p in pulls if p.held and p.writer in [worker.id for worker, _ in held]), None)
        if earlier and (earlier.in_round or earlier.state in (PullState.MERGED, PullState.CLOSED)):
            return reply(earlier, [])
        if not done:
            return Reply("No writer that is done has a change, so there is no pull request.", {})
        writer = earlier.writer if earlier and earlier.writer else list(done)[-1]
        action = publication(session, PullWish(workerId=writer), "leader")
        action.beside, action.verify, action.issue = [i for i in done if i != writer], given.verify, given.issue
        try:
            async with followers.holding_still(writer):
                pull = await action.publish()
        except Unfit as obstacle:
            return Reply(f"The changes were put together in {writer}'s worktree. {obstacle}", {"unfit": True})
        if not earlier or pull.pushed != earlier.pushed or pull.following:
            pull = _follow(call, pull, action.env, anew=False)
    left = [f"Left out: {worker.id}, which is {worker.state}." for worker, _ in held if worker.id not in done]
    return reply(pull, [*action.remarks, *left])


async def await_pull(call: Call, given: PullWatch) -> Reply:
    """Returns once its standing is another than the one seen, or is settled."""
    while pull := call.hub.store.pulls().by_branch.get(given.branch):
        if pull.standing != given.seen or pull.settled:
            return reply(pull, [])
        await call.hub.session.changed.wait()
    raise Refused(f"This session has no pull request of {one_line(given.branch)}. `neta pr` opens one.")


OPEN = Operation(PullWish, open_pull)
OPEN_WHOLE = Operation(WholeWish, open_whole)
AWAIT = Operation(PullWatch, await_pull, read_only=True)
