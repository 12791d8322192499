"""A writer's bounds in this session, and what it was refused."""

from pathlib import Path

from neta.backends import programs
from neta.backends.catalog import BUILT_IN
from neta.backends.specs import WorkerSpec
from neta.base.home import neta_home, own_command
from neta.confine.bounds import Bounds
from neta.confine.home import Home
from neta.confine.notes import leave_note
from neta.confine.refusals import OUTSIDE, refused_in
from neta.confine.territory import Territory
from neta.hub.session import Session
from neta.repo.git import find_git
from neta.repo.layout import find_layout
from neta.repo.signing import signing_program, signing_with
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


def signing_by_host(directory: Path, env: dict[str, str], folder: Path) -> dict[str, str]:
    """The variables that let a writer sign with a key that it cannot read."""
    if not (chosen := (git := find_git(directory)) and signing_program(git)):
        return {}
    kind, program = chosen
    script = programs.write_script(
        folder / "sign", programs.exec_line(own_command(program, module="neta.quick.signer"))
    )
    return signing_with(kind, script, env)


def note_refusals(spec: WorkerSpec, command: str, output: str) -> list[str]:
    """What the output shows that the bounds refused. It is kept for the report."""
    if not spec.bounds:
        return []
    home, by_mounts = str(Home(spec.env).path), spec.sandbox.kind == "bubblewrap"
    acts = refused_in(output, command, str(spec.directory), home, spec.bounds, by_mounts)
    for act in acts:
        leave_note(spec.scratch, OUTSIDE, act)
    return acts
