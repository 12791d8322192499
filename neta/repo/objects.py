"""Reads and writes git's object store.

One version of a file is an entry: "MODE ID" when git holds its content, "" when there is no such file, and
"~FINGERPRINT" when its content was not saved, so that only a change can be told. An exact entry is the file as it is
on disk: its MODE has all the permission bits, and its content has passed through no filter.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import TEXT_LIMIT, decode
from neta.repo.git import Git
from neta.repo.names import nul_separated, quoted

ABSENT = ""
UNSAVED = "~"
LINK, SUBMODULE = "120000", "160000"

EMPTY_BLOBS = tuple(hashlib.new(name, b"blob 0\0").hexdigest() for name in ("sha1", "sha256"))

KEEP_DAYS = 30
_ALL_TEXT_BYTES = 32 << 20
_KEPT = "refs/neta/snapshots/"

Edits = dict[str, tuple[str, str]]  # the old and the new entry of each path


def entry(mode: str, object_id: str) -> str:
    return f"{mode} {object_id}" if int(mode) else ABSENT


def is_blob(version: str) -> bool:
    return version != ABSENT and not version.startswith((UNSAVED, SUBMODULE))


def is_file(version: str) -> bool:
    """An ordinary one, with lines and permissions."""
    return version.startswith("100")


def id_of(version: str) -> str:
    return version.partition(" ")[2]


def save_files(git: Git, paths: Sequence[str], *options: str) -> list[str]:
    """Store files as `git add` would, and return their ids."""
    lines = os.fsencode("".join(f"{quoted(path)}\n" for path in paths))
    return git.text("hash-object", "-w", *options, "--stdin-paths", stdin=lines).split() if paths else []


def save_contents(git: Git, contents: Sequence[bytes]) -> list[str]:
    if not contents:
        return []
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        return save_files(git, [str(file) for file in files], "--no-filters")


def read_blobs(git: Git, ids: Iterable[str]) -> dict[str, bytes]:
    """The contents by id, without those that git no longer has."""
    request = "".join(f"{object_id}\n" for object_id in set(ids)).encode()
    output = git.run("cat-file", "--batch", stdin=request) if request else b""
    contents, position = {}, 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        header, position = output[position:start].decode().split(), start
        if header[1] != "missing":
            contents[header[0]] = output[start : start + int(header[2])]
            position += int(header[2]) + 1
    return contents


def blob_sizes(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """The sizes by id, without those that git no longer has."""
    request = "".join(f"{object_id}\n" for object_id in set(ids)).encode()
    lines = git.text("cat-file", "--batch-check", stdin=request).splitlines() if request else []
    return {words[0]: int(words[2]) for words in map(str.split, lines) if words[1] != "missing"}


def read_texts(git: Git, versions: Iterable[str]) -> dict[str, str]:
    """The text of each entry that is small enough to read. An absent file is empty."""
    blobs = {version: id_of(version) for version in versions if is_blob(version)}
    wanted, room = [], _ALL_TEXT_BYTES
    for blob, size in blob_sizes(git, blobs.values()).items():
        if size <= min(TEXT_LIMIT, room):
            wanted.append(blob)
            room -= size
    contents = read_blobs(git, wanted)
    return {ABSENT: ""} | {version: decode(contents[blob]) for version, blob in blobs.items() if blob in contents}


def tree_entries(git: Git, commit: str | None) -> dict[str, str]:
    rows = [record.split("\t", 1) for record in git.records("ls-tree", "-rz", commit)] if commit else []
    return {path: entry(head[:6], head.rpartition(" ")[2]) for head, path in rows}


def tree_changes(git: Git, old: str | None, new: str | None) -> Edits:
    """The old and the new entry of each path that differs between two commits. None is the empty tree."""
    if old == new:
        return {}
    if old is None:
        return {path: (ABSENT, version) for path, version in tree_entries(git, new).items()}
    if new is None:
        return {path: (version, ABSENT) for path, version in tree_entries(git, old).items()}
    records = git.records("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    rows = zip((record[1:].split() for record in records[::2]), records[1::2], strict=True)
    return {path: (entry(row[0], row[2]), entry(row[1], row[3])) for row, path in rows}


@contextmanager
def private_index(git: Git) -> Iterator[Git]:
    """The same repository with an empty index of its own, so that the user's is left alone."""
    with tempfile.TemporaryDirectory(prefix="neta-") as folder:
        plain = git.configured("core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=")
        yield plain.using(GIT_INDEX_FILE=f"{folder}/index")


def set_entries(git: Git, entries: Mapping[str, str]) -> None:
    """Change the index in one step. Removing a path first also clears a conflict on it."""
    if not entries:
        return
    some_id = next((id_of(version) for version in entries.values() if version), None)
    null = "0" * len(some_id or git.text("hash-object", "--stdin"))
    removals = [f"0 {null}\t{path}" for path in entries]
    additions = [f"{version}\t{path}" for path, version in entries.items() if version]
    git.run("update-index", "-z", "--index-info", stdin=nul_separated(removals + additions))


def write_tree(git: Git, entries: Mapping[str, str], base: str | None = None) -> str:
    with private_index(git) as private:
        if base:
            private.run("read-tree", base)
        set_entries(private, entries)
        return private.text("write-tree")


def keep(git: Git, ids: Iterable[str]) -> None:
    """Shield blobs from `git gc`. The ref names a tree, not a commit, so no branch list or log shows it."""
    rows = nul_separated(f"100644 blob {object_id}\t{object_id}" for object_id in set(ids))
    if rows:
        tree = git.text("mktree", "-z", "--missing", stdin=rows)
        git.run("update-ref", f"{_KEPT}{day()}-{tree}", tree)


def keep_commit(git: Git, commit: str) -> str:
    git.run("update-ref", ref := f"{_KEPT}{day()}-{commit}", commit)
    return ref


def keep_files(git: Git, entries: Mapping[str, str]) -> str:
    """As `keep`, but under their own names, so that `git show REF:PATH` gives one back. Returns the ref."""
    tree = write_tree(git, entries)
    git.run("update-ref", ref := f"{_KEPT}{day()}-{tree}", tree)
    return ref


def release_old(git: Git) -> None:
    """Let `git gc` have what was kept more than KEEP_DAYS ago."""
    oldest = _KEPT + day(KEEP_DAYS)
    if old := [ref for ref in git.text("for-each-ref", "--format=%(refname)", _KEPT).split() if ref < oldest]:
        # If another session holds the lock, it is doing the same.
        git.attempt("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in old).encode())


def no_longer_stored() -> Refused:
    return Refused(
        f"Git no longer has this change: uncommitted files are kept for {KEEP_DAYS} days, and rewritten commits "
        "until git prunes them. Look for what remains with `git log` and `git reflog`."
    )


def require_blobs(git: Git, versions: Iterable[str]) -> dict[str, int]:
    """The size of each entry's content, by its id."""
    needed = {id_of(version) for version in versions if is_blob(version)}
    if needed - (sizes := blob_sizes(git, needed)).keys():
        raise no_longer_stored()
    return sizes


def day(days_ago: int = 0) -> str:
    return time.strftime("%Y%m%d", time.gmtime(time.time() - days_ago * 86_400))
