"""Takes a change back out of files that may have changed again since: a three-way merge of entries."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from neta.repo import objects
from neta.repo.changes import Edits, no_longer_stored
from neta.repo.git import Git
from neta.repo.names import folders_above
from neta.repo.objects import ABSENT


def take_back(git: Git, edits: Edits, current: dict[str, str]) -> set[str]:
    """Reverse the edits in `current`, and return the paths where that cannot be done."""
    conflicts = set()
    for path, (old, new) in edits.items():
        now = current.get(path, ABSENT)
        merged = old if now in (old, new) else _merge(git, now, new, old)
        if merged is None:
            conflicts.add(path)
        else:
            current[path] = merged
    return conflicts | _file_and_folder_at_once(current, edits)


def _merge(git: Git, ours: str, base: str, theirs: str) -> str | None:
    versions = (ours, base, theirs)
    if not all(version.startswith("100") for version in versions):  # only ordinary files have lines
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


def _file_and_folder_at_once(entries: Mapping[str, str], edits: Edits) -> set[str]:
    created = [path for path, (_, new) in edits.items() if entries.get(path) and not new]
    if not created:
        return set()
    folders = {path.rpartition("/")[0] for path, version in entries.items() if version}
    folders.update(*map(folders_above, list(folders)))
    return {path for path in created if path in folders or any(map(entries.get, folders_above(path)))}
