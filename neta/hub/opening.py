"""Opens a session's store, new or old, and settles what an earlier hub left unfinished."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.confine.sandbox import detect
from neta.confine.trees import ProcessTrees
from neta.hub.changes.conduct import conduct_lines
from neta.hub.changes.held import TRIALS, HeldChange, clear_unrecorded, folder_of
from neta.hub.changes.record import change_of
from neta.hub.changes.rewriting import finish_pending
from neta.hub.changes.spans import close_leftover_spans
from neta.hub.session import Session
from neta.places.members import install_command
from neta.places.packs import delete_spools
from neta.repo import worktrees
from neta.repo.git import find_git, require_git
from neta.repo.rewrite import was_cut_short
from neta.settings.model import Settings
from neta.store.listing import WORKTREES
from neta.store.records import About, BoundsInForce, Slot
from neta.store.registry import session_folder
from neta.store.store import Store
from neta.team.change import ChangeState
from neta.team.delivery import News
from neta.team.lifecycle import ACTIVE, Event, State

SLOT_SECONDS = 2


async def open_session(
    session_id: str,
    directory: Path,
    socket: str,
    before_crash: Settings | None,
    confines: bool = False,
    holds: bool = False,
) -> Session:
    """A hub that takes over from one that has just crashed is given that one's settings: the files may have changed."""
    project = Project.at(directory, before_crash)
    folder = private_folder(session_folder(session_id))
    store, trees, sandbox = Store.to_write(folder), ProcessTrees(folder), detect()
    about = store.fact(About)
    if about:
        trees.end_leftovers()
    about = about or About(id=session_id, directory=str(directory), created_at=time.time(), opened_at=0)
    about.opened_at, about.holds = time.time(), about.holds or holds
    project = project.holding(about.holds)
    if before_crash is None:
        about.warnings, about.unattended = project.warnings(), False
        about.driven = None
    writers = project.settings.writers
    about.confines_writers = confines if writers.confine is None else writers.confine
    bounds = BoundsInForce(sandbox=sandbox.kind, writable=writers.writable, hidden=writers.hidden)
    about.writer_bounds = bounds if about.confines_writers and sandbox.enforced else None
    about.confinement = {b.name: b.confinement(sandbox) for b in project.backends.installed()}
    if about.leader:
        project.backends.choose(about.leader)
    with store.transaction():
        store.set_fact(about)
        store.set_fact(Slot())
        store.set_questions([])
    install_command(folder)
    session = Session(project, store, trees, sandbox, socket)
    await _settle(session)
    return session


async def open_closed_session(about: About) -> Session:
    """For a command that changes a closed session. It has no socket, and starts no agent."""
    folder = session_folder(about.id)
    project = Project.at(Path(about.directory)).holding(about.holds)
    session = Session(project, Store.to_write(folder), ProcessTrees(folder), detect(), "")
    session.trees.end_leftovers()
    install_command(folder)
    await _settle(session)
    return session


async def _settle(session: Session) -> None:
    """Nothing is run again by itself. Only the records, and a rewrite that was cut short, are completed."""
    store = session.store
    for worker in store.workers.in_states(ACTIVE):
        conduct = await conduct_lines(session, worker) if worker.writer else []
        with store.workers.editing(worker.id) as stored:
            stored.findings += conduct
            stored.move(Event.INTERRUPT)
            stored.reason = "the session's hub died while it was at work; neta_send revives it"
            stored.stalled = False
            stored.mark(News.FRESH)
        with _logged():
            if worker.worktree:
                await HeldChange(session, worker.id).take_stock()
            elif worker.isolated:
                clear_unrecorded(session, worker.id)
            elif worker.reads:
                worktrees.delete(require_git(session.project.directory), folder_of(session, worker.id).resolve())
    for parent in (WORKTREES, TRIALS):
        worktrees.finish_deleting(session.folder / parent)
    delete_spools(session.folder)
    for copy in list((session.folder / TRIALS).glob("*")):
        with _logged():
            worktrees.delete(require_git(session.project.directory), copy.resolve())
    for worker_id in store.changes.unsummarized():
        if change := change_of(store, store.workers.get(worker_id)):
            store.changes.save(worker_id, change)
    await close_leftover_spans(session)
    git = find_git(session.project.directory)
    if (cut_short := store.changes.with_pending()) or (git and was_cut_short(git)):
        with _logged(), anyio.move_on_after(SLOT_SECONDS):  # or else before the next landing or undo
            async with session.slot.held("the repair of a crash"):
                await finish_pending(session)
            for held in (HeldChange(session, worker_id) for worker_id in cut_short):
                if held.worker.worktree and held.record.change.state is ChangeState.LANDED:
                    await held.tidy()
    await _tidy_settled(session)


async def _tidy_settled(session: Session) -> None:
    """The worktrees of changes that landed just before a crash. A revival tidies its own."""
    for folder in list((session.folder / WORKTREES).glob("rw*")):
        with _logged():
            change = session.store.changes.find(folder.name)
            if change and change.state in (ChangeState.LANDED, ChangeState.UNDONE):
                worker = (held := HeldChange(session, folder.name)).worker
                more_to_come = worker.state is State.INTERRUPTED or (worker.levelled and worker.levelled.pending)
                if worker.worktree and not more_to_come:
                    await held.tidy()


@contextmanager
def _logged() -> Iterator[None]:
    """A session opens whatever has become of its repository. The step that needs the thing reports the fault."""
    try:
        yield
    except (Refused, OSError) as error:
        logging.error("%s", error)
