"""Repositories of one commit, which hold the trees that they are given and no other object."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neta.base.files import TEXT_LIMIT
from neta.bench.history import HistoryTask
from neta.repo import objects
from neta.repo.copying import Copier
from neta.repo.git import Git
from neta.repo.names import nul_separated, quoted
from neta.repo.verify_inputs import inputs_changed
from neta.repo.weakened import is_test_path

_SETTINGS = {"user.name": "neta", "user.email": "neta@localhost", "commit.gpgSign": "false", "gc.auto": "0"}
_TELLING_BYTES = 64  # a shorter file could be anybody's


def for_a_strategy(source: Git, root: Path, task: HistoryTask, ignored: Sequence[str]) -> None:
    copy = _repository(source, root, [task.tree_before], ignored)
    _check_out(source, copy, task.tree_before, task, ignored)


def solved(source: Git, root: Path, task: HistoryTask, ignored: Sequence[str]) -> None:
    copy = _repository(source, root, [task.tree_after], ignored)
    _check_out(source, copy, task.tree_after, task, ignored)


def for_scoring(
    source: Git,
    root: Path,
    task: HistoryTask,
    ignored: Sequence[str],
    work: Path | None,
    at: Path,
    verify: Sequence[str],
) -> None:
    """The files in `work`, or else the parent's, with exactly the commit's tests. The checks run in the folder `at`."""
    copy = _repository(source, root, [task.tree_before, task.tree_after], ignored)
    tree, tampered = task.tree_before, []
    if work:
        # Read through our own git folder, so that nothing depends on what the agent did to its own.
        outside = replace(copy, root=work).using(GIT_DIR=str(copy.git_dir), GIT_WORK_TREE=str(work))
        with objects.private_index(outside) as private:
            private.run("read-tree", task.tree_before)
            private.run("add", "--all", "--ignore-errors", ok=(0, 1))
            tree = private.text("write-tree")
        tampered = inputs_changed(outside, work / at, objects.tree_changes(copy, task.tree_before, tree), verify)
    # A script that the checks run may itself be the solution, and must not be handed over.
    restored = {
        path: wanted
        for path, (_, wanted) in objects.tree_changes(copy, tree, task.tree_after).items()
        if is_test_path(path) or (path in tampered and path not in task.solution)
    }
    _check_out(source, copy, objects.write_tree(copy, restored, tree), task, ignored)


def ignored_paths(source: Git, patterns: Sequence[str]) -> list[str]:
    """What `copies.copy` names, less whatever git tracks or could: that is today's code."""
    named = Copier(source.root, source.root).matching(patterns)
    return source.records("check-ignore", "-z", "--stdin", stdin=nul_separated(named), ok=(0, 1)) if named else []


def _repository(source: Git, root: Path, trees: Sequence[str], ignored: Sequence[str]) -> Git:
    root.mkdir(parents=True)
    copy = Git(root, root / ".git", root / ".git")
    hashing = source.text("rev-parse", "--show-object-format")
    copy.run("-c", "init.defaultBranch=main", "init", "--quiet", "--template=", f"--object-format={hashing}")
    for name, value in _SETTINGS.items():
        copy.run("config", name, value)
    (copy.git_dir / "info").mkdir()
    (copy.git_dir / "info/exclude").write_bytes(b"".join(os.fsencode(f"/{path}\n") for path in ignored))
    # Only this one command sees the source's objects, and it runs in the copy, so it writes nothing among them.
    borrowing = copy.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(f"{source.common_dir}/objects"))
    wanted = "".join(f"{tree}\n" for tree in trees).encode()
    borrowing.run("pack-objects", "--quiet", "--revs", "--window=0", ".git/objects/pack/pack", stdin=wanted)
    return copy


def _check_out(source: Git, copy: Git, tree: str, task: HistoryTask, ignored: Sequence[str]) -> None:
    copy.run("reset", "--quiet", "--hard", copy.commit(tree, None, "Start"))
    Copier(source.root, copy.root).copy_all(ignored)
    if ignored:
        _remove_later_versions(source, copy.root, task, ignored)


def _remove_later_versions(source: Git, root: Path, task: HistoryTask, ignored: Sequence[str]) -> None:
    """Ignored folders are as of today, and an install or a build may have copied the project's files into them."""
    edits = objects.tree_changes(source, task.tree_before, task.tree_after)
    blobs = [objects.id_of(new) for _, new in edits.values() if objects.is_file(new)]
    small = [blob for blob, size in objects.blob_sizes(source, blobs).items() if size <= TEXT_LIMIT]
    today = [source.root / path for path in edits]
    later = {*objects.read_blobs(source, small).values()}
    later |= {file.read_bytes() for file in today if file.is_file() and file.stat().st_size <= TEXT_LIMIT}
    names = {file.name for file in today}
    for top in (root / path for path in ignored if not (root / path).is_symlink()):
        for file in (Path(folder, name) for folder, _, files in os.walk(top) for name in names.intersection(files)):
            if file.is_file() and _TELLING_BYTES <= file.stat().st_size <= TEXT_LIMIT and file.read_bytes() in later:
                file.unlink()
