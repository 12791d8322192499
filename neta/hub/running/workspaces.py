"""Which kind of workspace a worker gets."""

from neta.hub.running.checkout_workspace import CheckoutWorkspace
from neta.hub.running.far_workspace import FarReaderWorkspace, FarWorkspace
from neta.hub.running.workspace import Workspace
from neta.hub.running.worktree_workspace import ReaderWorkspace, WorktreeWorkspace
from neta.hub.session import Session
from neta.team.worker import Worker


def workspace_for(session: Session, worker: Worker, token: str) -> Workspace:
    if worker.isolated:
        return worktree_for(session, worker, token)
    kind = CheckoutWorkspace if worker.writer else FarReaderWorkspace if worker.place else ReaderWorkspace
    return kind(session, worker, token)


def worktree_for(session: Session, worker: Worker, token: str = "") -> WorktreeWorkspace:
    """Without a token no agent runs in it, but only the host's checks."""
    return (FarWorkspace if worker.place else WorktreeWorkspace)(session, worker, token)
