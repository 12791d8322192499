"""Who may ask for what."""

from typing import Any

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.hub.operations import (
    attach,
    changes,
    channel,
    delegate,
    diff,
    execute,
    follow,
    inspect,
    leading,
    ledger,
    pulls,
    questions,
    replies,
    report,
    sign,
    status,
    steer,
    wait,
)
from neta.hub.operations.kinds import Call, Caller, Operation, Reply
from neta.quick.wire import UNKNOWN_OPERATION

Table = dict[str, Operation[Any]]

_SHARED: Table = {
    "wait": wait.WAIT,
    "send": steer.SEND,
    "status": status.STATUS,
    "inspect": inspect.INSPECT,
    "kill": steer.KILL,
}
LEADER: Table = {
    "delegate": delegate.DELEGATE,
    **_SHARED,
    "diff": diff.LEADER_DIFF,
    "change": changes.CHANGE,
    "attach": attach.ATTACH_IN_TAB,
    "note": ledger.NOTE,
    "goal": ledger.GOAL,
    "exec": execute.EXEC,
    "workers": status.WORKER_PAGES,  # deprecated, and so not listed
}
PERSON: Table = {
    **_SHARED,
    "send": steer.SEND_BY_HAND,
    "workers": status.WORKERS,
    "delegate": delegate.DELEGATE,  # for `neta bench`, which has no leader
    "diff": diff.DIFF,
    "move": changes.MOVE,
    "undo": changes.UNDO,
    "undo_plan": changes.UNDO_PLAN,
    "report": report.REPORT,
    "pr": pulls.OPEN,
    "pr_whole": pulls.OPEN_WHOLE,
    "pr_wait": pulls.AWAIT,
    "follow": follow.FOLLOW,
    "attach": attach.ATTACH_HERE,
    "questions": questions.QUESTIONS,
    "answer": questions.ANSWER,
    "replies": replies.REPLIES_SINCE,
    "stop": leading.STOP,
    "happenings": leading.HAPPENED,
    "lead": leading.LEAD,
    "conversation": leading.CONVERSATION,
    "leader_turn": leading.TURN,
    "leader_wrote": leading.WROTE,
    "leader_rests": leading.RESTS,
    "wake": leading.WAKE,
    "idle": leading.IDLE,
}
WORKER: Table = {
    "progress": channel.PROGRESS,
    "blocked": channel.BLOCKED,
    "discover": channel.DISCOVER,
    "status": channel.STATUS,
    "room_post": channel.ROOM_POST,
    "room": channel.ROOM,
    "try": channel.TRY,
    "verdict": channel.VERDICT,
    "notices": channel.NOTICES,
    "sign": sign.SIGN,
    "permit": questions.PERMIT,
}
_TABLES = {Caller.LEADER: LEADER, Caller.PERSON: PERSON, Caller.WORKER: WORKER}


def tools_for(call: Call) -> Table:
    hidden = []
    if call.caller is Caller.WORKER:
        worker = call.hub.store.workers.get(call.worker_id)
        hidden = [*([] if worker.room else ["room", "room_post"]), *(["try"] if worker.writer else [])]
        hidden += [] if worker.reviews else ["verdict"]
    return {name: op for name, op in _TABLES[call.caller].items() if op.description and name not in hidden}


async def perform(call: Call, name: str, arguments: object) -> Reply:
    operation = _TABLES[call.caller].get(name)
    if operation is None:
        raise Refused(_not_yours(call, name))
    run = call.hub.supervisor.running(call.worker_id)
    if run:
        run.controls.heard()
    if call.caller is Caller.LEADER:
        call.hub.waker.stirred()
    reply = await operation.perform(f"neta_{name}", call, arguments)
    if call.caller is Caller.LEADER:
        return reply._replace(text=reply.text + steer.messages_for_leader(call.hub))
    if run and run.controls.notices and name not in ("sign", "permit"):  # no model reads those replies
        return reply._replace(text=f"{reply.text}\n{run.controls.take_notices()}".strip())
    return reply


def _not_yours(call: Call, name: str) -> str:
    if call.caller is Caller.WORKER and name == "answer":
        return "Only the user can answer a permission question. Wait for them."
    if call.caller is Caller.WORKER and name in {*LEADER, *PERSON}:
        return f"Only the leader or the user can use '{name}'. You are {call.worker_id}: ask with `neta blocked`."
    if call.caller is not Caller.WORKER and name in WORKER:
        return f"'{name}' is for workers, and this is not one. `neta --help` lists your commands."
    if call.caller is Caller.PERSON:
        return f"This session's {UNKNOWN_OPERATION} '{name}'; it may be older than neta. End the session and resume it."
    return unknown("tool", f"neta_{name}", (f"neta_{tool}" for tool in tools_for(call)))
