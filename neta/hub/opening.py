"""Opens a session's store, new or old, and settles what an earlier hub left unfinished."""

import time
from pathlib import Path

from neta.backends.catalog import Project
from neta.base.files import private_folder
from neta.confine.sandbox import detect
from neta.confine.trees import ProcessTrees
from neta.hub.running.workspace import close_span
from neta.hub.session import Session, install_command
from neta.repo.snapshot import Snapshot
from neta.settings.model import Settings
from neta.store.records import About, Slot
from neta.store.registry import session_folder
from neta.store.store import Store
from neta.team.delivery import News
from neta.team.lifecycle import ACTIVE, Event


async def open_session(session_id: str, directory: Path, socket: str, before_crash: Settings | None) -> Session:
    """A hub that takes over from one that has just crashed is given that one's settings: the files may have changed."""
    project = Project.at(directory, before_crash)
    folder = private_folder(session_folder(session_id))
    store, trees, sandbox = Store.to_write(folder), ProcessTrees(folder), detect()
    about = store.fact(About)
    if about:
        trees.end_leftovers()
    about = about or About(id=session_id, directory=str(directory), created_at=time.time(), opened_at=0)
    about.opened_at = time.time()
    if before_crash is None:
        about.warnings, about.unattended = [project.loaded.warning] if project.loaded.warning else [], False
    about.confinement = {b.name: b.confinement(sandbox) for b in project.backends.enabled() if not b.missing()}
    with store.transaction():
        store.set_fact(about)
        store.set_fact(Slot())
    install_command(folder)
    session = Session(project, store, trees, sandbox, socket)
    if before_crash:
        await _record_last_changes(session)
    _interrupt_leftovers(store)
    return session


def settle_after_crash(store: Store) -> None:
    """For a command that writes to a closed session, with the directory's lock held."""
    ProcessTrees(store.folder).end_leftovers()
    _interrupt_leftovers(store)


async def _record_last_changes(session: Session) -> None:
    workers = session.store.workers
    for worker in workers.in_states(ACTIVE):
        for before in [before for before, after in workers.spans(worker.id) if after is None]:
            findings = await close_span(session, worker, Snapshot.model_validate_json(before))
            with workers.editing(worker.id) as stored:
                stored.findings += findings


def _interrupt_leftovers(store: Store) -> None:
    """Nothing is run again by itself."""
    workers = store.workers
    for worker in workers.in_states(ACTIVE):
        with workers.editing(worker.id) as stored:
            # Anyone may have changed the tree since, and undo must never take that for this writer's.
            if any(after is None for _, after in workers.spans(worker.id)):
                workers.drop_open_span(worker.id)
                stored.findings.append("its last changes were not recorded; look at `git status` and `git log`")
            stored.move(Event.INTERRUPT)
            stored.reason = "the session's hub died while it was at work; neta_send revives it"
            stored.stalled = False
            stored.mark(News.FRESH)
