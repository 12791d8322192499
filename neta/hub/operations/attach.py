"""Hands a worker's conversation to a person, in the agent's own interface."""

from neta.base.errors import Refused
from neta.hub.operations.kinds import Call, OneWorker, Operation, Reply


async def attach_in_tab(call: Call, given: OneWorker) -> Reply:
    worker = call.hub.store.workers.get(given.worker_id)
    raise Refused(f"There is no multiplexer to open a tab in. The user can run `neta attach {worker.id}`.")


ATTACH_IN_TAB = Operation(
    OneWorker,
    attach_in_tab,
    "Open an ended worker's conversation in its own CLI, in a new tab, for the user. You can never message it again.",
)
