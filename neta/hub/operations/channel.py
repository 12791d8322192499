"""The worker channel: what a worker can ask, by its MCP tools and by its shell alike."""

from typing import Literal

import anyio
from pydantic import Field

from neta.acp.calls import ToolCall
from neta.base.errors import Refused
from neta.base.text import clip, one_line
from neta.hub import render
from neta.hub.changes.held import folder_of
from neta.hub.operations import status
from neta.hub.operations.kinds import Arguments, Call, Operation, Remark, Reply, Word
from neta.hub.operations.steer import post
from neta.hub.running.checks import refuse_denied
from neta.hub.running.run import Run
from neta.repo.git import require_git
from neta.store.records import Kind
from neta.store.transcripts import room_stream
from neta.team.change import Verdict
from neta.team.goal import Goal, locked

ROOM_SHOWN = 30_000
TRY_SHOWN = 12_000
DISCOVERIES_LIMIT = 200
STOP_NOW = "Your turn ends here. The leader's answer will arrive in this conversation."


def own_run(call: Call) -> Run:
    run = call.hub.supervisor.running(call.worker_id)
    if run is None:
        raise Refused(f"{call.worker_id} has ended, so it can no longer report. Stop here.")
    return run


class Progress(Arguments):
    message: Remark


async def progress(call: Call, given: Progress) -> Reply:
    own_run(call)
    session = call.hub.session
    session.journal.flush()
    with session.editing(call.worker_id) as worker:
        worker.progress = one_line(given.message, 400)
        session.store.transcripts.append(worker.id, Kind.PROGRESS, given.message)
    session.milestone(worker, f"says: {given.message}")
    session.journal.written.fire()
    return Reply("Recorded.")


class Question(Arguments):
    question: Remark


async def blocked(call: Call, given: Question) -> Reply:
    run = own_run(call)
    call.hub.store.transcripts.append(call.worker_id, Kind.HOST, f"asks: {given.question}")
    run.controls.ask(given.question)
    return Reply(STOP_NOW)


class Discovering(Arguments):
    impact: Literal["local", "goal"] = Field(description="local: for the record. goal: stops you for the leader")
    finding: Remark
    suggest: Remark | None = None


async def discover(call: Call, given: Discovering) -> Reply:
    run, store = own_run(call), call.hub.store
    if given.impact == "goal" and locked(store.fact(Goal)):
        raise Refused(
            "The goal is locked, so goal-impact discoveries are rejected. Keep to your task; if you cannot go on, "
            "say why with neta_blocked or `neta blocked`."
        )
    if len(store.discoveries.by(call.worker_id)) >= DISCOVERIES_LIMIT:
        raise Refused(
            f"You have made {DISCOVERIES_LIMIT} discoveries, which is the limit. Put the rest in your report."
        )
    with store.transaction():
        found = store.discoveries.add(call.worker_id, given.impact, given.finding, given.suggest or "")
        store.transcripts.append(call.worker_id, Kind.HOST, render.discovery(found))
    if given.impact == "local":
        return Reply(f"Recorded as {found.id}. Carry on.")
    suggestion = f"\nsuggests: {given.suggest}" if given.suggest else ""
    run.controls.ask(f"your decision on goal discovery {found.id}: {given.finding}{suggestion}")
    return Reply(f"Recorded as {found.id}. {STOP_NOW}")


class View(Arguments):
    view: Literal["writers", "goal"] | None = None


async def own_status(call: Call, given: View) -> Reply:
    views = {"goal": status.goal, "writers": status.writers}
    replies = [show(call.hub.store) for name, show in views.items() if given.view in (None, name)]
    return Reply("\n".join(reply.text for reply in replies), {k: v for r in replies for k, v in r.json().items()})


def _own_room(call: Call) -> str:
    if room := call.hub.store.workers.get(call.worker_id).room:
        return room
    raise Refused("You are in no team, so you have no room. Put what you have to say in your report.")


async def room_post(call: Call, given: Progress) -> Reply:
    own_run(call)
    post(call.hub, _own_room(call), call.worker_id, given.message)
    return Reply("Posted.")


class Tail(Arguments):
    tail: int = Field(50, ge=1, le=500, description="How many of the latest posts")


async def room(call: Call, given: Tail) -> Reply:
    store, name = call.hub.store, _own_room(call)
    posts = store.transcripts.last(room_stream(name), given.tail)
    goal = store.fact(Goal)
    members = ", ".join(f"{worker.id} ({worker.state})" for worker in store.workers.in_room(name))
    lines = [render.goal(goal)] if goal else []
    lines += [f"Room {name}: {members}", clip(render.posts(posts), ROOM_SHOWN, "ask for a shorter tail") or "No posts."]
    return Reply("\n".join(lines), {"posts": [{"author": entry.author, "text": entry.text} for entry in posts]})


class Trial(Arguments):
    command: Remark = Field(description="A shell line")


async def try_out(call: Call, given: Trial) -> Reply:
    session, site = call.hub.session, own_run(call).conversation.site
    if site is None:
        raise Refused("You have not started yet.")
    refuse_denied(session, given.command)
    await own_run(call).controls.refuse_unless_permitted(ToolCall("execute", input={"command": given.command}))
    done = (await site.run(given.command, "try", session.settings.limits.verify_seconds, TRY_SHOWN)).done
    return Reply(f"In a throw-away copy, the command {done.exit_description}.\n{done.output}")


class Judgement(Arguments):
    approve: bool = Field(description="true only if it may land as it is")
    comments: Remark | None = Field(None, description="What must change, for its writer")
    choose: Word = Field("", description="Only if you were shown other attempts: the one that you approve")


async def verdict(call: Call, given: Judgement) -> Reply:
    store, writer = call.hub.store, own_run(call).worker.reviews
    if writer is None:
        raise Refused("You were not asked for a verdict. Put your opinion in your report.")
    if not (given.approve or given.comments):
        raise Refused("Say in `comments` what must change: the writer gets only that.")
    read = await anyio.to_thread.run_sync(require_git(folder_of(call.hub.session, call.worker_id)).commit_of, "HEAD")
    if (preferred := given.choose.strip().lower() or writer) != writer:
        attempt, its = store.workers.get(writer).attempt, store.changes.find(preferred)
        if not (given.approve and attempt and its and preferred in attempt.offered):
            raise Refused(f"`choose` goes with approval, and names an attempt that you were shown beside {writer}.")
        writer, read = preferred, its.tip
    with store.changes.editing(writer) as change:
        change.verdict = Verdict(
            reviewer=call.worker_id, commit=read or "", approve=given.approve, comments=given.comments or ""
        )
        store.transcripts.append(call.worker_id, Kind.HOST, render.verdict(change))
    return Reply("Recorded. Now end your turn, with a short report.")


class LastCommand(Arguments):
    command: str = ""
    output: str = ""


async def notices(call: Call, given: LastCommand) -> Reply:
    """Every reply to a worker carries its notices; a hook calls this to fetch only those."""
    if run := call.hub.supervisor.running(call.worker_id):
        await run.conversation.examine(given.command, given.output)
    return Reply("")


PROGRESS = Operation(Progress, progress, "Record a milestone for the leader, in a sentence. Not for every step.")
BLOCKED = Operation(Question, blocked, "End your turn with a question that only the leader can answer.")
DISCOVER = Operation(Discovering, discover, "Report something unexpected that lies beyond your task.")
STATUS = Operation(View, own_status, "Who is writing and what was committed, or the session's goal.", read_only=True)
ROOM_POST = Operation(Progress, room_post, "Post to your team's room.")
ROOM = Operation(Tail, room, "Read your team's room.", read_only=True)
TRY = Operation(Trial, try_out, "Build or test: run a command in a fresh throw-away copy of the working tree.")
VERDICT = Operation(Judgement, verdict, "Your verdict on the change that you review. Only approval lands it.")
NOTICES = Operation(LastCommand, notices)
