"""How an agent's requests for permission are answered."""

import re
from collections.abc import Collection

from neta.acp.calls import ToolCall
from neta.acp.client import objects
from neta.acp.peer import Json
from neta.backends.specs import WorkerSpec
from neta.confine.denylist import denied_prefix
from neta.confine.guard import objection

_CHANGES = ("edit", "delete", "move", "switch_mode")
_STOPPING = re.compile(r"cancel|abort|stop|interrupt|halt|quit|exit|terminat|\bend\b|differently", re.IGNORECASE)


def refusal(call: ToolCall, spec: WorkerSpec) -> str | None:
    """Why the call may not run, or None."""
    command = call.command
    if command and (prefix := denied_prefix(command, spec.deny)):
        return f"`{prefix}` is denied to workers"
    if spec.writer:
        return None
    if call.kind in _CHANGES:
        return "a reader changes no files"
    if call.kind != "execute":
        return None
    if command:
        return objection(command, spec.directory, [spec.scratch])
    return None if spec.sandbox.enforced else "the command is not known, and there is no sandbox"


def answer(request: Json, allow: bool, ended_a_turn: Collection[str] = ()) -> Json:
    """Never `always` where `once` is offered: that would be saved in the user's own configuration.

    Of several refusals, the one that lets the turn go on: by what each did before, and else by its words.
    """

    def ends_the_turn(option: Json) -> tuple[bool, bool]:
        words = f"{option.get('optionId')} {option.get('name')}"
        return str(option.get("optionId")) in ended_a_turn, not allow and bool(_STOPPING.search(words))

    options = objects(request.get("options"))
    for kind in ("allow_once", "allow_always") if allow else ("reject_once", "reject_always"):
        if offered := [option for option in options if option.get("kind") == kind]:
            return {"outcome": {"outcome": "selected", "optionId": min(offered, key=ends_the_turn).get("optionId")}}
    return {"outcome": {"outcome": "cancelled"}}
