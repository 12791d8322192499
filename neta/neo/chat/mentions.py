"""`@path` in a prompt: the files that it names, and the names that could finish it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from heapq import nsmallest
from pathlib import Path

from neta.base.errors import Refused
from neta.neo.chat import attachments
from neta.neo.chat.attachments import Attachment
from neta.neo.tools.read import image_type
from neta.neo.tools.workspace import WorkspaceBounds
from neta.repo.git import find_git

LISTED = 300  # names of a folder
FRESH_SECONDS = 5  # for which the list of the project's files is reused
_SEARCHED = 100_000
_MENTION = re.compile(r"""(?<![^\s(\[])@(?:"([^"\n]{1,1000})"|((?:\\ |\S){1,1000}))""")
_PUNCTUATION = """.,;:!?)]'"`"""


def mentioned(text: str, workspace: WorkspaceBounds) -> list[str]:
    """Those that exist. Any other, such as a decorator or a person's handle, is only text."""
    found: dict[str, None] = {}
    for mention in _MENTION.finditer(text):
        for name in [mention[1]] if mention[1] else _readings(mention[2].replace("\\ ", " ")):
            if os.path.exists(workspace.root / os.path.expanduser(name.replace("\0", "?"))):
                found[name] = None
                break
    return list(found)


def _readings(word: str) -> Iterator[str]:
    """A sentence goes on after a name: with a comma, a line's number or a possessive."""
    bare = word.rstrip(_PUNCTUATION)
    yield from filter(None, (word, bare, re.sub(r"(?:[:#]L?\d[\d:L-]*|['’]s)\Z", "", bare)))


def read_mentioned(name: str, workspace: WorkspaceBounds) -> Attachment:
    """Pasted text may hold an @, so it reaches no further than the model's own tools do."""
    path = Path(os.path.realpath(workspace.root / os.path.expanduser(name)))
    if not workspace.allows(path):
        raise Refused(f"{name} is outside the workspace. /attach takes such a file.")
    if path.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir())
        more = [f"[… and {len(names) - LISTED:,} more]"] * (len(names) > LISTED)
        return attachments.as_attachment("\n".join(names[:LISTED] + more), name.rstrip("/") + "/")
    if path.is_file():
        with path.open("rb") as file:
            if image_type(file.read(64)):
                return attachments.image_file(path, name)
    return attachments.text_file(path, name)


def files_like(root: Path, typed: str, most: int) -> list[str]:
    """From anywhere in the project: first by how a name starts, then by any part of the path, then by its letters."""
    wanted = typed.lower()
    letters = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in wanted))

    def rank(path: str) -> tuple[bool, bool, bool, int]:
        name = path.lower().rpartition("/")[2]
        return not name.startswith(wanted), wanted not in name, wanted not in path.lower(), len(path)

    paths = _project_files(root, int(time.monotonic() / FRESH_SECONDS))
    best = nsmallest(most, (path for path in paths if letters.match(path.lower())), key=rank)
    return [path for path in best if path.isprintable() and os.path.lexists(root / path)]


@lru_cache(maxsize=1)
def _project_files(root: Path, period: int) -> list[str]:
    with suppress(Refused, OSError):  # a path is then still completed folder by folder
        if git := find_git(root):
            names = git.records("-C", str(root), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
            return list(dict.fromkeys(names[:_SEARCHED]))
    return []
