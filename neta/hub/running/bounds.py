"""A writer's bounds in this session, and what it was refused."""

from pathlib import Path

from neta.backends.catalog import BUILT_IN
from neta.backends.specs import WorkerSpec
from neta.base.home import neta_home
from neta.base.text import one_line
from neta.confine.bounds import Bounds
from neta.confine.home import Home
from neta.confine.refusals import OUTSIDE, leave_note, refused_in, take_notes
from neta.confine.territory import Territory
from neta.hub.session import Session
from neta.repo.layout import find_layout
from neta.repo.names import listing
from neta.team.worker import Worker


def confines(session: Session) -> bool:
    asked = session.settings.writers.confine
    return session.sandbox.enforced and (session.store.about().confines_writers if asked is None else asked)


def draw_bounds(session: Session, worker: Worker, directory: Path, env: dict[str, str], folder: Path) -> Bounds:
    """`folder` has the files of its backend."""
    writers, checkout = session.settings.writers, session.project.layout
    backend = session.project.backends.all.get(worker.backend)
    tree = find_layout(directory) if worker.isolated else checkout
    whole = backend and (backend.settings.command or backend.profile.bounded_whole)
    own = [*filter(None, [tree.git_dir, tree.common_dir]), session.scratch(worker.id)]
    # With these two, `git -C CHECKOUT switch` or `reset` would change the person's work and write no file of it.
    persons = [checkout.git_dir / name for name in ("HEAD", "index")] if worker.isolated and checkout.git_dir else []
    territory = Territory(
        env=env | (backend.settings.env if backend else {}),
        root=tree.root,
        own=[*own, *([folder] if backend and backend.settings.command else [])],
        checkout=checkout.root if worker.isolated else None,
        closed=[neta_home()],
        guarded=[*persons, *([Path(session.socket)] if session.socket else [])],
        agent_state=backend.profile.state if backend and whole else (),
        agent_settings=[file for kind in BUILT_IN.values() for file in kind.profile.settings_files],
        writable=writers.writable,
        hidden=writers.hidden,
    )
    territory.make_folders(session.sandbox.kind)
    return territory.bounds()


def note_refusals(spec: WorkerSpec, command: str, output: str) -> list[str]:
    """What the output shows that the bounds refused. It is kept for the report."""
    if not spec.bounds:
        return []
    home, by_mounts = str(Home(spec.env).path), spec.sandbox.kind == "bubblewrap"
    acts = refused_in(output, command, str(spec.directory), home, spec.bounds, by_mounts)
    for act in acts:
        leave_note(spec.scratch, OUTSIDE + act)
    return acts


def refusal_lines(session: Session, worker_id: str) -> list[str]:
    """For its report."""
    notes = [one_line(note, 300) for note in take_notes(session.scratch(worker_id))]
    outside = [note.removeprefix(OUTSIDE) for note in notes if note.startswith(OUTSIDE)]
    others = [note for note in notes if not note.startswith(OUTSIDE)]
    cure = "the user can allow a path in writers.writable"
    lines = [f"refused, as outside its bounds: {listing(outside)} ({cure})"] if outside else []
    return lines + ([f"refused: {listing(others)}"] if others else [])
