"""Takes a change back out of files that may have changed again since: a three-way merge of entries."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from neta.repo import objects
from neta.repo.git import Git
from neta.repo.names import folders_above
from neta.repo.objects import ABSENT, no_longer_stored
from neta.repo.work import Chains


def take_back(git: Git, chains: Chains, current: dict[str, str]) -> set[str]:
    """Reverse the edits in `current`, and return the paths where that cannot be done."""
    conflicts = set()
    for path, chain in chains.items():
        for edit in reversed(chain):
            if (merged := merge(git, current.get(path, ABSENT), edit.new, edit.old)) is None:
                conflicts.add(path)
                break
            current[path] = merged
    return conflicts


def merge(git: Git, ours: str, base: str, theirs: str) -> str | None:
    """`ours` with the change from `base` to `theirs`; None on a conflict."""
    if ours in (base, theirs) or base == theirs:
        return ours if base == theirs else theirs
    versions = (ours, base, theirs)
    if not all(map(objects.is_file, versions)):
        return None
    our_mode, base_mode, their_mode = (version[:6] for version in versions)
    mode = their_mode if our_mode == base_mode else our_mode
    our_id, base_id, their_id = ids = [objects.id_of(version) for version in versions]
    if our_id == base_id or their_id in (base_id, our_id):
        return objects.entry(mode, their_id if our_id == base_id else our_id)
    contents = objects.read_blobs(git, ids)
    if len(contents) < len(ids):
        raise no_longer_stored()
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        for blob in ids:
            Path(folder, blob).write_bytes(contents[blob])
        status, merged, _ = git.attempt("merge-file", "--stdout", *(f"{folder}/{blob}" for blob in ids))
    return None if status else objects.entry(mode, objects.save_contents(git, [merged])[0])


def file_and_folder_at_once(entries: Mapping[str, str], paths: Iterable[str]) -> set[str]:
    """Those of the paths that cannot be files among these entries."""
    files = [path for path in paths if entries.get(path)]
    if not files:
        return set()
    folders = {path.rpartition("/")[0] for path, version in entries.items() if version}
    folders.update(*map(folders_above, list(folders)))
    return {path for path in files if path in folders or any(map(entries.get, folders_above(path)))}
