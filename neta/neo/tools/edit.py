"""write_file and edit_file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from neta.base.errors import Refused
from neta.base.text import count, encodable, one_line
from neta.neo.base.actions import Action, Diff, Effect
from neta.neo.base.schema import about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.textfile import Encoding, line_end, read_whole, replace, sniff

_LINE_END = r"\r\n|\r|\n"


@dataclass
class WriteFile:
    path: str
    content: str


@dataclass
class EditFile:
    path: str
    old: Annotated[str, about("Exact text, unique in the file")]
    new: str
    all: Annotated[bool, about("Replace every match")] = False


def edited(text: str, old: str, new: str, every: bool) -> tuple[str, int]:
    """The new text, and how many places changed. A line end in `old` matches any kind, and `new` takes the file's."""
    if not old:
        raise Refused("`old` is empty. Give the text to replace.")
    if old == new:
        raise Refused("`old` and `new` are the same, so nothing would change.")
    pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, re.split(_LINE_END, old)))
    starts = [found.start() for found in re.finditer(f"(?={pattern})", text)]  # overlapping ones too
    if not starts:
        raise Refused(f"`old` was not found. {_hint(text, old)}")
    if len(starts) > 1 and not every:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:8])
        raise Refused(f"`old` matches {len(starts)} places (lines {lines}). Add surrounding text, or set all=true.")
    usual = line_end(text) or "\n"
    return re.subn(pattern, lambda found: re.sub(_LINE_END, line_end(found[0]) or usual, new), text)


def _hint(text: str, old: str) -> str:
    if old.strip() and "".join(old.split()) in "".join(text.split()):
        return "It is there with different spaces or indentation; read the file and copy them exactly."
    opening = old.strip().partition("\n")[0].strip()
    if opening and (start := text.find(opening)) >= 0:
        number = text.count("\n", 0, start) + 1
        return f"Its first line, {one_line(opening, 60)!r}, is at line {number}, but what follows differs."
    return "Read the file and copy the text exactly."


def _prepare_edit(arguments: EditFile, context: ToolContext) -> Action:
    path = context.workspace.resolve(arguments.path, writing=True)
    shown = context.workspace.shown(path)
    before = read_whole(path, shown)
    encoding = sniff(before)
    if encoding is None:
        raise Refused(f"{shown} is a binary file, and cannot be edited as text.")
    old = encoding.decode(before)
    new, places = edited(old, arguments.old, encodable(arguments.new), arguments.all)
    done = f"Edited {shown} in {count(places, 'place')}."
    return _change("edit_file", context, path, before, encoding, old, new, done)


def _prepare_write(arguments: WriteFile, context: ToolContext) -> Action:
    if arguments.path.endswith("/"):
        raise Refused(f"{arguments.path} names a folder. Name a file in it; missing folders are made.")
    path = context.workspace.resolve(arguments.path, writing=True)
    shown = context.workspace.shown(path)
    before = read_whole(path, shown) if os.path.lexists(path) else None
    encoding = sniff(before) if before is not None else None
    old = None if before is None else encoding.decode(before) if encoding else ""
    new = encodable(arguments.content)
    if encoding and encoding.mark:
        new = new.removeprefix("\ufeff")
    if (usual := line_end(old or "")) and "\r" not in new:
        new = new.replace("\n", usual)
    done = f"{'Created' if before is None else 'Replaced'} {shown}: {count(len(new.splitlines()), 'line')}."
    return _change("write_file", context, path, before, encoding or Encoding(), old, new, done)


def _change(
    name: str,
    context: ToolContext,
    path: Path,
    before: bytes | None,
    encoding: Encoding,
    old: str | None,
    new: str,
    done: str,
) -> Action:
    after = encoding.encode(new)

    async def run() -> str:
        replace(path, before, after)
        return done

    workspace = context.workspace
    diff = Diff(path, old and encodable(old), encodable(new))
    effect: Effect = "none" if workspace.is_scratch(path) else "change"
    return Action(f"{name} {workspace.shown(path)}", run, effect, "edit", path, diff)


WRITE_FILE = tool("write_file", "Create a file, or replace all of it.", WriteFile, _prepare_write)
EDIT_FILE = tool("edit_file", "Replace text in a file.", EditFile, _prepare_edit)
