"""neta_note and neta_goal."""

from typing import Literal

from pydantic import Field

from neta.base.errors import Refused
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Call, Operation, Remark, Reply, Text, Word
from neta.store.store import Store
from neta.team import goal as rules
from neta.team.goal import Goal, Policy

OPEN_NOTES_LIMIT = 1000


class Noting(Arguments):
    text: Remark | None = None
    close: Word = Field("", description="Id of a note to close")


async def note(call: Call, given: Noting) -> Reply:
    store = call.hub.store
    lines = []
    with store.transaction():
        if given.close:
            closed = store.notes.get(given.close)
            store.notes.close(closed)
            lines.append(f"Closed note {closed.id}.")
        if given.text:
            if len(store.notes.open()) >= OPEN_NOTES_LIMIT:
                raise Refused(f"{OPEN_NOTES_LIMIT} notes are open, which is the limit. Close some first.")
            lines.append(f"Opened note {store.notes.add(given.text).id}.")
    return Reply("\n".join(lines or [render.note(store, entry) for entry in store.notes.open()]) or "No open notes.")


class GoalChange(Arguments):
    op: Literal["init", "revise", "resolve-discovery", "set-discovery-policy", "complete", "stop"]
    original_intent: Text | None = Field(None, description="For init: the user's own words")
    working_objective: Text | None = None
    expected_revision: int | None = None
    discovery_policy: Policy | None = None
    discovery_id: Word = ""
    resolution: Remark | None = Field(None, description="accept or reject; add workingObjective if the goal changes")
    reason: Remark | None = None


async def change_goal(call: Call, given: GoalChange) -> Reply:
    store = call.hub.store
    before = store.fact(Goal)
    with store.transaction():
        remark = _resolve(store, given) if given.op == "resolve-discovery" else ""
        after = _changed(store, before, given)
        if after:
            store.set_fact(after)
    if after != before:
        call.hub.supervisor.notify(f"The session's goal has changed.\n{render.goal(after, 4000)}")
    return Reply("\n".join(filter(None, [remark, render.goal(after)])), {"goal": render.goal_json(after)})


def _required(value: str | None, field: str, given: GoalChange) -> str:
    if not value:
        raise Refused(f"op={given.op} needs {field}.")
    return value


def _resolve(store: Store, given: GoalChange) -> str:
    found = store.discoveries.get(_required(given.discovery_id, "discoveryId", given))
    if found.resolution is not None:
        raise Refused(f"Discovery {found.id} is resolved already. To change the goal, use op=revise.")
    store.discoveries.resolve(
        found, ": ".join(filter(None, [_required(given.resolution, "resolution", given), given.reason]))
    )
    return f"Discovery {found.id} is resolved. Tell {found.worker} your decision with neta_send if it is to go on."


def _changed(store: Store, goal: Goal | None, given: GoalChange) -> Goal | None:
    reason = given.reason or ""
    if given.op == "init":
        intent = _required(given.original_intent, "originalIntent", given)
        return rules.begin(goal, intent, given.working_objective, given.discovery_policy)
    if given.op == "resolve-discovery" and not given.working_objective and not (goal and goal.status == "active"):
        return goal
    goal = rules.changeable(goal, given.expected_revision)
    if given.original_intent not in (None, goal.original_intent):
        raise Refused("The original intent never changes. Put the new understanding in workingObjective.")
    if given.discovery_policy:
        goal = rules.set_policy(goal, given.discovery_policy)
    if given.working_objective:
        goal = rules.revise(goal, given.working_objective, reason)
    match given.op:
        case "revise":
            _required(given.working_objective, "workingObjective", given)
        case "set-discovery-policy":
            _required(given.discovery_policy, "discoveryPolicy (allowed or locked)", given)
        case "complete" if (pending := store.discoveries.pending()) and not reason:
            raise Refused(f"Discovery {pending[0].id} is unresolved. Resolve it, or give a reason to complete anyway.")
        case "complete" | "stop":
            return rules.end(goal, "complete" if given.op == "complete" else "stopped", reason)
    return goal


NOTE = Operation(Noting, note, "Open or close a note: parked work, a pending decision, a follow-up.")
GOAL = Operation(GoalChange, change_goal, "Set or change the session's goal, which every worker is shown.")
