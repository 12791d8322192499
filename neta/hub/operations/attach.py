"""Hands a worker's conversation to a person, in the agent's own interface."""

from pathlib import Path
from typing import NamedTuple

from neta.backends.catalog import Project, clean_environment
from neta.base.errors import Refused
from neta.hub.operations.kinds import Call, Hub, OneWorker, Operation, Reply
from neta.panes.labels import Label
from neta.panes.mux import MuxFault
from neta.repo.worktrees import Worktree
from neta.store.store import Store
from neta.team.worker import Worker


class Handover(NamedTuple):
    argv: list[str]
    env: dict[str, str]  # on top of the person's own
    directory: str


def handover(project: Project, worker: Worker) -> Handover:
    """Refuses unless the conversation, its program and its directory are all there."""
    if worker.active:
        raise Refused(
            f"Cannot attach to {worker.id}: it is still {worker.state}, and two clients cannot drive one conversation. "
            f"Follow it with `neta watch {worker.id}`, or wait until it ends."
        )
    if worker.conversation is None:
        raise Refused(f"{worker.id} never began a conversation. `neta inspect {worker.id}` says why.")
    if worker.place:
        raise Refused(f"{worker.id}'s conversation is on {worker.place}, and cannot be opened here. Use `neta send`.")
    backend = project.backends.named(worker.backend)
    directory = Worktree.model_validate(worker.worktree).cwd if worker.worktree else project.directory
    if not directory.is_dir():
        raise Refused(f"{worker.id}'s directory, {directory}, is gone. Restore it, then try again.")
    return Handover(backend.attach(worker.conversation), dict(backend.settings.env), str(directory))


def record_owner(store: Store, worker_id: str, person: bool = True) -> None:
    with store.workers.editing(worker_id) as worker:
        worker.attached = person


async def _hand_over(hub: Hub, word: str) -> tuple[Worker, Handover]:
    """The worker as it was before. Nothing is awaited between the last look at it and the record."""
    worker = hub.store.workers.get(word)
    while not worker.active and (run := hub.supervisor.runs.get(worker.id)):
        await run.over.wait()
        worker = hub.store.workers.get(worker.id)
    command = handover(hub.session.project, worker)
    record_owner(hub.store, worker.id)
    hub.session.changed.fire()
    return worker, command


async def attach_here(call: Call, given: OneWorker) -> Reply:
    return Reply("", (await _hand_over(call.hub, given.worker_id))[1]._asdict())


async def attach_in_tab(call: Call, given: OneWorker) -> Reply:
    hub = call.hub
    worker = hub.store.workers.get(given.worker_id)
    by_hand = f"The user can run `neta attach {worker.id}` in a terminal."
    if not hub.display.has_tabs:
        handover(hub.session.project, worker)  # its refusals are the more useful ones
        raise Refused(f"There is no multiplexer to open a tab in. {by_hand}")
    worker, (argv, env, directory) = await _hand_over(hub, worker.id)
    title = Label(worker.id, f"in {worker.backend}", "").title
    try:
        await hub.display.open_own_tab(title, argv, clean_environment() | env, Path(directory))
    except (MuxFault, OSError) as fault:
        record_owner(hub.store, worker.id, worker.attached)
        hub.session.changed.fire()
        raise Refused(f"No tab could be opened: {fault}. {by_hand}") from fault
    return Reply(f"{worker.id} is open in the tab '{title}'. It is the user's now, and takes no more messages.")


ATTACH_HERE = Operation(OneWorker, attach_here)
ATTACH_IN_TAB = Operation(
    OneWorker,
    attach_in_tab,
    "Open an ended worker's conversation in its own CLI, in a new tab, for the user. You can never message it again.",
)
