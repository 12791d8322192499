"""Which kind of workspace a worker gets. The far ones are slow to load, so a hub starts without them."""

from neta.hub.running.checkout_workspace import CheckoutWorkspace
from neta.hub.running.workspace import Workspace
from neta.hub.running.worktree_workspace import ReaderWorkspace, WorktreeWorkspace
from neta.hub.session import Session
from neta.team.worker import Worker


def workspace_for(session: Session, worker: Worker, token: str) -> Workspace:
    if worker.isolated:
        return worktree_for(session, worker, token)
    if worker.place and not worker.writer:
        from neta.hub.running.far_workspace import FarReaderWorkspace

        return FarReaderWorkspace(session, worker, token)
    return (CheckoutWorkspace if worker.writer else ReaderWorkspace)(session, worker, token)


def worktree_for(session: Session, worker: Worker, token: str = "") -> WorktreeWorkspace:
    """Without a token no agent runs in it, but only the host's checks."""
    if worker.place:
        from neta.hub.running.far_workspace import FarWorkspace

        return FarWorkspace(session, worker, token)
    return WorktreeWorkspace(session, worker, token)
