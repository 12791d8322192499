"""A writer's bounds on the machine where it runs, and what it was refused."""

from pathlib import Path

from neta.backends.backend import Backend
from neta.backends.catalog import BUILT_IN
from neta.backends.specs import WorkerSpec
from neta.base.home import neta_home
from neta.confine.bounds import Bounds
from neta.confine.home import Home
from neta.confine.notes import leave_note
from neta.confine.refusals import OUTSIDE, refused_in
from neta.confine.territory import Territory
from neta.repo.layout import Layout
from neta.settings.model import WriterSettings


def draw_bounds(
    spec: WorkerSpec, writers: WriterSettings, backend: Backend | None, tree: Layout, checkout: Layout | None
) -> Bounds:
    """`checkout` is the person's, if the writer is isolated."""
    whole = backend and (backend.settings.command or backend.profile.bounded_whole)
    own = [*filter(None, [tree.git_dir, tree.common_dir]), spec.scratch]
    # With these two, `git -C CHECKOUT switch` or `reset` would change the person's work and write no file of it.
    persons = [checkout.git_dir / name for name in ("HEAD", "index")] if checkout and checkout.git_dir else []
    territory = Territory(
        env=spec.env | (backend.settings.env if backend else {}),
        root=tree.root,
        own=[*own, *([spec.folder] if backend and backend.settings.command else [])],
        checkout=checkout.root if checkout else None,
        closed=[neta_home()],
        guarded=[*persons, *map(Path, filter(None, [spec.env.get("NETA_SOCKET")]))],
        agent_state=backend.profile.state if backend and whole else (),
        agent_settings=[file for kind in BUILT_IN.values() for file in kind.profile.settings_files],
        writable=writers.writable,
        hidden=writers.hidden,
    )
    territory.make_folders(spec.sandbox.kind)
    return territory.bounds()


def note_refusals(spec: WorkerSpec, command: str, output: str) -> list[str]:
    if not spec.bounds:
        return []
    home, by_mounts = str(Home(spec.env).path), spec.sandbox.kind == "bubblewrap"
    acts = refused_in(output, command, str(spec.directory), home, spec.bounds, by_mounts)
    for act in acts:
        leave_note(spec.scratch, OUTSIDE, act)
    return acts
