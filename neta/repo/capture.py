"""Saves the uncommitted files that a status names, within limits, and without reading an unchanged one twice."""

import functools
import hashlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from neta.repo import objects
from neta.repo.disk import exact_mode, lstat, readable
from neta.repo.git import Git, git_at
from neta.repo.objects import ABSENT, LINK, UNSAVED
from neta.repo.status import Status, read_status

FILE_BYTES = 10 << 20
TOTAL_BYTES = 100 << 20
TOTAL_FILES = 5_000
FOLDER_FILES = 1_000

_Signature = tuple[int, int, int, int, str]


@dataclass
class _Memory:
    """What this process has saved today from one working tree."""

    files: dict[str, tuple[_Signature, str, str]] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=64)
def _memory(root: Path, day: str) -> _Memory:
    return _Memory()


def working_entries(git: Git, status: Status, watched: Iterable[str] = ()) -> tuple[dict[str, str], dict[str, str]]:
    """The entry on disk of every path in the status, and the exact entry of those and of the `watched` ones.

    A crowded untracked folder is one entry, ending in a slash.
    """
    untracked, entries = _fold_crowded(status.untracked)
    modes: dict[str, str | None] = {}
    for path, file in status.tracked.items():
        if file.working_mode is None:
            entries[path] = file.staged
        elif not int(file.working_mode):
            entries[path] = ABSENT
        else:
            modes[path] = file.working_mode
    modes |= dict.fromkeys(untracked)
    others = [path for path in (*status.tracked, *watched) if path not in modes]
    memory = _memory(git.root, objects.day())
    saved, exact = _save(git, modes | dict.fromkeys(others), memory)
    entries |= {path: saved[path] for path in modes}

    versions = (*entries.values(), *exact.values(), *(file.staged for file in status.tracked.values()))
    committed = {file.committed for file in status.tracked.values()}
    if fresh := {objects.id_of(v) for v in versions if objects.is_blob(v) and v not in committed} - memory.kept:
        if not memory.kept:
            objects.release_old(git)
        objects.keep(git, fresh)
        memory.kept |= fresh
    return entries, exact


def _save(git: Git, modes: Mapping[str, str | None], memory: _Memory) -> tuple[dict[str, str], dict[str, str]]:
    started = time.time_ns()
    entries: dict[str, str] = {}
    signatures: dict[str, _Signature] = {}
    room = TOTAL_BYTES
    for path, mode in modes.items():
        file = f"{git.root}/{path}"
        found = lstat(file)
        if found is None:
            entries[path] = ABSENT
        elif stat.S_ISDIR(found.st_mode):
            entries[path] = _inner_repository(Path(file))
        elif found.st_size > min(FILE_BYTES, room) or len(signatures) >= TOTAL_FILES or not readable(file, found):
            entries[path] = _fingerprint([found.st_size, found.st_mtime_ns])
        else:
            room -= found.st_size
            signatures[path] = (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino, exact_mode(found))
            entries[path] = mode or _mode(found)

    known = memory.files
    ids = {path: known[path][1:] for path, now in signatures.items() if path in known and known[path][0] == now}
    ids |= _store(git, [path for path in signatures if path not in ids])
    memory.files = {path: (now, *ids[path]) for path, now in signatures.items() if settled(now[0], started)}
    entries |= {path: objects.entry(entries[path], ids[path][0]) for path in signatures}
    return entries, {path: objects.entry(now[-1], ids[path][1]) for path, now in signatures.items()}


def _store(git: Git, paths: list[str]) -> dict[str, tuple[str, str]]:
    """The id of each file as `git add` would store it, and of its bytes as they are."""
    links = {path: os.fsencode(os.readlink(git.root / path)) for path in paths if os.path.islink(git.root / path)}
    files = [path for path in paths if path not in links]
    ids = dict(zip(files, objects.save_files(git, files), strict=True))
    filtered = [path for path in files if not _holds(git.root / path, ids[path])]
    raw = dict(zip(filtered, objects.save_files(git, filtered, "--no-filters"), strict=True))
    ids.update(zip(links, objects.save_contents(git, list(links.values())), strict=True))
    return {path: (blob, raw.get(path, blob)) for path, blob in ids.items()}


def _holds(file: Path, blob: str) -> bool:
    """Cheaper than asking git a second time."""
    content = file.read_bytes()
    return (
        hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0%b" % (len(content), content)).hexdigest()
        == blob
    )


def settled(changed_ns: int, now_ns: int) -> bool:
    """Whether a further write would show in the file's times. Some file systems count in whole seconds."""
    return now_ns - changed_ns > (20_000_000 if changed_ns % 1_000_000_000 else 2_000_000_000)


def _fold_crowded(untracked: list[str]) -> tuple[list[str], dict[str, str]]:
    """Split into the files to save and the innermost folders that hold too many, known by their names alone."""
    if len(untracked) <= FOLDER_FILES:
        return untracked, {}
    levels: defaultdict[int, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in untracked:
        folder = path[: path.rfind("/", 0, -1) + 1]
        levels[folder.count("/")][folder].append(path)
    crowded: dict[str, str] = {}
    for depth in range(max(levels), 0, -1):
        for folder, paths in levels[depth].items():
            if len(paths) > FOLDER_FILES:
                crowded[folder] = _fingerprint(sorted(paths))
            else:
                levels[depth - 1][folder[: folder.rfind("/", 0, -1) + 1]] += paths
    return sorted(levels[0][""]), crowded


def _inner_repository(folder: Path) -> str:
    inner = git_at(folder)
    if inner is None:
        return _fingerprint([])
    status = read_status(inner)
    files = {path: lstat(f"{folder}/{path}") for path in (*status.tracked, *status.untracked[:FOLDER_FILES])}
    return _fingerprint([status.head, *((path, f and (f.st_size, f.st_mtime_ns)) for path, f in files.items())])


def _fingerprint(facts: Iterable[object]) -> str:
    return UNSAVED + hashlib.sha256(ascii(list(facts)).encode()).hexdigest()[:16]


def _mode(found: os.stat_result) -> str:
    if stat.S_ISLNK(found.st_mode):
        return LINK
    return "100755" if found.st_mode & stat.S_IXUSR else "100644"
