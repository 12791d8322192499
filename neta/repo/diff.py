"""Shows what a writer changed on disk, committed or not. It writes nothing to the repository."""

import codecs
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.git import Git
from neta.repo.names import is_under, quoted, shown
from neta.repo.work import Edit, Work, chains_of, ends, joined, own_commits

PIECE_BYTES = 1 << 17
_NOTES = (
    "Changed, but not saved (too large, or a repository itself)",
    "Changed only in what git does not store (permissions, line ends, or what a filter leaves out)",
)


class LongText:
    """Text in a temporary file that has no name, read in pieces as often as needed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size  # bytes

    def __iter__(self) -> Iterator[str]:
        """Each piece ends with a line, unless that is very long."""
        self._file.seek(0)
        pieces = iter(lambda: self._file.read(PIECE_BYTES) + self._file.readline(PIECE_BYTES), b"")
        return codecs.iterdecode(pieces, "utf-8", "replace")

    def close(self) -> None:
        self._file.close()


@contextmanager
def _draft() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        (file := Path(folder, "diff")).touch()
        yield file


def no_diff() -> LongText:
    return LongText(open(os.devnull, "rb"))


def long_diff(git: Git, works: Sequence[Work], stat: bool = False) -> LongText:
    """For reading; empty if there is no change. A file that others changed between two of the writer's edits appears
    twice. The text is the files' own, so clean it before it reaches a terminal."""
    with _draft() as file:
        for edits in _rounds(works):
            with file.open("ab") as end:
                end.write(_notes(edits))
            _compare(git, _saved(edits), "--stat=100" if stat else "--patch", into=file)
        return LongText(file.open("rb"))


def diff(git: Git, works: Sequence[Work], stat: bool = False) -> str:
    with closing(long_diff(git, works, stat)) as text:
        return "".join(text)


def between(git: Git, base: str, tip: str) -> LongText:
    with _draft() as file:
        git.appending_to(file).run("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", base, tip)
        return LongText(file.open("rb"))


def patch(git: Git, works: Sequence[Work], skip: Sequence[str] = ()) -> bytes:
    """In the form that `git apply` takes, binary files included, but for the paths under `skip`."""
    rounds = ({path: edit for path, edit in edits.items() if not is_under(path, skip)} for edits in _rounds(works))
    return b"".join(_notes(edits) + _compare(git, _saved(edits), "--patch", "--binary") for edits in rounds)


def since(git: Git, works: Sequence[Work], commit: str, base: str | None) -> list[Work]:
    """What became of the writer's files after one of its commits, which a rebase may since have replaced."""
    if not (then := git.commit_of(commit)):
        raise Refused(f"This repository has no commit {commit[:12]}. Name one of the change's own.")
    entries = objects.tree_entries(git, then)
    now = {path: new for path, (_, new) in ends(joined(work.working for work in works)).items()}
    if fork := base and git.text("merge-base", then, base, ok=(0, 1)):  # a file that it has put back is in no work
        latest = objects.tree_entries(git, next((own.id for own in reversed(own_commits(works))), base))
        now = {path: latest.get(path, objects.ABSENT) for path in objects.tree_changes(git, fork, then)} | now
    edits = {path: (entries.get(path, objects.ABSENT), new) for path, new in now.items()}
    return [Work(working=chains_of(edits))]


class FileChange(NamedTuple):
    path: str
    old_path: str  # another, if it was renamed
    old: str  # entries, as in `objects`
    new: str
    added: int | None = None  # None if it is binary, over the limit, or not saved
    removed: int | None = None
    note: str = ""  # why there is nothing to compare


def file_changes(git: Git, works: Sequence[Work], limit: int) -> list[FileChange]:
    """The files that `diff` shows. The lines of one over `limit` bytes are not counted."""
    files: list[FileChange] = []
    for edits in _rounds(works):
        saved = _saved(edits)
        files += [FileChange(p, p, "", "", note=_NOTES[edit.saved]) for p, edit in edits.items() if p not in saved]
        listed = _compare(git.configured(f"core.bigFileThreshold={limit}"), saved, "-z", "--numstat")
        fields = iter(os.fsdecode(listed).split("\0")[:-1])
        for field in fields:
            added, removed, path = field.split("\t", 2)
            old_path, path = (path, path) if path else (next(fields), next(fields))
            counts = (None, None) if added == "-" else (int(added), int(removed))
            files.append(FileChange(path, old_path, saved[old_path].old, saved[path].new, *counts))
    return sorted(files, key=lambda file: file.path)


def _saved(edits: dict[str, Edit]) -> dict[str, Edit]:
    return {path: edit for path, edit in edits.items() if edit.saved and edit.old != edit.new}


def _rounds(works: Sequence[Work]) -> list[dict[str, Edit]]:
    chains = joined(work.working for work in works)
    longest = max(map(len, chains.values()), default=0)
    return [{path: chain[at] for path, chain in chains.items() if at < len(chain)} for at in range(longest)]


def _notes(edits: dict[str, Edit]) -> bytes:
    saved = _saved(edits)
    return "".join(
        f"{_NOTES[edit.saved]}: {shown(path)}\n" for path, edit in edits.items() if path not in saved
    ).encode()


def _compare(git: Git, saved: dict[str, Edit], *options: str, into: Path | None = None) -> bytes:
    if not saved:
        return b""
    objects.require_blobs(git, (version for edit in saved.values() for version in (edit.old, edit.new)))
    with _private_objects(git) as private:
        old = objects.write_tree(private, {path: edit.old for path, edit in saved.items()})
        new = objects.write_tree(private, {path: edit.new for path, edit in saved.items()})
        return (private.appending_to(into) if into else private).run(
            "diff-tree", "-r", "--find-renames", *options, old, new
        )


@contextmanager
def _private_objects(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        yield git.using(
            GIT_OBJECT_DIRECTORY=folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(f"{git.common_dir}/objects")
        )
