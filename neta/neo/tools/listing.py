"""list_files, and the files that a search goes through. Both leave out what git ignores, unless pointed at it."""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import count
from neta.neo.base.actions import Action
from neta.neo.base.schema import about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.globs import matcher
from neta.neo.tools.workspace import WorkspaceBounds

LISTED = 300
SECONDS = 30
COMPARED = 50_000  # names, for a path that does not exist
_NEVER_WALKED = {".git", "node_modules", "__pycache__", ".venv"}


class ListFiles(Struct):
    path: str = "."
    pattern: Annotated[str, about("Such as *.{py,md}")] = ""


def listing(workspace: WorkspaceBounds, path: str, pattern: str) -> str:
    start, names, pattern = chosen(workspace, path, pattern)
    names = [name for name in names if os.path.lexists(start / name)]
    if len(names) > LISTED and not pattern:
        tops = Counter("".join(name.partition("/")[:2]) for name in names)
        names = [f"{top} ({count(files, 'file')})" if top.endswith("/") else top for top, files in tops.items()]
    prefix = "" if start == workspace.root else workspace.shown(start) + "/"
    more = [f"[… and {len(names) - LISTED:,} more. Narrow the path or the pattern.]"] if len(names) > LISTED else []
    return "\n".join([*(prefix + name for name in names[:LISTED]), *more]) or none_fits(pattern)


def none_fits(glob: str) -> str:
    return (
        f"No file fits {glob}. What git ignores is left out, unless the path points into it." if glob else "No files."
    )


def chosen(workspace: WorkspaceBounds, path: str, glob: str) -> tuple[Path, list[str], str]:
    """A folder, the names under it that fit, and the glob. That may come in the path, or hold a path of its own."""
    if not glob and re.search(r"[*?{]", path) and not workspace.resolve(path).exists():
        path, glob = ".", path
    start = workspace.resolve(path)
    require_present(workspace, start)
    if not start.is_dir():
        return start.parent, [start.name], glob
    rest, single = glob, not re.search(r"[,!]| \*", re.sub(r"\{.*\}", "", glob))
    if single and (fixed := re.match(r"[^*?\[{]*/", glob)):
        inner = workspace.resolve(os.path.join(start, os.path.expanduser(fixed[0])))
        if inner.is_dir():  # which also reaches an ignored folder
            start, rest = inner, glob[fixed.end() :] and f"./{glob[fixed.end() :]}"
    if not rest:
        return start, list(files_under(start)), glob
    fits, prefix = matcher(rest), "" if start == workspace.root or rest != glob else workspace.shown(start) + "/"
    return start, [name for name in files_under(start) if fits(name, prefix + name)], glob


def require_present(workspace: WorkspaceBounds, path: Path) -> None:
    """Names the files that may have been meant, which saves the model a search."""
    if os.path.lexists(path):
        return
    from difflib import get_close_matches

    shown, names = workspace.shown(path), list[str]()
    with suppress(Refused):
        names = [name for name in islice(files_under(workspace.root), COMPARED) if name != shown]
    beside = [name for name in names if os.path.dirname(name) == os.path.dirname(shown)]
    same = [name for name in names if os.path.basename(name).lower() == path.name.lower()]
    near = same[:3] or get_close_matches(shown, beside[:2000], 3, 0.85)
    raise Refused(f"{shown} does not exist. Check the path." + (f" Did you mean {' or '.join(near)}?" if near else ""))


def files_under(folder: Path) -> Iterator[str]:
    """Relative names, in order."""
    names: set[str] = set()
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with suppress(OSError, subprocess.TimeoutExpired):  # without git, the walk below serves
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS)
        names = set(os.fsdecode(done.stdout).split("\0")) - {"", "./"}
    if not names:
        yield from _walk(folder)
    for name in sorted(names):
        inner = os.path.join(folder, name.rstrip("/"))
        if os.path.isdir(inner) and not os.path.islink(inner):  # a submodule, or a repository of its own
            yield from (f"{name.rstrip('/')}/{rest}" for rest in files_under(Path(inner)))
        else:
            yield name


def _walk(folder: Path) -> Iterator[str]:
    deadline = time.monotonic() + SECONDS
    for parent, folders, files in os.walk(folder):
        if time.monotonic() > deadline:
            raise Refused(f"{folder} holds too many files to go through in {SECONDS} s. Name a smaller path.")
        folders[:] = sorted(set(folders) - _NEVER_WALKED)
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in sorted(files))


def _prepare(arguments: ListFiles, context: ToolContext) -> Action:
    async def run() -> str:
        given = (context.workspace, arguments.path, arguments.pattern)
        return await anyio.to_thread.run_sync(listing, *given, abandon_on_cancel=True)

    return Action(f"list_files {arguments.path} {arguments.pattern}".strip(), run, "none", "search")


LIST_FILES = tool("list_files", "List the files under a folder.", ListFiles, _prepare, parallel=True)
