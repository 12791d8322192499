"""Shows what a writer changed on disk, committed or not. It writes nothing to the repository."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from neta.repo import objects
from neta.repo.git import Git
from neta.repo.names import is_under, quoted, shown
from neta.repo.work import Edit, Work, joined

_NOTES = (
    "Changed, but not saved (too large, or a repository itself)",
    "Changed only in what git does not store (permissions, line ends, or what a filter leaves out)",
)


def diff(git: Git, works: Sequence[Work], stat: bool = False) -> str:
    """For reading; empty if there is no change. A file that others changed between two of the writer's edits appears
    twice. The text is the files' own, so clean it before it reaches a terminal."""
    option = "--stat=100" if stat else "--patch"
    return b"".join(_render(git, edits, option) for edits in _rounds(works)).decode(errors="replace")


def patch(git: Git, works: Sequence[Work], skip: Sequence[str] = ()) -> bytes:
    """In the form that `git apply` takes, binary files included, but for the paths under `skip`."""
    rounds = ({path: edit for path, edit in edits.items() if not is_under(path, skip)} for edits in _rounds(works))
    return b"".join(_render(git, edits, "--patch", "--binary") for edits in rounds)


def _rounds(works: Sequence[Work]) -> list[dict[str, Edit]]:
    chains = joined(work.working for work in works)
    longest = max(map(len, chains.values()), default=0)
    return [{path: chain[at] for path, chain in chains.items() if at < len(chain)} for at in range(longest)]


def _render(git: Git, edits: dict[str, Edit], *options: str) -> bytes:
    saved = {path: edit for path, edit in edits.items() if edit.saved and edit.old != edit.new}
    notes = "".join(f"{_NOTES[edit.saved]}: {shown(path)}\n" for path, edit in edits.items() if path not in saved)
    if not saved:
        return notes.encode()
    objects.require_blobs(git, (version for edit in saved.values() for version in (edit.old, edit.new)))
    with _private_objects(git) as private:
        old = objects.write_tree(private, {path: edit.old for path, edit in saved.items()})
        new = objects.write_tree(private, {path: edit.new for path, edit in saved.items()})
        return notes.encode() + private.run("diff-tree", "-r", "--find-renames", *options, old, new)


@contextmanager
def _private_objects(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        yield git.using(
            GIT_OBJECT_DIRECTORY=folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(f"{git.common_dir}/objects")
        )
