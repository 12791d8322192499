"""Makes a change that git describes to a file on disk, which may hold more than git stores of it.

Permissions, line ends and whatever a filter leaves out all stay.
"""

import difflib
from collections.abc import Mapping

from neta.repo import objects
from neta.repo.disk import as_checked_out
from neta.repo.git import Git
from neta.repo.merge import merge
from neta.repo.objects import ABSENT, UNSAVED, Edits, id_of, is_blob, is_file


def exact_edits(git: Git, edits: Edits, on_disk: Mapping[str, str]) -> tuple[Edits, set[str]]:
    """The edits as exact entries, given the exact entries of now; and the paths where something would be lost."""
    objects.require_blobs(git, (version for edit in edits.values() for version in edit))
    conflicts = {path for path, (old, _) in edits.items() if on_disk[path] == UNSAVED or (on_disk[path] and not old)}
    # A file that git has and the disk lacks lies outside a sparse checkout.
    edits = {
        p: (old, new) for p, (old, new) in edits.items() if p not in conflicts and (on_disk[p] or not is_blob(old))
    }
    wanted = as_checked_out(git, {path: new for path, (_, new) in edits.items() if is_blob(new)})
    both = [path for path in wanted if is_file(on_disk[path]) and is_file(wanted[path])]
    converted = [p for p in both if (id_of(on_disk[p]), id_of(wanted[p])) != tuple(map(id_of, edits[p]))]
    usual = as_checked_out(git, {path: edits[path][0] for path in converted})
    for path in both:
        blob: str | None = id_of(wanted[path])
        if path in usual:
            blob = _carry_over(
                git, id_of(on_disk[path]), id_of(edits[path][0]), id_of(usual[path]), id_of(wanted[path])
            )
        if blob is None:
            conflicts.add(path)
        else:
            wanted[path] = objects.entry(_mode(on_disk[path], *edits[path]), blob)
    leaving = {
        id_of(old): path for path, (old, new) in edits.items() if is_file(old) and not new and is_file(on_disk[path])
    }
    for path, (old, new) in edits.items():
        if not old and is_file(new) and (source := leaving.get(id_of(new))):  # a rename
            wanted[path] = objects.entry(_mode(on_disk[source], edits[source][0], new), id_of(on_disk[source]))
    exact = {path: (on_disk[path], wanted.get(path, ABSENT)) for path in edits}
    return {path: (old, new) for path, (old, new) in exact.items() if old != new}, conflicts


def _mode(on_disk: str, old: str, new: str) -> str:
    bits = int(on_disk[3:6], 8)
    if old[:6] != new[:6]:
        bits = bits | (bits & 0o444) >> 2 if new.startswith("100755") else bits & 0o666
    return f"100{bits:03o}"


def _carry_over(git: Git, on_disk: str, stored: str, usual: str, wanted: str) -> str | None:
    """`usual` is what git would write for the file as it is, and `wanted` for the file as it should be."""
    if on_disk == usual:
        return wanted
    contents = objects.read_blobs(git, (on_disk, usual, wanted))
    if contents[on_disk].replace(b"\r\n", b"\n") == contents[usual].replace(b"\r\n", b"\n"):
        return objects.save_contents(git, [_with_line_ends_of(contents[on_disk], contents[wanted])])[0]
    if on_disk == stored:
        return wanted
    merged = merge(git, *(objects.entry("100644", blob) for blob in (on_disk, usual, wanted)))
    return merged and id_of(merged)


def _with_line_ends_of(model: bytes, content: bytes) -> bytes:
    """A line that both have ends as it does in the model, and any other as the model's first does."""
    if b"\0" in content:
        return content
    *old, _ = model.split(b"\n")
    *new, last = content.replace(b"\r\n", b"\n").split(b"\n")
    lines = [line + b"\r" if old and old[0].endswith(b"\r") else line for line in new]
    if len({line.endswith(b"\r") for line in old}) > 1:
        matcher = difflib.SequenceMatcher(None, [line.removesuffix(b"\r") for line in old], new)
        for there, here, size in matcher.get_matching_blocks():
            lines[here : here + size] = old[there : there + size]
    return b"\n".join([*lines, last])
