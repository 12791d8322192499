"""Patches as models write them: after `*** Begin Patch`, as unified diffs, or as SEARCH blocks."""

import os
import re

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.schema import Json
from neta.neo.tools.matching import LINE_END, loosely, nearest_text
from neta.neo.tools.textfile import line_end

FileCall = tuple[str, Json]  # a tool's name and its arguments

_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: *(.*?) *$\n?", re.MULTILINE)
_HEADER = re.compile(r"^--- (.+)\n\+\+\+ (.+)\n(?=@@)", re.MULTILINE)
_COUNTS = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_BLOCK = re.compile(r"^[<-]{3,} SEARCH>?\n(.*?)^={3,}\n(.*?)^[>+]{3,} REPLACE$", re.MULTILINE | re.DOTALL)
_BEYOND_TEXT = re.compile(
    r"^(rename from|copy from|old mode|new file mode 1[26]0000|Binary files|GIT binary patch)\b", re.MULTILINE
)
# Git gives an empty file that comes or goes no header and no hunk.
_EMPTY_FILE = re.compile(r"^((?:new|deleted) file) mode \d+\n(?:index .*\n?)?+(?!--- )", re.MULTILINE)
_NOTHING = "/dev/null"
_CURE = "Use edit_file with path, old and new."


class Hunk(Struct):
    anchors: list[str] = field(default_factory=list)  # lines that come before it
    line: int | None = None  # where it says that it starts, from 0
    rows: list[tuple[str, str]] = field(default_factory=list)  # a mark and a line
    at_end: bool = False
    unended: str = ""  # the marks of the rows that are said to have no line end

    @property
    def old(self) -> list[str]:
        return [text for mark, text in self.rows if mark != "+"]


def file_calls(patch: str, path: str = "", folder: str = "") -> list[FileCall]:
    """One call for each file. `path` serves a patch that names none, and `folder` is where its names start."""
    patch = patch.replace("\r\n", "\n")
    if _SECTION.search(patch):
        calls = _enveloped(patch)
    elif path and (blocks := _BLOCK.findall(patch)):
        if len(blocks) != len(re.findall(r"(?m)^[<-]{3,} SEARCH", patch)):
            raise Refused(f"A SEARCH block is not closed, so nothing was changed. {_CURE}")
        calls = [("edit_file", {"path": path, "edits": [{"old": old, "new": new} for old, new in blocks]})]
    elif _HEADER.search(patch):
        calls = _unified(patch)
    elif path and patch.lstrip().startswith("@@"):
        calls = [("edit_file", {"path": path, "patch": patch.lstrip()})]
    else:
        raise Refused(f"That is no patch that Neo can read. {_CURE}")
    for _, arguments in calls:
        arguments.update({key: os.path.join(folder, arguments[key]) for key in arguments.keys() & {"path", "source"}})
    return calls


def _enveloped(patch: str) -> list[FileCall]:
    body, *after = re.split(r"(?m)^\*\*\* End Patch.*", patch, maxsplit=1)
    if not after and "*** Begin Patch" in body:
        raise Refused("The patch has no `*** End Patch`, and may be cut off, so nothing was changed. Send it whole.")
    if after and _SECTION.search(after[0]):
        return _enveloped(body + "*** End Patch") + _enveloped(after[0])
    pieces, calls = _SECTION.split(body)[1:], list[FileCall]()
    for verb, name, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        moved = re.match(r"\*\*\* Move to: *(.*?) *(?:\n|\Z)", text)
        if verb == "Add":
            calls += _added(name, text)
        elif verb == "Delete":
            calls += _deleted(name)
        else:
            calls += _updated(name, moved[1] if moved else name, text[moved.end() :] if moved else text)
    return calls


def _unified(patch: str) -> list[FileCall]:
    if found := _BEYOND_TEXT.search(patch) or _EMPTY_FILE.search(patch):
        raise Refused(f"Neo cannot apply the '{found[1]}' of this patch, so nothing was changed. Use `git apply`.")
    headers, calls = _headers(patch), list[FileCall]()
    for header, end in zip(headers, [*(later.start() for later in headers[1:]), len(patch)], strict=True):
        old, new, text = _name(header[1]), _name(header[2]), patch[header.end() : end]
        if old.startswith(("a/", _NOTHING)) and new.startswith(("b/", _NOTHING)):
            old, new = old.removeprefix("a/"), new.removeprefix("b/")
        text = re.split(r"(?m)^(?:diff --git |```\s*\Z)", text)[0]
        if old == _NOTHING:
            calls += _added(new, text.partition("\n")[2])
        else:
            calls += _deleted(old) if new == _NOTHING else _updated(new, new, text)
    return calls


def _headers(patch: str) -> list[re.Match[str]]:
    """A hunk that ends by changing the line `-- a` to `++ b` looks like one. Only its counts can tell."""
    headers: list[re.Match[str]] = []
    position = 0
    for header in _HEADER.finditer(patch):
        opening, *rows = patch[position : header.end()].rpartition("\n@@")[2].split("\n")[:-1]
        counts, marks = _COUNTS.match(f"@@{opening}"), [row[:1] or " " for row in rows]
        held = [marks.count(" ") + marks.count(mark) for mark in "-+"]
        if not (headers and counts and held == [int(count or 1) for count in counts.groups()]):
            headers.append(header)
        position = header.end() - 1
    return headers


def _name(written: str) -> str:
    """Git puts an unusual name in quotes, with C's escapes for its bytes."""
    name = written.partition("\t")[0].strip()
    if not name.startswith('"'):
        return name
    if not re.fullmatch(r'"(?:[^\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"', name):
        raise Refused(f"{one_line(name, 80)} is not a file name that Neo can read. {_CURE}")
    return os.fsdecode(name[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1"))


def _added(name: str, text: str) -> list[FileCall]:
    lines = text.rstrip("\n").split("\n") if text.strip() else []
    unended = bool(lines) and lines[-1].startswith("\\ No newline")
    lines = lines[: len(lines) - unended]
    if any(line and not line.startswith("+") for line in lines):
        raise Refused(f"Each line of the new file {name} must start with +. Or use write_file.")
    content = "".join(f"{line[1:]}\n" for line in lines)
    return [("write_file", {"path": name, "content": content[: len(content) - unended], "creates": True})]


def _deleted(name: str) -> list[FileCall]:
    return [("edit_file", {"path": name, "delete": True})]


def _updated(name: str, target: str, text: str) -> list[FileCall]:
    if name == target:
        return [("edit_file", {"path": name, "patch": text})]
    return [("edit_file", {"path": target, "source": name, "patch": text}), *_deleted(name)]


def patched(text: str, patch: str) -> tuple[str, int]:
    """The text with one file's hunks applied, and their number. A line that is only context keeps every byte."""
    lines = re.findall(rf"[^\r\n]*(?:{LINE_END})|[^\r\n]+", text)
    usual, ended = line_end(text) or "\n", not text or text.endswith(("\n", "\r"))
    if not ended:
        lines[-1] += usual
    bare = [line.rstrip("\r\n") for line in lines]
    hunks, result, position = _hunks(patch), list[str](), 0
    for number, hunk in enumerate(hunks, 1):
        start = _place(hunk, bare, position, f"Hunk {number}")
        result, position = result + lines[position:start], start
        for mark, row in hunk.rows:
            result += [row + usual] if mark == "+" else [lines[position]] if mark == " " else []
            position += mark != "+"
        ended = hunk.unended == "-" if hunk.unended else ended
    whole = "".join(result + lines[position:])
    return whole if ended else re.sub(rf"(?:{LINE_END})\Z", "", whole, count=1), len(hunks)


def _hunks(patch: str) -> list[Hunk]:
    hunks = [Hunk()]
    for line in patch.rstrip("\n").split("\n") if patch.strip() else ():
        if line.startswith("@@"):
            hunks += [Hunk()] if hunks[-1].rows else []
            if numbered := re.match(r"@@ -(\d{1,18})(,0\b)?", line):  # with no old lines, it names the one before
                hunks[-1].line = int(numbered[1]) - (not numbered[2])
            elif anchor := line.strip("@ "):
                hunks[-1].anchors.append(anchor)
        elif line.strip() == "*** End of File":
            hunks[-1].at_end = True
        elif line.startswith("\\ No newline") and hunks[-1].rows:
            hunks[-1].unended += hunks[-1].rows[-1][0]
        elif line[:1] in " +-":
            hunks[-1].rows.append((line[:1] or " ", line[1:]))
        else:
            raise Refused(f"A patch's lines start with a space, + or -, and this does not: {one_line(line, 80)}")
    return [hunk for hunk in hunks if hunk.rows]


def _place(hunk: Hunk, lines: list[str], position: int, name: str) -> int:
    """Where the hunk's old lines start, at or after `position`."""
    old, anchored = hunk.old, False
    for anchor in hunk.anchors:
        later = range(position, len(lines))
        holding = [at for at in later if lines[at].strip() == anchor] or [at for at in later if anchor in lines[at]]
        if anchored := bool(holding):
            position = holding[0]
    if not old:
        if hunk.anchors and not anchored:
            raise Refused(f"{name} only adds lines, after one that was not found: {one_line(hunk.anchors[-1], 80)}")
        start = position + 1 if anchored else len(lines) if hunk.line is None else hunk.line
        return min(max(start, position), len(lines))
    starts = _starts(lines, old, position) or _starts(list(map(loosely, lines)), list(map(loosely, old)), position)
    if not starts:
        if position and _starts(lines, old, 0):
            raise Refused(f"{name} is out of order: its lines come before its @@ line, or before an earlier hunk.")
        raise Refused(f"{name} was not found. " + nearest_text("\n".join(lines), "\n".join(old)))
    if hunk.at_end or hunk.line in starts:
        return starts[-1] if hunk.at_end or hunk.line is None else hunk.line
    if len(starts) > 1 and not anchored:
        places = ", ".join(str(start + 1) for start in starts[:8])
        raise Refused(f"{name} matches {len(starts)} places (lines {places}). Give it more lines of context.")
    return starts[0]


def _starts(lines: list[str], wanted: list[str], first: int) -> list[int]:
    return [at for at in range(first, len(lines)) if lines[at] == wanted[0] and lines[at : at + len(wanted)] == wanted]
