"""Shows what changed on disk between snapshots, committed or not. It writes nothing to the repository."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from neta.repo import objects
from neta.repo.changes import Edits, Span, changes_between, is_saved, no_longer_stored
from neta.repo.git import Git, require_git
from neta.repo.names import is_under, quoted, shown
from neta.repo.snapshot import Snapshot


def diff(directory: Path, spans: Sequence[Span]) -> str:
    """One writer's change, for reading; empty if there is none. A file that others changed between two of the
    writer's spans appears twice. The text is the files' own, so clean it before it reaches a terminal."""
    git = require_git(directory)
    rounds: list[Edits] = [{}]
    for before, after in spans:
        for path, (old, new) in changes_between(git, before, after).working.items():
            last = max((number for number, edits in enumerate(rounds) if path in edits), default=None)
            if last is not None and rounds[last][path][1] == old:
                rounds[last][path] = (rounds[last][path][0], new)
                continue
            if last == len(rounds) - 1:
                rounds.append({})
            rounds[0 if last is None else last + 1][path] = (old, new)
    return "".join(_render(git, edits).decode(errors="replace") for edits in rounds)


def patch(directory: Path, before: Snapshot, after: Snapshot, skip: Sequence[str] = ()) -> bytes:
    """The change in the form that `git apply` takes, binary files included, but for the paths under `skip`."""
    git = require_git(directory)
    edits = {
        path: edit for path, edit in changes_between(git, before, after).working.items() if not is_under(path, skip)
    }
    return _render(git, edits, "--binary")


def _render(git: Git, edits: Edits, *options: str) -> bytes:
    saved = {path: edit for path, edit in edits.items() if is_saved(edit) and edit[0] != edit[1]}
    unsaved = [path for path, edit in edits.items() if not is_saved(edit)]
    notes = "".join(f"Changed, but not saved (too large, or a repository itself): {shown(path)}\n" for path in unsaved)
    if not saved:
        return notes.encode()
    blobs = {objects.id_of(version) for edit in saved.values() for version in edit if objects.is_blob(version)}
    if blobs - objects.blob_sizes(git, blobs).keys():
        raise no_longer_stored()
    with _private_objects(git) as private:
        old, new = (objects.write_tree(private, {path: edit[side] for path, edit in saved.items()}) for side in (0, 1))
        return notes.encode() + private.run("diff-tree", "--patch", "--find-renames", *options, old, new)


@contextmanager
def _private_objects(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        yield git.using(
            GIT_OBJECT_DIRECTORY=folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(f"{git.common_dir}/objects")
        )
