"""`neta attach`: replaces this process with a worker's own CLI."""

import os
from contextlib import closing
from pathlib import Path

from neta.backends.catalog import Project, clean_environment
from neta.confine.trees import ProcessTrees
from neta.hub.operations.attach import Handover, handover, record_owner
from neta.launch.owner import refuse_workers
from neta.panes.pane_command import become
from neta.quick.target import TargetSession
from neta.quick.wire import call
from neta.store import registry
from neta.store.store import Store


def attach(target: TargetSession, word: str) -> None:
    refuse_workers("attach")
    argv, env, directory = _from_hub(target.socket, word) if target.socket else _from_store(target.id, word)
    os.chdir(directory)
    become(argv, clean_environment() | env)


def _from_hub(socket: str, word: str) -> Handover:
    return Handover(**call(socket, "attach", {"workerId": word}, data=True)["data"])


def _from_store(session_id: str, word: str) -> Handover:
    """Holding the store keeps the session from being reopened meanwhile."""
    with closing(Store.to_write(registry.session_folder(session_id))) as store:
        worker = store.workers.get(word)
        command = handover(Project.at(Path(store.about().directory)), worker)
        ProcessTrees(store.folder).end_leftovers()
        record_owner(store, worker.id)
    return command
