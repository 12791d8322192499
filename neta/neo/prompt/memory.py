"""Notes that reach the model in every session: Markdown lists that a person may also edit."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.text import encodable
from neta.neo.config.model import home
from neta.neo.tools.textfile import Encoding, line_end, replace, sniff

FILE_LIMIT = 32_000
_MARKER = re.compile(r"\s{0,1}(?:[-*+•]|\d+[.)])\s+")


class MemoryNote(Struct):
    text: str
    file: Path
    lines: range


class MemoryFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.own, self.project = home() / "memory.md", root / ".neo/memory.md"

    def notes(self, warnings: list[str] | None = None) -> list[MemoryNote]:
        """The user's, then the project's. With `warnings`, a file that cannot be read is left out and named there."""
        found: list[MemoryNote] = []
        for file in dict.fromkeys((self.own, self.project)):
            try:
                found += _parse(_read(self._real(file)), file) if os.path.lexists(file) else ()
            except (Refused, OSError) as error:
                if warnings is None:
                    raise
                warnings.append(f"{error} Its notes are left out.")
        return found

    def add(self, text: str, file: Path) -> None:
        first, *more = encodable(text).strip().splitlines()
        self._rewrite(file, (), [f"- {first}", *(f"  {line}" for line in more if line.strip())])

    def remove(self, notes: list[MemoryNote]) -> None:
        for file in dict.fromkeys(note.file for note in notes):
            self._rewrite(file, {number for note in notes if note.file == file for number in note.lines}, [])

    def _real(self, file: Path) -> Path:
        real = Path(os.path.realpath(file))
        if file != self.own and not real.is_relative_to(self._root):
            raise Refused(f"{file} links to a file outside the project. Copy it in.")
        return real

    def _rewrite(self, file: Path, dropped: Iterable[int], added: list[str]) -> None:
        """The file keeps its encoding, its line ends and all its other lines."""
        real = self._real(file)
        before, encoding, lines, ending = None, Encoding(), [], "\n"
        if os.path.lexists(real):
            _read(real)  # for its refusals
            before = real.read_bytes()
            encoding = sniff(before) or encoding
            text = encoding.decode(before)
            ending = line_end(text) or ending
            lines = re.split(r"\r\n|\r|\n", text.rstrip("\r\n")) if text.strip() else []
        kept = [line for number, line in enumerate(lines) if number not in dropped]
        after = encoding.encode("".join(line + ending for line in kept + added))
        if len(after) > FILE_LIMIT:
            raise Refused(f"{file} would be over {FILE_LIMIT:,} bytes. Remove some notes first.")
        replace(real, before, after)


def section(memory: MemoryFiles, warnings: list[str]) -> str:
    lines = ["- " + note.text.replace("\n", "\n  ") for note in memory.notes(warnings)]
    return "\n".join(["# Memory", "Notes that the user keeps for you:", *lines]) if lines else ""


def _read(file: Path) -> str:
    text = read_text(file, FILE_LIMIT)
    if sniff(file.read_bytes()) is None:  # a stray zero byte would have it read as UTF-16
        raise Refused(f"{file} holds zero bytes, and is not plain text. Save it as UTF-8.")
    return text


def _parse(text: str, file: Path) -> list[MemoryNote]:
    """A note is a list item with its indented lines, or any other line that is no heading."""
    notes: list[MemoryNote] = []
    for number, line in enumerate(text.split("\n")):
        if line.strip() and line.startswith(("  ", "\t")) and notes and notes[-1].lines.stop == number:
            notes[-1].text += "\n" + line.strip()
            notes[-1].lines = range(notes[-1].lines.start, number + 1)
        elif line.strip() and not re.match(r"#+\s", line):
            marker = _MARKER.match(line)
            notes.append(MemoryNote(line[marker.end() if marker else 0 :].strip(), file, range(number, number + 1)))
    return notes
