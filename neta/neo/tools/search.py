"""list_files and search_files. Both leave out what git ignores, unless they are pointed straight at it."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import anyio

from neta.base.errors import Refused
from neta.base.text import count, encodable
from neta.neo.base.actions import Action
from neta.neo.base.schema import about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.textfile import EDIT_LIMIT, sniff
from neta.neo.tools.workspace import WorkspaceBounds

LISTED = 300
SECONDS = 30
SNIPPET = 240
_NEVER_WALKED = {".git", "node_modules", "__pycache__", ".venv"}


@dataclass
class ListFiles:
    path: str = "."
    pattern: Annotated[str, about("Glob, such as *.py")] = ""


@dataclass
class SearchFiles:
    query: str
    path: str = "."
    max_results: Annotated[int, about(least=1)] = 50


def search(
    workspace: WorkspaceBounds, query: str, path: str = ".", limit: int = 50, case_sensitive: bool = False
) -> str:
    """`path:line: snippet` for each line that holds `query`. It blocks, so call it in a thread."""
    if not query:
        raise Refused("The query is empty. Give the text to look for.")
    start = _existing(workspace, path)
    deadline, needle = time.monotonic() + SECONDS, query if case_sensitive else query.lower()
    hits: list[str] = []
    skipped = 0
    for file in (start / name for name in _files(start)) if start.is_dir() else [start]:
        if time.monotonic() > deadline:
            return "\n".join([*hits, f"[Stopped after {SECONDS} s. Search a smaller path.]"])
        try:
            text = _text(workspace, file)
        except (OSError, Refused):
            skipped += 1
            continue
        for number, snippet in _matches(text, needle, case_sensitive):
            if len(hits) == limit:
                return "\n".join(
                    [*hits, f"[There are more than {limit} matches. Narrow the search or raise the limit.]"]
                )
            hits.append(encodable(f"{workspace.shown(file)}:{number}: {snippet}"))
    note = [f"[Skipped {count(skipped, 'file')}: unreadable, or over {EDIT_LIMIT >> 20} MB.]"] if skipped else []
    return "\n".join((hits or ["No matches."]) + note)


def listing(workspace: WorkspaceBounds, path: str, pattern: str) -> str:
    start = _existing(workspace, path)
    if not start.is_dir():
        return workspace.shown(start)
    names = [name for name in _files(start) if _fits(name, pattern) and os.path.lexists(start / name)]
    if len(names) > LISTED and not pattern:
        tops = Counter("".join(name.partition("/")[:2]) for name in names)
        names = [f"{top} ({count(files, 'file')})" if top.endswith("/") else top for top, files in tops.items()]
    prefix = "" if start == workspace.root else workspace.shown(start) + "/"
    more = [f"[… and {len(names) - LISTED:,} more. Narrow the path or the pattern.]"] if len(names) > LISTED else []
    return "\n".join([*(prefix + name for name in names[:LISTED]), *more]) or "No files."


def _existing(workspace: WorkspaceBounds, path: str) -> Path:
    start = workspace.resolve(path)
    if not start.exists():
        raise Refused(f"{path} does not exist. Check the path.")
    return start


def _fits(name: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./")
    if "/" not in pattern:
        return not pattern or fnmatchcase(name.rpartition("/")[2], pattern)
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("**/", ""))


def _files(folder: Path) -> Iterator[str]:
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
            yield from (f"{name.rstrip('/')}/{rest}" for rest in _files(Path(inner)))
        else:
            yield name


def _walk(folder: Path) -> Iterator[str]:
    deadline = time.monotonic() + SECONDS
    for parent, folders, files in os.walk(folder):
        if time.monotonic() > deadline:
            raise Refused(f"{folder} holds too many files to go through in {SECONDS} s. Name a smaller path.")
        folders[:] = sorted(set(folders) - _NEVER_WALKED)
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in sorted(files))


def _text(workspace: WorkspaceBounds, file: Path) -> str:
    """Empty for what holds no text, or lies outside the workspace."""
    if not file.is_file() or not workspace.allows(Path(os.path.realpath(file))):
        return ""
    if file.stat().st_size > EDIT_LIMIT:
        raise Refused("too large")
    data = file.read_bytes()
    encoding = sniff(data)
    return encoding.decode(data) if encoding else ""


def _matches(text: str, needle: str, case_sensitive: bool) -> Iterator[tuple[int, str]]:
    if needle not in (text if case_sensitive else text.lower()):
        return
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if (column := (line if case_sensitive else line.lower()).find(needle)) >= 0:
            start = max(0, column - SNIPPET // 3) if len(line) > SNIPPET else 0
            yield number, line[start : start + SNIPPET].strip()


def _prepare_listing(arguments: ListFiles, context: ToolContext) -> Action:
    async def run() -> str:
        given = (context.workspace, arguments.path, arguments.pattern)
        return await anyio.to_thread.run_sync(listing, *given, abandon_on_cancel=True)

    return Action(f"list_files {arguments.path} {arguments.pattern}".strip(), run, "none", "search")


def _prepare_search(arguments: SearchFiles, context: ToolContext) -> Action:
    async def run() -> str:
        given = (context.workspace, arguments.query, arguments.path, arguments.max_results)
        return await anyio.to_thread.run_sync(search, *given, abandon_on_cancel=True)

    return Action(f"search_files {arguments.query!r} in {arguments.path}", run, "none", "search")


LIST_FILES = tool("list_files", "List the files under a folder.", ListFiles, _prepare_listing, parallel=True)
SEARCH_FILES = tool(
    "search_files", "Find lines that hold a literal text, in any case.", SearchFiles, _prepare_search, parallel=True
)
