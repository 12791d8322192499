"""search_files."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.text import count, encodable
from neta.neo.base.actions import Action
from neta.neo.base.schema import UNLISTED
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.listing import SECONDS, chosen, none_fits
from neta.neo.tools.textfile import EDIT_LIMIT, sniff
from neta.neo.tools.workspace import WorkspaceBounds

SNIPPET = 240
LONGEST_QUERY = 10_000
MOST_CONTEXT = 100
# What code seldom holds and a regular expression often does. A dot, a call's brackets or an index are not enough.
_PLAINLY_REGEX = re.compile(r"(?<![| ])\|(?![| ])|\\[wsdbWS.()\[<]|\.[*+]|\A\^|\$\Z|\[\^|\[\w-\w|\(\?|\[\[:")

Finder = Callable[[str], Iterator[tuple[int, int]]]  # the line, from 0, and the column of each match in a text


class SearchFiles(Struct):
    query: str
    path: str = "."
    glob: str = ""
    regex: bool = False
    context: int = 0
    max_results: Annotated[int, UNLISTED] = 50
    before: Annotated[int, UNLISTED] = 0
    after: Annotated[int, UNLISTED] = 0
    case_sensitive: Annotated[bool, UNLISTED] = False
    by_file: Annotated[bool, UNLISTED] = False


class _Findings(Struct):
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    whole: bool = True  # the search came to its end


def search(workspace: WorkspaceBounds, asked: SearchFiles) -> str:
    """`path:line: snippet` for each match. It blocks, so call it in a thread."""
    if not 0 < len(asked.query) <= LONGEST_QUERY:
        raise Refused(f"The query is empty, or over {LONGEST_QUERY:,} characters. Give the text to look for.")
    if asked.max_results < 1:
        raise Refused("max_results must be 1 or more.")
    start, names, glob = chosen(workspace, asked.path, asked.glob)
    if glob and not names:
        return f"Nothing was searched. {none_fits(glob)}"
    deadline, files = time.monotonic() + SECONDS, [start / name for name in names]
    readings, otherwise = _readings(asked, deadline)
    for finder, how in readings:
        found = _scan(workspace, files, finder, asked, deadline)
        if found.lines or not found.whole:
            return encodable("\n".join(filter(None, [*found.lines, *found.notes, how])))
    if isinstance(otherwise, Refused):
        raise otherwise
    return "\n".join([f"No matches. {otherwise}".strip(), *found.notes])


def _readings(asked: SearchFiles, deadline: float) -> tuple[list[tuple[Finder, str]], str | Refused]:
    """The ways to take the query, in order, each with a note for its matches; and what to say if none has any."""
    query = asked.query.replace("\r\n", "\n")
    literal, plainly = _literal(query, asked.case_sensitive), _PLAINLY_REGEX.search(query)
    if not asked.regex and not plainly:
        special = re.search(r"[\\|()\[\]{}*+?^$.]", query)
        return [(literal, "")], "The query was taken literally; set regex for a regular expression." if special else ""
    try:
        readings = [(_expression(query, asked.case_sensitive, deadline), "")]
    except ValueError as error:
        if not asked.regex:
            return [(literal, "")], f"The query was taken literally, and is no regular expression: {error}."
        fault = f"That is no regular expression ({error})"
        return [(literal, f"[{fault}, so it was taken literally.]")], Refused(
            f"{fault}. Mend it, or search without regex."
        )
    if re.search(r"\\[|<>]", query):  # as grep has them
        basic = re.sub(r"\\[<>]", r"\\b", query).replace(r"\|", "|")
        with suppress(ValueError):
            readings.append((_expression(basic, asked.case_sensitive, deadline), f"[Taken as {basic}]"))
    if asked.regex:
        return [*readings, (literal, "[It matches nothing as a regular expression, so it was taken literally.]")], ""
    note = "[The literal text is nowhere, so it was taken as a regular expression.]"
    first = (literal, "[The query was taken literally; set regex for a regular expression.]")
    return [first, *((finder, how or note) for finder, how in readings)], "It was tried as a regular expression too."


def _literal(query: str, case_sensitive: bool) -> Finder:
    needle = query if case_sensitive else query.lower()

    def find(text: str) -> Iterator[tuple[int, int]]:
        text = text if case_sensitive else text.lower()
        line = position = 0
        while (start := text.find(needle, position)) >= 0:
            line += text.count("\n", position, start)
            yield line, start - text.rfind("\n", 0, start) - 1
            if not (position := text.find("\n", start) + 1):
                return
            line += 1

    return find


def _expression(query: str, case_sensitive: bool, deadline: float) -> Finder:
    """The regex library, unlike `re`, can be given a time limit, and knows POSIX and Unicode classes."""
    import regex

    if re.search(r"\{\d*,?\d{5,}|\{\d{5,}", query):
        raise ValueError("a repeat has at most 9,999 times")
    try:
        pattern = regex.compile(query, regex.MULTILINE | (0 if case_sensitive else regex.IGNORECASE))
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from error
    spans_lines = re.search(r"\n|(?<!\^)\\n|\(\?\w*s|\[\\s\\S\]", query)
    by_line_only = re.search(r"\\[AZz]|\(\?<?!", query)

    def find(text: str) -> Iterator[tuple[int, int]]:
        left = max(deadline - time.monotonic(), 0.001)
        if spans_lines:
            line = position = 0
            for found in pattern.finditer(text, timeout=left):
                line, position = line + text.count("\n", position, found.start()), found.start()
                yield line, position - text.rfind("\n", 0, position) - 1
        elif by_line_only or pattern.search(text, timeout=left):
            for number, content in enumerate(text.removesuffix("\n").split("\n")):
                if found := pattern.search(content, timeout=max(deadline - time.monotonic(), 0.001)):
                    yield number, found.start()

    return find


def _scan(
    workspace: WorkspaceBounds, files: list[Path], find: Finder, asked: SearchFiles, deadline: float
) -> _Findings:
    found, room, skipped = _Findings(), asked.max_results, 0
    for file in files:
        try:
            if time.monotonic() > deadline:
                raise TimeoutError
            text = _text(workspace, file).replace("\r\n", "\n").replace("\r", "\n")
            matches = dict(islice(find(text), None if asked.by_file else room + 1)) if text else {}
        except TimeoutError:
            found.notes, found.whole = (
                [f"[Stopped after {SECONDS} s. Search a smaller path, or simplify the query.]"],
                False,
            )
            break
        except (OSError, Refused):
            skipped += 1
            continue
        if not matches:
            continue
        shown, wanted = workspace.shown(file), 1 if asked.by_file else len(matches)
        if asked.by_file:
            found.lines += [f"{shown}: {count(len(matches), 'line')}"][:room]
        else:
            found.lines += _shown(shown, text, dict(islice(matches.items(), room)), asked)
        if (room := room - wanted) < 0:
            found.notes = [
                f"[There are more than {asked.max_results} matches. Narrow the search or raise max_results.]"
            ]
            break
    if skipped:
        found.notes.append(f"[Skipped {count(skipped, 'file')}: unreadable, or over {EDIT_LIMIT >> 20} MB.]")
    return found


def _shown(name: str, text: str, matches: dict[int, int], asked: SearchFiles) -> Iterator[str]:
    """With context, lines keep their indentation, so that an edit can be copied from them."""
    lines, last = text.removesuffix("\n").split("\n"), -2
    before, after = (min(max(asked.context, side, 0), MOST_CONTEXT) for side in (asked.before, asked.after))
    for number, column in matches.items():
        if not before and not after:
            line = "".join(lines[number : number + 1])
            start = max(0, column - SNIPPET // 3) if len(line) > SNIPPET else 0
            yield f"{name}:{number + 1}: {line[start : start + SNIPPET].strip()}"
            continue
        for near in range(max(number - before, last + 1, 0), min(number + after + 1, len(lines))):
            if near != last + 1:
                yield f"== {name}"
            last, line = near, lines[near]
            yield f"{near + 1}{':' if near in matches else '-'}{line[:SNIPPET]}{'…' * (len(line) > SNIPPET)}"


def _text(workspace: WorkspaceBounds, file: Path) -> str:
    """Empty for what holds no text, or lies outside the workspace."""
    if not file.is_file() or not workspace.allows(Path(os.path.realpath(file))):
        return ""
    if file.stat().st_size > EDIT_LIMIT:
        raise Refused("too large")
    data = file.read_bytes()
    encoding = sniff(data)
    return encoding.decode(data) if encoding else ""


def _prepare(arguments: SearchFiles, context: ToolContext) -> Action:
    async def run() -> str:
        return await anyio.to_thread.run_sync(search, context.workspace, arguments, abandon_on_cancel=True)

    return Action(
        f"search_files {arguments.query!r} in {arguments.path} {arguments.glob}".strip(), run, "none", "search"
    )


SEARCH_FILES = tool(
    "search_files",
    "Find lines that hold a text or regex, in any case, with `context` lines around.",
    SearchFiles,
    _prepare,
    parallel=True,
)
