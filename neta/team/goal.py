"""The session's goal: an intent that never changes, and an objective that is revised as the work teaches more."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from neta.base.errors import Refused

Policy = Literal["allowed", "locked"]
Status = Literal["active", "complete", "stopped"]


class Goal(BaseModel):
    model_config = ConfigDict(frozen=True)

    original_intent: str
    working_objective: str
    revision: int = 1
    discovery_policy: Policy = "allowed"
    status: Status = "active"
    reason: str = ""


def begin(previous: Goal | None, intent: str, objective: str | None, policy: Policy | None) -> Goal:
    """A finished goal may be followed by a new one. Revisions go on counting, so that a number means one text."""
    if previous and previous.status == "active":
        raise Refused("A goal is active, and its intent never changes. Revise it, or complete or stop it first.")
    return Goal(
        original_intent=intent,
        working_objective=objective or intent,
        revision=previous.revision + 1 if previous else 1,
        discovery_policy=policy or "allowed",
    )


def changeable(goal: Goal | None, expected_revision: int | None) -> Goal:
    if goal is None:
        raise Refused("There is no goal yet. Set one with op=init and originalIntent.")
    if goal.status != "active":
        raise Refused(f"The goal is {goal.status}. Start another with op=init.")
    if expected_revision not in (None, goal.revision):
        raise Refused(
            f"The goal is at revision {goal.revision}, not {expected_revision}. Read it with neta_status and try again."
        )
    return goal


def revise(goal: Goal, objective: str, reason: str) -> Goal:
    if objective == goal.working_objective:
        return goal
    return goal.model_copy(update={"working_objective": objective, "revision": goal.revision + 1, "reason": reason})


def set_policy(goal: Goal, policy: Policy) -> Goal:
    return goal.model_copy(update={"discovery_policy": policy})


def end(goal: Goal, status: Status, reason: str) -> Goal:
    return goal.model_copy(update={"status": status, "reason": reason})


def locked(goal: Goal | None) -> bool:
    return goal is not None and goal.status == "active" and goal.discovery_policy == "locked"
