"""The lines of one file's diff. They are asked for by blob, so what loads late belongs to the version that is shown."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, takewhile, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

from markupsafe import Markup

from neta.base.errors import Refused
from neta.repo import objects
from neta.repo.git import require_git
from neta.web.markup import Pieces, lexed, lexer_for_file, line_html

FILE_LIMIT = 2 << 20  # bytes
LARGE = 1 << 18  # bytes; compared, a file takes many times its size, so fewer of these are remembered
LINE_LIMIT = 5000  # characters
CONTEXT = 3
PART_ROWS = 300
LEAD_IN = 300  # lines before a part, in which a place to start lexing is sought
_BLANK = '<div class="blank"></div>'
_FATES = {"same": "", "del": "removed ", "add": "added "}
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Row(NamedTuple):
    old: int | None  # line numbers
    new: int | None
    changed: bool


class RowRange(NamedTuple):
    start: int  # rows
    end: int
    folded: bool  # unchanged, and far from any change


@dataclass(frozen=True)
class ComparedFile:
    old: list[str]
    new: list[str]
    rows: list[Row]  # of the whole file
    remarks: list[str]

    @cached_property
    def _near_a_change(self) -> list[bool]:
        changed = [row.changed for row in self.rows]
        return [any(changed[max(at - CONTEXT, 0) : at + CONTEXT + 1]) for at in range(len(changed))]

    def parts(self, start: int = 0) -> list[RowRange]:
        """Short enough to draw at once, unless folded."""
        parts: list[RowRange] = []
        for shown, run in groupby(self._near_a_change[start:]):
            end = start + len(list(run))
            if shown or end - start <= CONTEXT:
                parts += [RowRange(at, min(at + PART_ROWS, end), False) for at in range(start, end, PART_ROWS)]
            else:
                parts.append(RowRange(start, end, True))
            start = end
        return parts

    def drawn(self, name: str, start: int, end: int, split: bool) -> Markup:
        rows, html = self.rows[start:end], []
        old = _lexed(self.old, [row.old for row in rows if row.old and (split or row.changed)], name)
        new = _lexed(self.new, [row.new for row in rows if row.new], name)
        for changed, run in groupby(rows, lambda row: row.changed):
            left, right = [], []
            for row in run:
                both = changed and row.old and row.new
                marks = (
                    _differing(self.old[row.old - 1], self.new[row.new - 1]) if both and row.old and row.new else None
                )
                on_left, on_right = marks or ((0, 0), (0, 0))
                left.append(_line("old", row, split, line_html(old[row.old], on_left)) if row.old in old else "")
                right.append(_line("new", row, split, line_html(new[row.new], on_right)) if row.new in new else "")
            if split:
                html += [
                    f'<div class="pair">{a or _BLANK}{b or _BLANK}</div>' for a, b in zip(left, right, strict=True)
                ]
            else:
                html += [*left, *right]
        return Markup("".join(html))


def _line(side: Literal["old", "new"], row: Row, split: bool, code: str) -> str:
    number, kind = getattr(row, side), "same" if not row.changed else "del" if side == "old" else "add"
    own, other = f"<i>{number}</i>", "" if split else "<i></i>" if row.changed else f'<i data-was="{row.old}"></i>'
    label = f"Comment on {_FATES[kind]}line {number}"
    return (
        f'<div class="line {kind}" data-side="{side}" data-line="{number}"><button type="button" tabindex="-1" '
        f'aria-label="{label}">{own + other if side == "old" else other + own}</button><code>{code}</code></div>'
    )


def _lexed(lines: list[str], numbers: list[int], name: str) -> dict[int | None, Pieces]:
    if not numbers:
        return {}
    # After an empty line, one that is not indented is seldom inside a string or a comment.
    before = range(numbers[0] - 1, max(numbers[0] - LEAD_IN, -1), -1)
    first = next((at for at in before if at == 0 or (lines[at][:1].strip() and not lines[at - 1])), before[0])
    pieces = lexed(lines[first : numbers[-1]], lexer_for_file(name.rpartition("/")[2]))
    found: dict[int | None, Pieces] = {}
    for number in numbers:
        over = len(line := lines[number - 1]) - LINE_LIMIT
        clipped = [("", line[:LINE_LIMIT]), ("unseen", f"… and {over:,} more characters, which `neta diff` shows")]
        found[number] = clipped if over > 0 else pieces[number - 1 - first]
    return found


def _differing(old: str, new: str) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """The middle of each, if they are much alike around it."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    alike = len(old[:head].strip()) + tail
    if max(len(old), len(new)) > LINE_LIMIT or alike * 3 < min(len(old.strip()), len(new.strip())) or not alike:
        return None
    return (head, len(old) - tail), (head, len(new) - tail)


def _shared_start(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def compare(directory: str, old_blob: str, new_blob: str) -> ComparedFile:
    """A blob that is empty stands for no file."""
    size = _larger_size(directory, old_blob, new_blob)
    if size > FILE_LIMIT:
        raise Refused(f"This file is over {FILE_LIMIT >> 20} MB. `neta diff` shows it.")
    return (_compare_large if size > LARGE else _compare_small)(directory, old_blob, new_blob)


@lru_cache(maxsize=64)
def _larger_size(directory: str, *blobs: str) -> int:
    entries = (objects.entry("100644", blob) for blob in blobs if blob)
    return max(objects.require_blobs(require_git(Path(directory)), entries).values(), default=0)


def _compare(directory: str, old_blob: str, new_blob: str) -> ComparedFile:
    git, blobs = require_git(Path(directory)), list(filter(None, (old_blob, new_blob)))
    contents = objects.read_blobs(git, blobs)
    if len(contents) < len(set(blobs)):
        raise objects.no_longer_stored()
    texts = [contents.get(blob, b"").decode(errors="backslashreplace") for blob in (old_blob, new_blob)]
    remarks = []
    if texts[1] and (ended := texts[1].endswith("\n")) != (texts[0].endswith("\n") or not texts[0]):
        remarks.append(f"Its last line {'now has a' if ended else 'has no'} line end.")
    if all(text.count("\r\n") == text.count("\n") for text in texts):  # or else each CR is spelt out
        texts = [text.replace("\r\n", "\n") for text in texts]
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in texts)
    hunks = [(0, len(old), 0, len(new))]
    if old and new:
        options = ("--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0", "--inter-hunk-context=0")
        found = _HUNK.findall(git.run("diff", *options, old_blob, new_blob))
        hunks = [(*_range(*hunk[:2]), *_range(*hunk[2:])) for hunk in found]
    return ComparedFile(old, new, _rows([*hunks, (len(old), len(old), len(new), len(new))]), remarks)


_compare_small, _compare_large = lru_cache(maxsize=16)(_compare), lru_cache(maxsize=2)(_compare)


def _range(first: bytes, length: bytes) -> tuple[int, int]:
    """From 0. An empty one is named after the line before it."""
    start = int(first) - (length != b"0")
    return start, start + int(length or 1)


def _rows(hunks: list[tuple[int, int, int, int]]) -> list[Row]:
    rows: list[Row] = []
    old_at = new_at = 0
    for old_start, old_end, new_start, new_end in hunks:
        rows += [Row(old_at + step, new_at + step, False) for step in range(1, old_start - old_at + 1)]
        pairs = zip_longest(range(old_start + 1, old_end + 1), range(new_start + 1, new_end + 1))
        rows += [Row(old, new, True) for old, new in pairs]
        old_at, new_at = old_end, new_end
    return rows
