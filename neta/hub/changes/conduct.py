"""The lines of a writer's report on what it was refused, and on what it did that no diff shows."""

from collections.abc import Iterable
from pathlib import Path

from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.confine.notes import leave_note, read_notes
from neta.hub.changes.held import folder_of
from neta.hub.changes.record import git_log_file
from neta.hub.session import Session
from neta.repo.conduct import Baseline, baseline, departures
from neta.repo.git import Git, find_git, git_at
from neta.repo.names import listing
from neta.team.worker import Worker


def _baseline_file(session: Session, worker_id: str) -> Path:
    return session.folder / "agents" / worker_id / "baseline.json"


async def take_baseline(session: Session, worker_id: str, git: Git, ignored: Iterable[str] = ()) -> None:
    before = await run_sync(baseline, git, session.now(), ignored)
    write_private(_baseline_file(session, worker_id), before.model_dump_json())


async def conduct_lines(session: Session, worker: Worker) -> list[str]:
    """Over all of its turns. Call it before its span is closed, or its worktree removed."""
    file, scratch = _baseline_file(session, worker.id), session.folder / "scratch" / worker.id
    try:
        own = git_at(folder_of(session, worker.id)) if worker.isolated else None
        if file.exists() and (git := own or find_git(session.project.directory)):
            before, log = Baseline.model_validate_json(file.read_bytes()), git_log_file(session.folder, worker.id)
            for heading, item in await run_sync(lambda: list(departures(git, before, log))):
                leave_note(session.scratch(worker.id), heading, item)
            file.unlink()
        return [f"{heading}: {listing(items)}" for heading, items in read_notes(scratch).items()]
    except (Refused, OSError) as error:
        return [f"what it was refused, and what became of git's hooks and config, is unknown: {error}"]
